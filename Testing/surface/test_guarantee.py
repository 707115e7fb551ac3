"""Every result is a valid mesh, by a check that shares no code with the product's."""

import numpy as np
import pytest
from crossings import crossing_triangles
from scipy import ndimage

import surfaceseg as ss
from surfaceseg.geometry.cube_sphere import cube_sphere
from surfaceseg.geometry.labels import label_bounds
from surfaceseg.geometry.metrics import worst_place
from surfaceseg.training.dataset import find_cases, read_case


@pytest.fixture(scope="module")
def model():
    return ss.load_model("prostate", "cpu")


def assert_valid(mesh):
    np.testing.assert_array_equal(mesh.quads, cube_sphere(5).quads)  # closed, and of genus 0
    assert mesh.volume_ml > 0 and not crossing_triangles(mesh).any()


@pytest.mark.parametrize("seed", range(5))
def test_random_shapes_on_noise_with_wild_pins(model, seed):
    rng = np.random.default_rng(seed)
    lumps = ndimage.gaussian_filter(rng.normal(size=(48, 48, 48)), 4)
    inside = 3.5 * lumps / lumps.std() + 14 > np.linalg.norm(np.indices(lumps.shape) - 23.5, axis=0)
    noise = ss.Volume(rng.normal(size=lumps.shape), np.diag([1.5, 1.5, 1.5, 1]))
    result = model.segment(noise, ss.quad_mesh(ss.Volume(inside, noise.affine)))
    assert_valid(result.mesh)
    assert_valid(result.with_pins(rng.normal(36, 25, (4, 3))).mesh)


def test_every_real_prostate_before_and_after_pins(model, data_folder):
    for files in find_cases(data_folder / "prostate"):
        image, mask = read_case(files)
        result = model.segment(image, ss.Point(label_bounds(mask).center))
        assert_valid(result.mesh)
        for _ in range(3):
            result = result.pin(worst_place(result.mesh, mask))
        assert_valid(result.mesh)


@pytest.mark.parametrize(
    ("name", "labels", "every"), [("abdomen", [1], 2), ("abdomen", [4], 2), ("hippocampus", None, 30)]
)
def test_real_concave_organs_that_the_model_does_not_know(model, data_folder, name, labels, every):
    for files in find_cases(data_folder / name)[::every]:
        image, mask = read_case(files, labels)
        assert_valid(model.segment(image, ss.quad_mesh(mask)).mesh)
