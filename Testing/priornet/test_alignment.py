import numpy as np
import pytest
import torch
from heads import CPU, head
from scipy.spatial.transform import Rotation

from surfaceseg import Template, Volume
from surfaceseg.geometry.volume import transform
from surfaceseg.priornet.alignment import Aligner, Relayed
from surfaceseg.priornet.grids import Grid, blurred, coarsened, moved
from surfaceseg.priornet.inputs import labels_at

TEMPLATE = Template(*head(0, wobble=0))
NUCLEI = np.array([(-18.0, 6, 6), (18, 6, 6), (0, -10, -8)])


@pytest.mark.parametrize(
    ("degrees", "shift", "grid"),
    [
        ((0, 0, 0), (0, 0, 0), {}),
        ((35, 0, 0), (3, -4, 2), {}),
        ((10, -15, 25), (60, -50, 40), {"shape": (80, 80, 60)}),
        ((-15, 0, 0), (0, 0, 0), {"spacing": (1.5, 1.5, 6), "shape": (56, 60, 8)}),
    ],
    ids=["same", "tilted", "in a corner of a wide view", "a slab of thick slices"],
)
def test_a_known_pose_is_found_whatever_the_scanner(degrees, shift, grid):
    image = head(1, degrees, shift, wobble=0, **grid)[0]
    shaded = Volume(7000.0 * image.array * np.linspace(0.7, 1.3, len(image.array))[:, None, None], image.affine)
    alignment = Aligner(TEMPLATE, 3, CPU)(shaded)
    expected = Rotation.from_rotvec(degrees, degrees=True).apply(NUCLEI) + shift
    assert np.linalg.norm(transform(alignment.matrix, NUCLEI) - expected, axis=1).max() < 1.5
    assert alignment.match > 0.8


def test_the_deformable_step_follows_a_warp_and_can_be_undone():
    image, labels = head(5, wobble=2)
    alignment = Aligner(TEMPLATE, 3, CPU)(image)
    points = Grid(labels.affine, labels.array.shape).points(CPU)
    affine, deformed = (
        (labels_at(TEMPLATE.labels, places).numpy() != labels.array).sum()
        for places in (moved(np.linalg.inv(alignment.matrix), points), alignment.to_template(points))
    )
    assert deformed < 0.8 * affine
    inside = points[labels.array > 0]
    assert (alignment.to_scan(alignment.to_template(inside)) - inside).norm(dim=-1).max() < 0.3


def test_blurring_keeps_a_constant_and_gives_a_point_the_variance_asked_for():
    point = torch.zeros(21, 21, 21)
    point[10, 10, 10] = 1
    spread = blurred(point, (1, 2, 1.5))
    variances = [(spread.movedim(axis, 0).sum((1, 2)) * (torch.arange(21) - 10) ** 2).sum() for axis in range(3)]
    np.testing.assert_allclose(variances, (1, 4, 2.25), rtol=0.03)
    torch.testing.assert_close(blurred(torch.ones(3, 4, 5), 2), torch.ones(3, 4, 5))


def test_coarsening_keeps_the_extent_and_a_ramps_place():
    ramp = Volume(np.asfortranarray(np.indices((40, 30, 4))[0]), np.diag([-1.0, 1, 5, 1]))
    coarse = coarsened(ramp, 3)
    assert coarse.array.shape == (13, 10, 4)
    np.testing.assert_allclose(coarse.corners, ramp.corners, atol=1e-9)
    assert coarse.array[4, 5, 2] == pytest.approx(-coarse.to_world(np.array([4, 5, 2]))[0], abs=0.02)


def test_two_scans_meet_through_a_third():
    aligner, shifts = Aligner(TEMPLATE, 3, CPU), np.array([(6.0, -3, 0), (-4, 5, 2)])
    relayed = Relayed(*(aligner(head(seed, shift=shift, wobble=0)[0]) for seed, shift in enumerate(shifts)))
    np.testing.assert_allclose(
        relayed.to_template(torch.tensor(NUCLEI + shifts[0]).float()), NUCLEI + shifts[1], atol=1
    )
    np.testing.assert_allclose(transform(relayed.matrix, NUCLEI + shifts[1]), NUCLEI + shifts[0], atol=1)
