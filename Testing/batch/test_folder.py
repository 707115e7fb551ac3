import csv
import errno
import shutil
from pathlib import Path

import numpy as np
import pytest
from dicom_files import write_enhanced, write_series
from fake_labeller import FakeLabeller, cubes, labels_of, write_fake_model, write_scan

import surfaceseg as ss
from surfaceseg.cli import main
from surfaceseg.files.nifti import write_nifti
from surfaceseg.geometry.labels import label_bounds
from surfaceseg.phantom import make_phantom
from surfaceseg.priornet.template import Template

CORNER = ss.Box.from_corners((0, 0, 0), (25, 25, 25))  # 4 x 4 x 4 voxels of each cube


def statuses(outcomes):
    return {name: outcome.status for name, outcome in outcomes.items()}


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file() and path.suffix != ".csv"}


def table(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def test_the_table_has_failures_then_the_least_certain_and_names_stay_text(scans, model, out, capfd):
    write_scan(scans / "=1+1.nrrd", cubes(6, 1))
    write_scan(scans / "007.nrrd", cubes())
    (scans / "cut.nrrd").write_bytes((scans / "anna.nrrd").read_bytes()[:-40])
    assert main(["segment", str(scans), "--model", str(model), "-o", str(out)]) == 1
    printed = capfd.readouterr()
    assert printed.out.startswith("1 failed, 5 done") and "1 of 6 cases failed" in printed.err
    rows = table(out / "results.csv")
    assert [row["case"] for row in rows] == ["cut", "'=1+1", "ben", "cy", "anna", "007"]
    assert "cut short" in rows[0]["warnings"] and rows[1]["warnings"] == "It looks odd."
    assert list(rows[2].values()) == ["ben", "done", "0.300", "63.000", "1.000", "", "ben.nrrd"]
    assert "'=Rind (mL)" in rows[0] and rows[-1]["scan"] == "007.nrrd"
    np.testing.assert_array_equal(ss.read_volume(out / "ben.seg.nrrd").array, labels_of(cubes(8)).array)
    (scans / "cut.nrrd").unlink()
    assert main(["segment", str(scans), "--model", str(model), "-o", str(out)]) == 0
    assert [row["status"] for row in table(out / "results.csv")] == ["kept"] * 5


def test_what_counts_as_a_scan(scans, model):
    write_series(scans / "dora.1" / "study" / "t2", cubes(5))
    write_enhanced(scans / "eve.dcm", cubes().array, cubes().affine, [(k, 1, 1.1) for k in range(14)])
    write_nifti(scans / "fay.nii (1).gz", cubes())
    write_nifti(scans / "Cy.nii", cubes())
    for stray in "._anna.nrrd", "anna.seg.nrrd", "notes.txt", "labels/anna.nrrd":
        write_scan(scans / stray, cubes())
    for _ in range(2):  # the second time, its own results lie in the folder
        lines = []
        batch = ss.segment_folder(scans, model, scans / "results", on_progress=lines.append)
        assert sorted(each.case for each in batch.outcomes) == ["Cy", "anna", "ben", "dora.1", "eve", "fay (1)"]
        assert [each.warnings for each in batch.failed] == [
            ["The scans 'Cy.nii' and 'cy.nrrd' have the same name; rename or remove one."]
        ]
        assert lines[0] == "Passing over folders without DICOM images: 'labels'."


def test_a_folder_of_earlier_structure_sets_is_no_scan(tmp_path, model):
    write_series(tmp_path / "scans" / "dora", cubes())
    for name in "first", "second":
        batch = ss.segment_folder(tmp_path / "scans", model, tmp_path / "scans" / name, formats=".rtstruct.dcm")
        assert [(each.case, each.status) for each in batch.outcomes] == [("dora", "done")]


def test_a_series_number_may_be_saved_as_a_decimal(tmp_path, model, out):
    write_series(tmp_path / "scans" / "dora", cubes(8))
    write_series(tmp_path / "scans" / "dora", cubes(4), 10)
    (tmp_path / "prompts.csv").write_text("case,series\ndora,10.0\n")
    (outcome,) = ss.segment_folder(tmp_path / "scans", model, out, prompts=tmp_path / "prompts.csv").outcomes
    assert outcome.volumes_ml["=Rind"] == pytest.approx(7)


def test_a_series_folder_is_one_scan(tmp_path, model, out):
    write_series(tmp_path / "t2", cubes())
    write_scan(tmp_path / "t2" / "earlier.nrrd", cubes())
    lines = []
    batch = ss.segment_folder(tmp_path / "t2", model, out, formats="NII.GZ", on_progress=lines.append)
    assert lines[0] == "Passing over the files beside this folder's DICOM series: 'earlier.nrrd'."
    assert [(each.case, each.scan, each.volumes_ml["Core"]) for each in batch.outcomes] == [
        ("t2", "t2/", pytest.approx(1))
    ]
    assert list(contents(out)) == ["t2.nii.gz"]


def test_a_second_run_neither_reads_nor_writes_what_is_done(segment, out, monkeypatch):
    first, files = segment(), contents(out)
    monkeypatch.setattr("surfaceseg.batch.work.read_volume", None)
    second = segment()
    assert set(statuses(second).values()) == {"kept"} and contents(out) == files
    assert [(name, each.volumes_ml) for name, each in second.items()] == [(n, e.volumes_ml) for n, e in first.items()]


def test_a_correction_is_kept_and_measured(segment, out):
    segment(formats=[".nrrd"])
    write_scan(out / "ben.nrrd", labels_of(cubes(10)))
    corrected = (out / "ben.nrrd").read_bytes()
    outcomes = segment(formats=[".nii"])
    assert statuses(outcomes) == {"cy": "done", "anna": "done", "ben": "corrected"} and list(outcomes)[-1] == "ben"
    assert outcomes["ben"].volumes_ml == pytest.approx({"=Rind": 124, "Core": 1})
    assert not (out / "ben.nii").exists()  # it would contradict the correction
    outcomes = segment(formats=[".nrrd"], region=CORNER)
    assert "came from another prompt, and was corrected since" in outcomes["ben"].warnings[0]
    assert (out / "ben.nrrd").read_bytes() == corrected and outcomes["ben"].status == "failed"


def test_a_new_prompt_redoes_its_case_in_every_format(segment, out):
    segment(formats=[".nrrd", ".nii"])
    outcomes = segment(formats=[".nrrd"], prompts={"Ben": CORNER})
    assert statuses(outcomes) == {"anna": "kept", "ben": "done", "cy": "kept"}
    assert [np.count_nonzero(ss.read_volume(out / name).array) for name in ("ben.nrrd", "ben.nii")] == [64, 64]


def test_results_of_another_model_or_template_are_neither_replaced_nor_passed_off(segment, out, tmp_path):
    segment()
    before = contents(out), (out / "results.csv").read_bytes()
    template = Template(cubes(8), labels_of(cubes(8)))
    for options in {"model": write_fake_model(tmp_path / "new.safetensors", "new")}, {"templates": [template]}:
        with pytest.raises(ss.SurfaceSegError, match="results of another model, template"):
            segment(**options)
    assert (contents(out), (out / "results.csv").read_bytes()) == before


def test_another_scan_of_the_same_name_is_told_from_a_copy(segment, scans, out):
    segment()
    files = contents(out)
    write_scan(scans / "anna.nrrd", cubes(9))
    shutil.copy(scans / "ben.nrrd", scans / "copy")
    (scans / "copy").replace(scans / "ben.nrrd")
    outcomes = segment()
    assert statuses(outcomes) == {"anna": "failed", "ben": "kept", "cy": "kept"} and contents(out) == files
    assert "another scan of this name" in outcomes["anna"].warnings[0]
    (out / "anna.seg.nrrd").unlink()
    assert segment()["anna"].volumes_ml["=Rind"] == pytest.approx((729 - 8) / 8)


def test_files_of_unknown_origin_and_damaged_ones_are_named_and_left(segment, out):
    write_scan(out / "anna.seg.nrrd", labels_of(cubes(9)))
    assert "no batch made it" in segment()["anna"].warnings[0]
    (out / "ben.seg.nrrd").write_bytes((out / "ben.seg.nrrd").read_bytes()[:-30])
    (out / ".surfaceseg" / "cases" / "cy.json").write_text('{"meth')
    files, outcomes = contents(out), segment()
    assert set(statuses(outcomes).values()) == {"failed"} and contents(out) == files
    assert "ben.seg.nrrd': the file is cut short" in outcomes["ben"].warnings[0]


def test_a_correction_saved_while_its_case_is_redone_is_kept(segment, out, monkeypatch):
    segment()
    original = FakeLabeller.segment

    def slowly(self, *arguments, **options):
        (out / "ben.seg.nrrd").write_text("corrected")
        return original(self, *arguments, **options)

    monkeypatch.setattr(FakeLabeller, "segment", slowly)
    assert "changed during this run" in segment(prompts={"ben": CORNER})["ben"].warnings[0]
    assert (out / "ben.seg.nrrd").read_text() == "corrected"


def test_an_edited_table_or_a_prompt_table_is_not_replaced(scans, model, out):
    out.mkdir()
    (out / "results.csv").write_text(text := "case,channel\nanna,0\n")
    for _ in range(2):
        assert ss.segment_folder(scans, model, out, prompts=out / "results.csv").table == out / "results-2.csv"
    (out / "results-2.csv").write_text("my notes")
    assert ss.segment_folder(scans, model, out).table == out / "results-3.csv"
    assert [(out / name).read_text() for name in ("results.csv", "results-2.csv")] == [text, "my notes"]


def test_an_unforeseen_error_fails_one_case(segment, monkeypatch):
    original = FakeLabeller.segment
    monkeypatch.setattr(
        FakeLabeller, "segment", lambda s, v, **k: original(s, v, **k) if v.array.min() > -30 else 1 / 0
    )
    outcomes = segment()
    assert statuses(outcomes) == {"ben": "failed", "anna": "done", "cy": "done"}
    assert outcomes["ben"].warnings == ["ZeroDivisionError: division by zero"]


@pytest.mark.parametrize("failing", range(27))
def test_a_disk_that_fills_at_any_step_loses_nothing(segment, scans, out, monkeypatch, failing):
    (scans / "cy.nrrd").unlink()
    (scans / "anna.nrrd").unlink()
    formats, steps = [".nrrd", ".nii"], []
    segment(formats=formats)

    def limited(call):
        def step(path, *arguments, **options):
            if call.__name__ != "open" or "w" in (*arguments, options.get("mode", "r"))[0]:
                steps.append(path)
                if len(steps) > failing:
                    raise OSError(errno.ENOSPC, "No space left on device")
            return call(path, *arguments, **options)

        return step

    with monkeypatch.context() as full:
        for name in "open", "mkdir", "replace", "touch":
            full.setattr(Path, name, limited(getattr(Path, name)))
        try:
            segment(formats=formats, region=CORNER)
            assert len(steps) <= failing
        except ss.SurfaceSegError as error:
            assert "No space left" in str(error) and failing < 26  # the last one has room for every step
    assert len(table(out / "results.csv")) == 1
    counts = [[np.count_nonzero(ss.read_volume(out / f"ben{suffix}").array) for suffix in formats]]
    assert segment(formats=formats, region=CORNER)["ben"].status in ("done", "kept")
    counts.append([np.count_nonzero(ss.read_volume(out / f"ben{suffix}").array) for suffix in formats])
    assert set(counts[0]) <= {512, 64} and counts[1] == [64, 64]
    assert sorted(path.name for path in out.iterdir()) == [".surfaceseg", "ben.nii", "ben.nrrd", "results.csv"]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("-o {scans}", "folder of their own"),
        ("-o {out} --format docx", "not '.docx'"),
        ("-o {out} --prompts {model}.csv", "no such file"),
        ("-o {out} --disagreement a.nrrd", "--disagreement is for one scan"),
        ("-o {out} --model prostate", "give a table of them with --prompts"),
        ("-o {out} --model prostate --point 0 0 0", "--point is for one scan"),
        ("-o {out}/a.nrrd", "To segment each of its 3 scans, give a folder after -o"),
        ("-o {out}/a.nrrd --format stl", "--format needs a folder of scans, and one folder"),
    ],
)
def test_a_mistake_in_the_command_stops_it_before_any_file_is_made(scans, model, out, capfd, words, cause):
    more = [word.format(scans=scans, out=out, model=model) for word in words.split()]
    assert main(["segment", str(scans), "--model", str(model), *more]) == 1
    assert cause in capfd.readouterr().err and not out.exists() and len(list(scans.iterdir())) == 3


