"""Data sets with several structures, in the layouts and forms that people bring."""

import json

import nibabel
import numpy as np
import pytest
from dicom_files import write_series
from grids import random_affine

from surfaceseg import SurfaceSegError, Volume
from surfaceseg.files.nifti import write_nifti
from surfaceseg.files.segments import Segment
from surfaceseg.geometry.labels import trim
from surfaceseg.structure import Structure, known_structure
from surfaceseg.training import case_labels, cases
from surfaceseg.training.dataset import (
    add_case,
    check_cases,
    check_values_occur,
    dataset_structures,
    find_cases,
    read_case,
    read_label_case,
)

IMAGE = Volume(np.random.default_rng(0).integers(0, 900, (16, 14, 12)).astype(np.int16), random_affine(1))
SECOND = Volume(IMAGE.array + 1000, IMAGE.affine)
ZONES = np.zeros((16, 14, 12), np.uint8)
ZONES[4:8, 4:10, 2:8], ZONES[8:12, 4:10, 2:8], ZONES[14, 2, 10] = 1, 2, 5
LABEL = Volume(ZONES, IMAGE.affine)


def add_segments(folder, case, *segments):
    """Each segment is its name, its value in the file, and the values of ZONES that it covers."""
    masks = [trim(Volume(np.isin(ZONES, zones), IMAGE.affine)) for _, _, zones in segments]
    add_case(folder, case, IMAGE, [Segment(s[1], Structure(s[0]), m) for s, m in zip(segments, masks, strict=True)])


def names(folder, chosen=None):
    return {value: each.name for value, each in dataset_structures(folder, find_cases(folder), chosen).items()}


def maps(folder, chosen=None):
    found = find_cases(folder)
    structures = dataset_structures(folder, found, chosen)
    return [read_label_case(files, structures)[1].array for files in found]


def foreign(folder, images, **header):
    for part in "imagesTr", "labelsTr", "imagesTs":
        (folder / part).mkdir()
    for name, image in images.items():
        write_nifti(folder / "imagesTr" / f"{name}.nii.gz", image)
    write_nifti(folder / "labelsTr" / "gland_0001.nii.gz", LABEL)
    for stray in "imagesTr/._gland_0001.nii.gz", "labelsTr/.DS_Store", "._dataset.json":
        (folder / stray).write_bytes(b"\0\5")
    (folder / "dataset.json").write_text(json.dumps(header))
    return folder


def test_values_are_kept_and_unchosen_ones_dropped(tmp_path):
    add_case(tmp_path, "a", IMAGE, trim(Volume(ZONES * np.float32(59.9999), IMAGE.affine)))
    assert names(tmp_path) == {60: "Label 60", 120: "Label 120", 300: "Label 300"}
    np.testing.assert_array_equal(maps(tmp_path)[0], ZONES.astype(int) * 60)
    (chosen,) = maps(tmp_path, ["120", 60])
    np.testing.assert_array_equal(chosen, np.where(ZONES < 5, ZONES * 60, 0))
    assert chosen.dtype == np.uint8
    with pytest.raises(SurfaceSegError, match="no voxel of value 7 or 'liver', only of 60, 120, 300"):
        names(tmp_path, [60, 7, "liver"])


def test_a_label_that_only_the_last_case_has_counts_and_no_file_is_read_twice(tmp_path, monkeypatch):
    add_case(tmp_path, "a", IMAGE, Volume(ZONES == 1, IMAGE.affine))
    add_case(tmp_path, "b", IMAGE, LABEL)
    opened, read = [], case_labels.read_label_layers
    monkeypatch.setattr(case_labels, "read_label_layers", lambda path: opened.append(path.name) or read(path))
    np.testing.assert_array_equal(maps(tmp_path), [ZONES == 1, ZONES])
    assert opened == ["a.nrrd", "b.nrrd"]


def test_the_decathlons_layout_and_its_four_dimensional_images(tmp_path):
    header = {"labels": {"0": "background", "1": "PZ", "2": "TZ"}, "modality": {"0": "T2", "1": "ADC"}}
    foreign(tmp_path, {}, **header)
    both = nibabel.Nifti1Image(np.stack([IMAGE.array, SECOND.array], axis=-1), IMAGE.affine)
    nibabel.save(both, tmp_path / "imagesTr" / "gland_0001.nii.gz")
    assert names(tmp_path) == {1: "PZ", 2: "TZ", 5: "Label 5"}
    with pytest.raises(
        SurfaceSegError, match=r'2 channels .*"use_channel": 0 in dataset.json.* 0 \(T2\), 1 \(ADC\)\.$'
    ):
        maps(tmp_path)
    (tmp_path / "dataset.json").write_text(json.dumps(header | {"use_channel": "adc"}))
    add_case(tmp_path, "new", SECOND, LABEL)
    assert [files.name for files in find_cases(tmp_path)] == ["gland_0001", "new"]
    for files in find_cases(tmp_path):
        image, mask = read_case(files, ["pz", 5])
        np.testing.assert_array_equal(image.array, SECOND.array)
        np.testing.assert_array_equal(mask.array, np.isin(ZONES, [1, 5]))


