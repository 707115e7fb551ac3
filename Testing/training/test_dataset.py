import numpy as np
import pytest
import slicer
from grids import random_affine
from slicer_files import save
from vtkmodules.util.numpy_support import numpy_to_vtk

from surfaceseg import SurfaceSegError, Volume
from surfaceseg.files.nifti import write_nifti
from surfaceseg.files.nrrd import write_nrrd
from surfaceseg.geometry.labels import label_bounds, paste, trim
from surfaceseg.training.dataset import add_case, check_cases, find_cases, read_case

IMAGE = Volume(np.random.default_rng(0).integers(0, 900, (16, 14, 12)).astype(np.int16), random_affine(1))
ZONES = np.zeros((16, 14, 12), np.uint8)
ZONES[4:8, 4:10, 2:8], ZONES[8:12, 4:10, 2:8], ZONES[14, 2, 10] = 1, 2, 5
LABEL = Volume(ZONES, IMAGE.affine)


def test_cases_pair_whatever_the_suffix_and_stray_files(tmp_path):
    add_case(tmp_path, "b", IMAGE, LABEL)
    write_nifti(tmp_path / "images" / "a.1.NII.GZ", IMAGE)
    write_nrrd(tmp_path / "labels" / "A.1.seg.nrrd", LABEL)
    for stray in ".DS_Store", "._b.nrrd", "Thumbs.db", "b.json":
        (tmp_path / "images" / stray).write_text("x")
    cases = find_cases(tmp_path)
    assert [(c.name, c.person, c.split) for c in cases] == [("a.1", "a.1", ""), ("b", "b", "")]
    image, mask = read_case(cases[0], [1, 2])
    np.testing.assert_array_equal(image.array, IMAGE.array)
    np.testing.assert_array_equal(mask.array, np.isin(ZONES, [1, 2]))
    assert mask.array.dtype == np.uint8
    np.testing.assert_array_equal(read_case(cases[1], None)[1].array, ZONES > 0)


def test_a_cropped_float_label_equals_the_whole_one(tmp_path):
    crop = trim(Volume(ZONES * np.float32(0.99999), IMAGE.affine))
    mask = read_case(add_case(tmp_path, "a", IMAGE, crop), [2])[1]
    np.testing.assert_array_equal(mask.array, ZONES == 2)
    np.testing.assert_allclose(mask.affine, IMAGE.affine)


def test_a_label_on_another_grid_stays_on_it(tmp_path):
    coarse = Volume(ZONES[::2, ::2, ::2], IMAGE.affine @ [[2, 0, 0, 0.5], [0, 2, 0, 0.5], [0, 0, 2, 0.5], [0, 0, 0, 1]])
    mask = read_case(add_case(tmp_path, "a", IMAGE, coarse), [1])[1]
    np.testing.assert_allclose(mask.affine, coarse.affine)
    np.testing.assert_allclose(label_bounds(mask).corners, label_bounds(Volume(ZONES == 1, IMAGE.affine)).corners)


def test_overlapping_segments_saved_by_slicer(tmp_path):
    gland, zone = np.isin(ZONES, [1, 2]), ZONES >= 2
    node = slicer.vtkMRMLSegmentationNode()
    for name, array in ("gland", gland), ("zone", zone):
        labelmap, segment = slicer.vtkOrientedImageData(), slicer.vtkSegment()
        labelmap.SetDimensions(array.shape)
        labelmap.SetImageToWorldMatrix(slicer.util.vtkMatrixFromArray(IMAGE.affine))
        labelmap.GetPointData().SetScalars(numpy_to_vtk(array.T.astype(np.uint8).ravel(), deep=True))
        segment.SetName(name)
        segment.AddRepresentation("Binary labelmap", labelmap)
        node.GetSegmentation().AddSegment(segment)
    add_case(tmp_path, "a", IMAGE, LABEL).label.unlink()
    save(node, slicer.vtkMRMLSegmentationStorageNode(), tmp_path / "labels" / "a.seg.nrrd")
    (case,) = find_cases(tmp_path)
    np.testing.assert_array_equal(paste(read_case(case, None)[1], IMAGE).array, gland | zone)
    with pytest.raises(SurfaceSegError, match=r"segments 1 \('gland'\) and 1 \('zone'\)"):
        read_case(case, [1])


