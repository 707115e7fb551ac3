"""From file to mesh: however one scan was stored, the result is the same."""

import nibabel
import numpy as np
import pytest
from dicom_files import write_series

import surfaceseg as ss
from surfaceseg.files.nrrd import write_nrrd
from surfaceseg.geometry.labels import label_bounds
from surfaceseg.phantom import make_phantom


@pytest.fixture(scope="module")
def phantom():
    image, label = make_phantom(4)
    image = ss.Volume(image.array.clip(0).round().astype(np.int16), image.affine)
    model, box = ss.load_model("prostate", "cpu"), label_bounds(label)
    expected = model.segment(image, box).mesh.points
    return image, lambda path: np.linalg.norm(model.segment(ss.read_volume(path), box).mesh.points - expected, axis=1)


def test_as_sagittal_dicom_slices_with_a_rescale(phantom, tmp_path):
    image, distances = phantom
    turned = ss.Volume(image.array.transpose(1, 2, 0) + np.int16(500), image.affine[:, [1, 2, 0, 3]])
    write_series(tmp_path, turned, RescaleSlope=1, RescaleIntercept=-500)
    assert distances(tmp_path).max() < 0.05


def test_as_a_flipped_nifti_of_long_integers_with_a_trailing_axis(phantom, tmp_path):
    image, distances = phantom
    nifti = nibabel.Nifti1Image(image.array[..., None].astype(np.uint64), image.affine, dtype=np.uint64)
    nibabel.save(nifti.as_reoriented(np.array([[2, -1], [0, 1], [1, -1]])), tmp_path / "a.nii")
    assert distances(tmp_path / "a.nii").max() < 0.05


def test_as_floats_with_stray_nan_voxels(phantom, tmp_path):
    image, distances = phantom
    array = np.where(np.random.default_rng(0).random(image.array.shape) < 0.001, np.nan, image.array)
    write_nrrd(tmp_path / "a.nrrd", ss.Volume(array, image.affine))
    assert distances(tmp_path / "a.nrrd").mean() < 0.1
