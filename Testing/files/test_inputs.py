import os
from dataclasses import replace

import numpy as np
import pytest
from dicom_files import write_series

from surfaceseg import SurfaceSegError, Volume, read_volume
from surfaceseg.files.nrrd import write_nrrd
from surfaceseg.priornet.result import LabelResult
from surfaceseg.structure import Structure

SCAN = Volume(np.arange(120, dtype=np.int16).reshape(6, 5, 4), np.eye(4))


def result_on(source):
    image = read_volume(source)
    return LabelResult(Volume((image.array > 50).astype(np.uint8), image.affine), image, {1: Structure("Organ")})


def assert_kept(result, path):
    before = path.read_bytes()
    with pytest.raises(SurfaceSegError, match="would replace the input"):
        result.save(path.with_name("other.csv"), path)
    assert path.read_bytes() == before and not path.with_name("other.csv").exists()


def test_the_scan_under_any_name_and_from_any_working_folder(tmp_path, monkeypatch):
    write_nrrd(scan := tmp_path / "scan.nrrd", SCAN)
    (tmp_path / "below").mkdir()
    monkeypatch.chdir(tmp_path)
    result = result_on("scan.nrrd")
    monkeypatch.chdir("below")
    os.link(scan, tmp_path / "hard.nrrd")
    for path in scan, tmp_path / "below" / ".." / "scan.nrrd", tmp_path / "hard.nrrd":
        assert_kept(result, path)
    write_nrrd(template := tmp_path / "template.nrrd", SCAN)
    assert_kept(replace(result, inputs=(template,)), template)


@pytest.mark.skipif(os.name == "nt", reason="symbolic links need a privilege")
def test_a_scan_that_was_read_through_a_link(tmp_path):
    write_nrrd(tmp_path / "scan.nrrd", SCAN)
    (tmp_path / "link.nrrd").symlink_to("scan.nrrd")
    assert_kept(result_on(tmp_path / "link.nrrd"), tmp_path / "scan.nrrd")


NHDR = "NRRD0004\ntype: short\ndimension: 3\nsizes: 6 5 4\nendian: little\nencoding: raw\ndata file: "
MHD = "NDims = 3\nDimSize = 6 5 4\nElementType = MET_SHORT\nElementDataFile = "


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.nhdr", NHDR + "my voxels.nii"),
        ("a.mhd", MHD + "my voxels.nii"),
        ("a.nhdr", NHDR + "LIST\nz0.nii\nz1.nii\nz2.nii\nz3.nii"),
        ("a.nhdr", NHDR + "z%d.nii 0 3 1"),
    ],
)
def test_the_data_files_of_a_detached_header(tmp_path, name, text):
    (tmp_path / name).write_text(text + "\n")
    (tmp_path / "my voxels.nii").write_bytes(SCAN.array.tobytes("F"))
    for k, plane in enumerate(SCAN.array.T):
        (tmp_path / f"z{k}.nii").write_bytes(plane.tobytes())
    assert_kept(result_on(tmp_path / name), tmp_path / ("my voxels.nii" if "my" in text else "z2.nii"))


@pytest.mark.parametrize("by_folder", [True, False])
def test_a_slice_is_kept_but_an_earlier_result_beside_it_is_replaced(tmp_path, by_folder):
    files = write_series(tmp_path / "series", SCAN)
    slice_ = files[2].rename(tmp_path / "series" / "3.seg.dcm")
    result = result_on(tmp_path if by_folder else files[0])
    assert_kept(result, slice_)
    result.save(earlier := slice_.with_name("organ.seg.dcm"))
    first = earlier.read_bytes()
    result.save(earlier)
    assert earlier.read_bytes() != first  # it has new UIDs
