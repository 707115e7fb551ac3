import shutil

import numpy as np
import pytest
import SimpleITK as sitk

from surfaceseg import SurfaceSegError, read_volume

VOXELS = np.random.default_rng(0).integers(-500, 900, (40, 30, 12)).astype(np.int16)
# Tilted slices on a table that moves straight: a gantry tilt.
AFFINE = np.array([[-0.5, 0, 0, 40], [0, -0.7 * 0.96, 0, -20], [0, 0.7 * 0.28, 3, 100], [0, 0, 0, 1]])


def write_series(folder, series=1, description="T2 axial", first=0):
    folder.mkdir(exist_ok=True)
    paths = []
    for k in range(VOXELS.shape[2]):
        image = sitk.GetImageFromArray(VOXELS[:, :, k].T)
        image.SetSpacing((0.5, 0.7))
        tags = {
            "0008|0060": "CT",
            "0008|0016": "1.2.840.10008.5.1.4.1.1.2",
            "0008|0018": f"1.2.3.{series}.{first + k + 1}",
            "0008|103e": description,
            "0020|000e": f"1.2.3.{series}",
            "0020|0011": str(series),
            "0020|0032": f"-40\\20\\{100 + 3 * k}",
            "0020|0037": "1\\0\\0\\0\\0.96\\0.28",
        }
        for tag, value in tags.items():
            image.SetMetaData(tag, value)
        writer = sitk.ImageFileWriter()
        writer.KeepOriginalImageUIDOn()
        writer.SetFileName(str(folder / "new.dcm"))
        writer.Execute(image)
        paths.append((folder / "new.dcm").rename(folder / f"IM{series}_{first + k * 5 % 12}"))  # not in slice order
    return paths


def test_a_tilted_series_among_stray_files(tmp_path, capfd):
    paths = write_series(tmp_path / "série 1")
    (tmp_path / "README.txt").write_text("exported")
    shutil.copy(paths[3], tmp_path / "série 1" / "copy of a slice")
    volume = read_volume(tmp_path)
    np.testing.assert_array_equal(volume.array, VOXELS)
    np.testing.assert_allclose(volume.affine, AFFINE, atol=1e-5)
    assert capfd.readouterr() == ("", "")


def test_a_missing_slice_is_located(tmp_path):
    paths = write_series(tmp_path)
    paths[6].unlink()
    with pytest.raises(SurfaceSegError, match=f"6 mm instead of 3 mm between '{paths[5].name}' and '{paths[7].name}'"):
        read_volume(tmp_path)


@pytest.mark.parametrize("index", [0, 5])
@pytest.mark.parametrize("kept", [300, 600, -1000, -2])
def test_a_truncated_slice_is_named(tmp_path, capfd, index, kept):
    path = write_series(tmp_path)[index]
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(SurfaceSegError, match=f"'{path.name}' is cut short"):
        read_volume(tmp_path)
    assert capfd.readouterr() == ("", "")


def test_several_series_are_listed(tmp_path):
    write_series(tmp_path)
    write_series(tmp_path, 2, "ADC")
    with pytest.raises(SurfaceSegError, match="'1 T2 axial' with 12 files, '2 ADC' with 12 files"):
        read_volume(tmp_path)


def test_time_points_are_refused(tmp_path):
    write_series(tmp_path)
    write_series(tmp_path, first=100)
    with pytest.raises(SurfaceSegError, match="several time points"):
        read_volume(tmp_path)


def test_one_slice_asks_for_its_folder(tmp_path):
    with pytest.raises(SurfaceSegError, match="give the folder"):
        read_volume(write_series(tmp_path)[0])


def test_a_multi_frame_file(tmp_path):
    image = sitk.GetImageFromArray(VOXELS.T.astype(np.uint16))
    image.SetSpacing((0.5, 0.7, 3))
    image.SetOrigin((-40, 20, 100))
    sitk.WriteImage(image, tmp_path / "scan.dcm")
    for path in tmp_path, tmp_path / "scan.dcm":
        np.testing.assert_allclose(read_volume(path).to_world(np.ones(3)), (39.5, -20.7, 103))