def test_too_many_scans_are_refused(segment, monkeypatch):
    monkeypatch.setattr("surfaceseg.batch.cases.MOST_CASES", 2)
    with pytest.raises(ss.SurfaceSegError, match="3 scans, and the limit is 2"):
        segment()


def test_a_surface_model_with_a_table_of_prompts(tmp_path, out):
    image, label = make_phantom(4)
    for name in "here", "astray", "forgotten":
        write_scan(tmp_path / "scans" / f"{name}.nrrd", image)
    click = ",".join(f"{x:.1f}" for x in label_bounds(label).center)
    (tmp_path / "prompts.csv").write_text(f"case,r,a,s\nhere,{click}\nastray,0,0,900\ngone,0,0,0\n")
    batch = ss.segment_folder(tmp_path / "scans", "prostate", out, prompts=tmp_path / "prompts.csv")
    for outcome, cause in zip(batch.failed, ("outside the image", "no prompt", "no scan of this name"), strict=True):
        assert cause in outcome.warnings[0]
    row, true_ml = table(batch.table)[-1], label.array.sum() * label.voxel_ml
    assert float(row["Prostate (mL)"]) == pytest.approx(true_ml, rel=0.12) and 0 < float(row["uncertainty (mm)"]) < 3
    assert sorted(contents(out)) == ["here.seg.nrrd", "here.vtp"]
    (out / "here.vtp").write_bytes((out / "here.vtp").read_bytes() + b"\n")
    again = ss.segment_folder(tmp_path / "scans", "prostate", out, prompts=tmp_path / "prompts.csv").outcomes[-1]
    assert again.status == "corrected" and again.volumes_ml == pytest.approx(batch.outcomes[-1].volumes_ml, rel=1e-4)
