from itertools import permutations, product

import numpy as np
import pytest
import torch
from crossings import crossing_triangles
from scipy.spatial.transform import Rotation

import surfaceseg as ss
from surfaceseg.geometry.labels import label_bounds
from surfaceseg.geometry.metrics import score
from surfaceseg.geometry.rasterize import rasterize
from surfaceseg.geometry.validity import is_valid
from surfaceseg.phantom import make_phantom
from surfaceseg.surface.settings import needed_voxels

IMAGE, LABEL = make_phantom(1)
BOX = label_bounds(LABEL)
POINT = ss.Point(BOX.center + np.array([2, -3, 1]))
both_prompts = pytest.mark.parametrize("prompt", [BOX, POINT], ids=["box", "point"])


@pytest.fixture(scope="module")
def model():
    return ss.load_model("prostate", "cpu")


def gap(first, second):
    return np.linalg.norm(first.mesh.points - second.mesh.points, axis=1).max()


@both_prompts
def test_finds_the_phantom(model, prompt):
    result = model.segment(IMAGE, prompt)
    assert result.mesh.points.shape == (6146, 3) and result.mesh.quads.shape == (6144, 4)
    assert score(rasterize(result.mesh, LABEL), LABEL).dice > 0.92
    assert result.volume_ml == pytest.approx(LABEL.array.sum() * LABEL.voxel_ml, rel=0.12)
    assert not crossing_triangles(result.mesh).any()


def test_all_48_axis_orders_give_one_mesh(model):
    orders = list(product(permutations(range(3)), product((1, -1), repeat=3)))
    expected = {BOX: model.segment(IMAGE, BOX), POINT: model.segment(IMAGE, POINT)}
    for n, (order, signs) in enumerate(orders):
        affine = IMAGE.affine[:, [*order, 3]]
        array = IMAGE.array.transpose(order)[:: signs[0], :: signs[1], :: signs[2]]
        affine[:3, 3] += affine[:3, :3] @ np.where(np.less(signs, 0), np.subtract(array.shape, 1), 0)
        affine[:3, :3] *= signs
        prompt = BOX if n % 7 else POINT
        assert gap(model.segment(ss.Volume(array, affine), prompt), expected[prompt]) < 0.01


@both_prompts
@pytest.mark.parametrize(("scale", "offset"), [(1e-9, 0), (1e3, 0), (1e20, 0), (0.5, -1024)])
def test_scaled_intensities_give_one_mesh(model, prompt, scale, offset):
    scaled = ss.Volume(IMAGE.array * scale + offset, IMAGE.affine)
    assert gap(model.segment(scaled, prompt), model.segment(IMAGE, prompt)) < 0.01


def test_one_wild_voxel_changes_little(model):
    array = IMAGE.array.astype(np.float32)
    array[tuple(IMAGE.to_index(BOX.center).astype(int))] = 1e6
    assert gap(model.segment(ss.Volume(array, IMAGE.affine), BOX), model.segment(IMAGE, BOX)) < 1


@both_prompts
def test_the_needed_voxels_are_enough(model, prompt):
    assert gap(model.segment(needed_voxels(model.info, IMAGE, prompt), prompt), model.segment(IMAGE, prompt)) < 1e-3


def test_moving_the_image_and_its_box_together_moves_the_mesh(model):
    move = np.eye(4)
    move[:3] = np.c_[Rotation.from_euler("xz", (20, -25), degrees=True).as_matrix(), (300, -200, 900)]
    box = ss.Box(move[:3] @ [*BOX.center, 1], BOX.size, move[:3, :3])
    moved, plain = model.segment(ss.Volume(IMAGE.array, move @ IMAGE.affine), box), model.segment(IMAGE, BOX)
    # The finished mesh is numbered by the patient's axes, so compare the surface before that.
    for ours, theirs in ((moved.fit.surface, plain.fit.surface), (moved.presegmentation, plain.presegmentation)):
        np.testing.assert_allclose(ours.points, theirs.points @ move[:3, :3].T + move[:3, 3], atol=0.02)


def test_a_vertex_is_the_same_place_in_every_patient(model):
    places = []
    for seed in (2, 3):
        image, label = make_phantom(seed)
        box = label_bounds(label)
        places.append((model.segment(image, ss.Point(box.center)).mesh.points - box.center) / box.size)
    assert np.linalg.norm(places[0] - places[1], axis=1).mean() < 0.06


@pytest.mark.parametrize("seed", range(6))
def test_noise_and_wild_boxes_still_give_a_valid_mesh(model, seed):
    rng = np.random.default_rng(seed)
    noise = ss.Volume(rng.normal(size=(40, 40, 40)), np.diag([2.0, 2, 2, 1]))
    box = ss.Box(rng.uniform(0, 78, 3), np.exp(rng.uniform(1.5, 5.5, 3)), Rotation.random(None, seed).as_matrix())
    assert is_valid(model.segment(noise, box).mesh)
    assert is_valid(model.segment(noise, ss.Point(box.center)).mesh)


def test_changing_a_result_does_not_change_the_next(model):
    model.segment(IMAGE, BOX).mesh.quads[:] = 0
    assert model.segment(IMAGE, BOX).volume_ml > 10


@pytest.mark.parametrize(
    ("image", "prompt", "cause"),
    [
        (IMAGE, ss.Point((500, 0, 0)), "outside the image"),
        (IMAGE, ss.Box((0, 0, 300), (40, 40, 40)), "outside the image"),
        (IMAGE, ss.Box((0, 0, 0), (40, 40, 0.01)), "too thin"),
        (IMAGE, ss.Box((0, 0, 0), (1e9, 40, 40)), "larger than"),
        (IMAGE, (0, 0, 0), "Point or a Box"),
        (ss.Volume(np.full((9, 9, 9), np.nan), np.eye(4)), ss.Point((4, 4, 4)), "blank"),
    ],
)
def test_bad_input_is_named(model, image, prompt, cause):
    with pytest.raises(ss.SurfaceSegError, match=cause):
        model.segment(image, prompt)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
@both_prompts
def test_cuda_gives_the_cpus_mesh(model, prompt):
    on_gpu = ss.load_model("prostate")
    assert on_gpu.device.type == "cuda"
    assert gap(on_gpu.segment(IMAGE, prompt), model.segment(IMAGE, prompt)) < 0.1