def test_nnunets_layout_and_its_channels(tmp_path):
    header = {"labels": {"background": 0, "all": [1, 2], "core": [2]}, "channel_names": {"0": "T2", "1": "ADC"}}
    foreign(tmp_path, {"gland_0001_0000": IMAGE}, **header)
    (tmp_path / "cases.csv").write_text("Case ID;Patient\ngland_0001_0000.nii.gz;Anna\n")
    assert [(files.name, files.person) for files in find_cases(tmp_path)] == [("gland_0001", "Anna")]
    assert names(tmp_path, ["Core"]) == {2: "core"}
    write_nifti(tmp_path / "imagesTr" / "gland_0001_0001.nii.gz", SECOND)
    with pytest.raises(SurfaceSegError, match=r"'gland_0001' has the channels 0 \(T2\), 1 \(ADC\); choose"):
        find_cases(tmp_path)
    (tmp_path / "dataset.json").write_text(json.dumps(header | {"use_channel": 1}))
    np.testing.assert_array_equal(read_case(find_cases(tmp_path)[0])[0].array, SECOND.array)


def test_a_case_with_several_series_gets_advice_that_training_can_follow(tmp_path):
    add_case(tmp_path, "a", IMAGE, LABEL).image.unlink()
    for number in 1, 2:
        write_series(tmp_path / "images" / "a", IMAGE, number)
    with pytest.raises(SurfaceSegError, match="2 DICOM series; keep only one of '1 T2 axial' with 12 files, '2"):
        read_case(find_cases(tmp_path)[0])


def test_unlabelled_voxels_are_not_taken_for_background(tmp_path):
    foreign(tmp_path, {"gland_0001_0000": IMAGE}, labels={"background": 0, "a": 1, "b": 2, "ignore": 5})
    with pytest.raises(SurfaceSegError, match="marked 'ignore'"):
        read_case(find_cases(tmp_path)[0], [1])


def test_names_win_over_values(tmp_path):
    add_segments(tmp_path, "a", ("Left kidney", 1, [1]), ("Cyst", 2, [2]))
    add_segments(tmp_path, "b", ("Stone", 1, [5]), ("kidney_left", 2, [1]), ("cyst ", 3, [2]))
    add_segments(tmp_path, "c", ("Cyst", 1, [2]))
    assert names(tmp_path) == {1: "Left kidney", 2: "Cyst", 3: "Stone"}
    np.testing.assert_array_equal(maps(tmp_path), [ZONES % 5, np.minimum(ZONES, 3), (ZONES == 2) * 2])
    np.testing.assert_array_equal(maps(tmp_path, ["CYST"]), [(ZONES == 2) * 2] * 3)
    for files in find_cases(tmp_path):
        np.testing.assert_array_equal(read_case(files, ["cyst"])[1].array, ZONES == 2)
    for choose in (lambda: names(tmp_path, [2]), lambda: check_values_occur(find_cases(tmp_path), [2])):
        with pytest.raises(SurfaceSegError, match=r"has value 2 in case .* choose labels by name"):
            choose()
    with pytest.raises(SurfaceSegError, match=r"'c'.* no voxel of 1 \('Left kidney'\), only of 1 \('Cyst'\)"):
        maps(tmp_path, ["left kidney"])


def test_segments_join_plain_label_maps_through_the_table_or_a_models_own_names(tmp_path):
    add_case(tmp_path, "a", IMAGE, Volume(ZONES % 5, IMAGE.affine))
    add_segments(tmp_path, "b", ("Label 2", 1, [2]), ("Label 1", 2, [1]))
    add_segments(tmp_path, "c", ("Inner", 1, [1]), ("Outer", 2, [2]))
    add_segments(tmp_path, "d", ("Outer", 1, [2]), ("Inner", 2, [1]))
    with pytest.raises(SurfaceSegError, match=r"both 'Inner' and 'Outer': name the values in structures\.csv"):
        names(tmp_path)
    (tmp_path / "structures.csv").write_text("value,name\n1,inner\n2,outer\n")
    np.testing.assert_array_equal(maps(tmp_path), [ZONES % 5] * 4)


def test_a_model_is_scored_on_a_set_that_words_its_labels_otherwise(tmp_path):
    foreign(tmp_path, {"gland_0001": IMAGE}, labels={"1": "TZ", "2": "Anterior", "5": "PZ"})
    model = {1: known_structure("Peripheral zone"), 2: known_structure("Central gland")}
    labels = read_label_case(find_cases(tmp_path)[0], model)[1].array
    np.testing.assert_array_equal(labels, (ZONES == 5) + 2 * (ZONES == 2))