def test_every_problem_is_listed_at_once(tmp_path):
    blank = Volume(np.where(ZONES, np.nan, 7), IMAGE.affine)
    add_case(tmp_path, "good", IMAGE, LABEL)
    add_case(tmp_path, "both", blank, Volume(ZONES * 0, IMAGE.affine))
    add_case(tmp_path, "away", IMAGE, Volume(ZONES, IMAGE.affine + np.eye(4, k=3) * 200))
    add_case(tmp_path, "other", IMAGE, Volume(ZONES * 3, IMAGE.affine))
    add_case(tmp_path, "soft", IMAGE, Volume(ZONES / 3, IMAGE.affine))
    add_case(tmp_path, "cut", IMAGE, LABEL).image.write_text("NRRD0004")
    add_case(tmp_path, "no_image", IMAGE, LABEL).image.unlink()
    add_case(tmp_path, "no_label", IMAGE, LABEL).label.unlink()
    write_nifti(add_case(tmp_path, "twice", IMAGE, LABEL).label.with_suffix(".nii"), LABEL)
    expected = {
        "away": ["outside its image"],
        "both": ["is blank", "is empty"],
        "cut": ["cut short"],
        "good": [],
        "no_image": ["has no image"],
        "no_label": ["has no label"],
        "other": ["no voxel of value 1 or 2, only of 3, 6, 15"],
        "soft": ["fractions"],
        "twice": ["several labels: twice.nii, twice.nrrd"],
    }
    reports = check_cases(tmp_path, [1, 2])
    assert [report.name for report in reports] == list(expected)
    assert reports[3].label_values == [1, 2, 5]
    for report in reports:
        assert all(cause in problem for cause, problem in zip(expected[report.name], report.problems, strict=True))
    with pytest.raises(SurfaceSegError, match=r"'no_image' has no image .*\n.*'no_label' has no label .*\n.*'twice'"):
        find_cases(tmp_path)


def test_reading_a_bad_case_raises(tmp_path):
    with pytest.raises(SurfaceSegError, match="'a' is blank"):
        read_case(add_case(tmp_path, "a", Volume(ZONES * 0, IMAGE.affine), LABEL), None)


@pytest.mark.parametrize(("name", "cause"), [("", "images/ and labels/"), ("gone", "no data set folder")])
def test_a_folder_that_is_no_data_set(tmp_path, name, cause):
    with pytest.raises(SurfaceSegError, match=cause):
        find_cases(tmp_path / name)


def test_any_typed_name_is_safe_and_nothing_is_overwritten(tmp_path):
    typed = ["../../up", "CON", "", "1: T2 <ax>?", "Müller", "MÜLLER", "müller", ".a.seg", "前" * 300]
    added = [add_case(tmp_path, name, IMAGE, LABEL) for name in typed]
    names = ["up", "case_CON", "case", "1_T2_ax", "Müller", "MÜLLER_2", "müller_3", "a_seg", "前" * 50]
    assert [case.name for case in added] == names
    assert set(find_cases(tmp_path)) == set(added)


def with_table(folder, text, encoding="utf-8"):
    for name in "007", "b", "c":
        add_case(folder, name, IMAGE, LABEL)
    (folder / "cases.csv").write_bytes(text.encode(encoding))
    return folder


@pytest.mark.parametrize(
    "text",
    [
        "case,person,split\n007,P 1,train\nb,P\u00a01,val\n",
        "\ufeffMy cases\r\n\r\nSplit;Case;Person;Note\r\nTrain;7;P 1;a,b\r\n;;;\r\nVAL; b.nii.gz ;p 1\r\n",
        'case\tperson\tsplit\n"007"\tP 1\ttrain\nb\tP 1\tval\nc',
    ],
)
def test_the_table_as_people_save_it(tmp_path, text):
    rows = [(case.person, case.split) for case in find_cases(with_table(tmp_path, text))]
    assert rows == [("P 1", "train"), ("P 1", "val"), ("c", "")]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("name,patient\nb,p1\n", "needs a header row"),
        ("case,person\nb,p1\nb,p2\n", "lists case 'b' twice"),
        ("case,person\n007,p1\nb,p1\ncc,p1\n", "no row for case 'c', but one for unknown case 'cc'"),
        ("case,person\nb,Müller\n", "not UTF-8"),
    ],
)
def test_an_unclear_table_is_refused(tmp_path, text, cause):
    with pytest.raises(SurfaceSegError, match=cause):
        find_cases(with_table(tmp_path, text, "cp1252"))
    assert [report.name for report in check_cases(tmp_path) if report.problems] == ["cases.csv"]


def test_real_prostate_cases(data_folder):
    cases = find_cases(data_folder / "prostate")
    assert {case.split for case in cases} == {"train", "val"}
    image, mask = read_case(cases[0], [1, 2])
    assert mask.array.shape == image.array.shape
    assert 15 < mask.array.sum() * mask.voxel_ml < 350
