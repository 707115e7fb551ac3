import numpy as np
import pytest
from crossings import crossing_triangles
from grids import voxel_centers
from scipy.spatial.transform import Rotation

from surfaceseg import Box, Point, Volume, read_volume
from surfaceseg.geometry.cube_sphere import MESH_LEVEL, cube_sphere
from surfaceseg.geometry.labels import label_bounds, paste
from surfaceseg.geometry.rasterize import rasterize
from surfaceseg.geometry.validity import is_valid
from surfaceseg.surface.active_contour import active_contour

AFFINE = np.array([[-1.5, 0, 0, 100], [0, 1.5, 0, -130], [0, 0, 3, 20], [0, 0, 0, 1]])
OFFSETS = voxel_centers(Volume(np.zeros((80, 80, 40)), AFFINE)) - (40, -70, 80)
NOISE = np.random.default_rng(0).normal(size=OFFSETS.shape[:3])
# A ball with a bite so deep that the middle of its bounds is outside it.
BITTEN = Volume((np.linalg.norm(OFFSETS, axis=-1) < 32) & (np.linalg.norm(OFFSETS - (18, 0, 0), axis=-1) > 28), AFFINE)
IMAGE = Volume(100 + 120 * BITTEN.array + 20 * NOISE, AFFINE)
BOUNDS = label_bounds(BITTEN)


def dice(mesh, mask):
    filled = paste(rasterize(mesh, mask), mask).array > 0
    return 2 * (filled & mask.array).sum() / (filled.sum() + mask.array.sum())


@pytest.mark.parametrize("prompt", [BOUNDS, Point(BOUNDS.center)], ids=["box", "point"])
@pytest.mark.parametrize("sign", [1, -1], ids=["bright", "dark"])
def test_a_concave_organ_is_found_from_just_outside_it(prompt, sign):
    assert not BITTEN.array[tuple(np.rint(BITTEN.to_index(prompt.center)).astype(int))]
    mesh = active_contour(Volume(sign * IMAGE.array, AFFINE), prompt, 1.1 * BOUNDS.size)
    assert dice(mesh, BITTEN) > 0.85
    assert is_valid(mesh)
    np.testing.assert_array_equal(mesh.quads, cube_sphere(MESH_LEVEL).quads)


def test_axis_order_intensity_scale_and_cropping_do_not_matter():
    flip = np.diag([-1.0, 1, 1, 1])
    flip[0, 3] = 79
    other = Volume(IMAGE.array[::-1].transpose(2, 0, 1) / 500 - 3, (AFFINE @ flip)[:, [2, 0, 1, 3]])
    other = other.crop(Box(BOUNDS.center, 1.5 * BOUNDS.size))
    first, second = (active_contour(image, BOUNDS, BOUNDS.size) for image in (IMAGE, other))
    np.testing.assert_allclose(first.points, second.points, atol=0.01)


def test_it_stays_in_a_turned_box():
    box = Box(BOUNDS.center - (12, 0, 0), (30, 30, 40), Rotation.from_rotvec((0, 0.2, 0.5)).as_matrix())
    mesh = active_contour(IMAGE, box, BOUNDS.size)
    assert (np.abs((mesh.points - box.center) @ box.axes) < box.size / 2 + 1).all()


@pytest.mark.parametrize(
    "array", [NOISE, 0 * NOISE, np.nan * NOISE, np.where(NOISE > 2, np.inf, NOISE), NOISE > 0, NOISE[:, :, :1]]
)
def test_an_image_with_no_organ_still_gives_a_valid_mesh(array):
    image = Volume(array, AFFINE)
    mesh = active_contour(image, Point(image.bounds.center), BOUNDS.size)
    assert mesh.volume_ml > 0
    assert not crossing_triangles(mesh).any()


def test_a_real_spleen_is_found_better_than_by_the_ellipsoid_in_its_box(data_folder):
    image, label = (read_volume(data_folder / "abdomen" / kind / "abdomen_01.nii.gz") for kind in ("images", "labels"))
    spleen = Volume(label.array == 4, label.affine)
    box = label_bounds(spleen)
    blank = Volume(0 * image.array, image.affine)
    found, ellipsoid = (dice(active_contour(volume, box, box.size), spleen) for volume in (image, blank))
    assert found > max(0.75, ellipsoid + 0.1)