def test_overlapping_segments_are_never_flattened(tmp_path):
    add_segments(tmp_path, "a", ("Gland", 1, [1, 2]), ("Zone", 1, [2]), ("Speck", 2, [5]))
    with pytest.raises(SurfaceSegError, match="'Gland' and 'Zone' overlap"):
        maps(tmp_path)
    np.testing.assert_array_equal(maps(tmp_path, ["Zone", "Speck"])[0], 3 * (ZONES == 2) + 2 * (ZONES == 5))
    np.testing.assert_array_equal(read_case(find_cases(tmp_path)[0], ["Gland"])[1].array, np.isin(ZONES, [1, 2]))


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("structures.csv", "source_value,value,name\n45,1,Left thalamus\n46,1,left thalamus\n9,2,Rest\n3,9,Absent\n"),
        (
            "Structures.CSV",
            "\ufeffMy labels\r\n\r\nName;Label\r\nbackground;0\r\n Left thalamus ;1,0\r\n;\r\nRest;2\r\n",
        ),
        ("structures.csv", "LabelValue,Name,Color_R,Color_G,Color_B,Color_A\n1,Left thalamus,9,9,9,255\n2,Rest,,,,\n"),
        ("mine.ctbl", "# Color table file\n0 Background 0 0 0 0\n1 Left_thalamus 9 9 9 255\n\n2 Rest 0 255 0 255\n"),
    ],
)
def test_label_names_as_people_save_them(tmp_path, file, text):
    add_case(tmp_path, "a", IMAGE, LABEL)
    (tmp_path / file).write_bytes(text.encode())
    structures = dataset_structures(tmp_path, find_cases(tmp_path), None)
    assert [each.name for each in structures.values()] == ["Left thalamus", "Rest", "Label 5"]
    assert structures[1].code[1] == "42695009"
    assert (structures[1].color == (9 / 255,) * 3) == (" 9 9" in text or ",9,9" in text)
    assert len({each.color for each in structures.values()}) == 3


@pytest.mark.parametrize(
    ("file", "text", "cause"),
    [
        ("structures.csv", "value,name\n1,a\n1,b\n", "calls value 1 both 'a' and 'b'"),
        ("structures.csv", "value,name\n1,a\n2.5,b\n", "Line 3 .* whole number"),
        ("structures.csv", "value,name\n1,Kidney, left\n", "Line 2 .* in quotes"),
        ("a.ctbl", "1 Left kidney 1 2 3 255\n", "Line 1 .* without spaces"),
        ("dataset.json", '{\n"labels": {"a": 1,}}', "Line 2 .* not valid JSON"),
        ("dataset.json", '{"labels": ["a"]}', "must pair names with numbers"),
        ("dataset.json", '{"use_channel": "T3"}', "not 'T3'"),
    ],
)
def test_unclear_label_names_are_refused(tmp_path, file, text, cause):
    add_case(tmp_path, "a", IMAGE, LABEL)
    (tmp_path / file).write_text(text)
    with pytest.raises(SurfaceSegError, match=cause):
        find_cases(tmp_path)


def test_every_problem_of_a_set_for_prior_net_is_listed_at_once(tmp_path):
    add_segments(tmp_path, "good", ("Zone", 1, [2]))
    add_segments(tmp_path, "overlap", ("Gland", 1, [1, 2]), ("Zone", 1, [2]))
    add_case(tmp_path, "cut", IMAGE, LABEL).label.write_text("NRRD0004")
    add_case(tmp_path, "lonely", IMAGE, LABEL).label.unlink()
    problems = []
    assert len(find_cases(tmp_path, problems)) == 3 and "'lonely' has no label" in problems[0]
    reports = {report.name: " ".join(report.problems) for report in check_cases(tmp_path, apart=True)}
    assert not reports.pop("good") and list(reports) == ["cut", "lonely", "overlap"]
    assert all(
        cause in text for cause, text in zip(["cut short", "no label", "overlap,"], reports.values(), strict=True)
    )


def test_limits_are_refused_before_the_cases_are_read(tmp_path, monkeypatch):
    for name in "abc":
        add_case(tmp_path, name, IMAGE, LABEL).image.write_text("never read")
    monkeypatch.setattr(case_labels, "MOST_LABELS", 2)
    with pytest.raises(SurfaceSegError, match="3 labels, and the limit is 2"):
        names(tmp_path)
    monkeypatch.setattr(cases, "MOST_CASES", 2)
    with pytest.raises(SurfaceSegError, match="3 cases, and the limit is 2"):
        find_cases(tmp_path)


def test_the_real_brains_labels_are_named(data_folder):
    found = find_cases(data_folder / "brain")[:2]
    structures = dataset_structures(data_folder / "brain", found, None)
    assert list(structures) == list(range(1, 29)) and structures[19].name == "left hippocampus"
    assert [each.name for each in structures.values() if not each.code] == ["left ventral DC", "right ventral DC"]
