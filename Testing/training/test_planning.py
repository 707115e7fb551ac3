from dataclasses import replace

import numpy as np
import pytest
from phantoms import egg, egg_case

from surfaceseg import SurfaceSegError, Volume
from surfaceseg.geometry.cube_sphere import cube_sphere
from surfaceseg.geometry.mesh import cone_volumes, triangulate
from surfaceseg.surface.settings import RECIPES, Settings
from surfaceseg.training.held_cases import Case, cross_validation, set_aside
from surfaceseg.training.planning import plan


def case_of(inside, shift=0.0):
    affine = np.eye(4)
    affine[:3, 3] = shift
    mask = Volume(inside(*(np.indices((64, 64, 64)) - 31.5)).astype(np.uint8), affine)
    return Case("", "", "", mask, mask)


def test_the_mean_of_two_balls_anywhere_is_the_ball_of_mean_radius():
    balls = [case_of(lambda x, y, z, r=r: x**2 + y**2 + z**2 < r**2, shift=10 * r) for r in (16, 24)]
    settings, shape = plan(RECIPES["zhou-mean-shape"].settings, balls)
    assert settings.organ_mm == (40, 40, 40) and settings.column_step_mm == 0.625
    np.testing.assert_allclose(shape, 20 * cube_sphere(5).points, atol=1)


def test_a_symmetric_organ_may_be_mirrored_and_its_shape_is_its_own_mirror_image():
    settings, shape = plan(Settings(), [egg_case(seed) for seed in range(3)])
    assert settings.mirror and settings.presegmentation == "stretched" and settings.window is None
    np.testing.assert_allclose(shape[cube_sphere(5).mirror] * (-1, 1, 1), shape, atol=1e-9)


def test_a_bent_organ_is_not_mirrored_and_its_shape_still_faces_away_from_the_centre():
    bent = case_of(lambda x, y, z: ((np.hypot(x, y) - 20) ** 2 + z**2 < 64) & (x > -5))
    settings, shape = plan(Settings(), [bent])
    assert not settings.mirror and settings.presegmentation == "mask"
    assert cone_volumes(shape, triangulate(cube_sphere(5).quads)).min() > 0


@pytest.fixture(scope="module")
def people():
    image, mask = egg(0)
    return [Case(str(n), f"person {n // 2}", "", image, mask) for n in range(120)]


def test_a_person_is_on_one_side_and_stays_there_as_others_are_added(people):
    training, aside = set_aside(people)
    assert 4 <= len(aside) <= 30 and len(training) + len(aside) == 120
    assert not {case.person for case in training} & {case.person for case in aside}
    assert set_aside(people[:80])[1] == [case for case in aside if case in people[:80]]


def test_a_lone_person_is_trained_on_and_of_two_one_is_scored(people):
    assert [len(side) for side in set_aside(people[:2])] == [2, 0]
    assert [len(side) for side in set_aside(people[:4])] == [2, 2]


def test_the_data_sets_own_split_is_followed(people):
    cases = [replace(case, split="Val" if n == 5 else "train") for n, case in enumerate(people[:10])]
    assert set_aside(cases)[1] == cases[4:6]


def test_cross_validation_scores_each_case_once_in_a_fold_that_does_not_change(people):
    splits = cross_validation(people, 4)
    assert sorted(case.name for _, held in splits for case in held) == sorted(case.name for case in people)
    for (training, held), (_, held_of_fewer) in zip(splits, cross_validation(people[:80], 4), strict=True):
        assert not {case.person for case in training} & {case.person for case in held}
        assert held_of_fewer == [case for case in held if case in people[:80]]


def test_ct_is_windowed_about_the_organs_hounsfield_units():
    case = egg_case(0)
    units = np.where(case.mask.array, 50, -100)
    cases = [replace(case, image=Volume(units, case.image.affine))]
    assert plan(Settings(), cases)[0].window == pytest.approx((-100, 200))
    assert plan(Settings(), cases, "T2 MRI, mean removed")[0].window is None


def test_a_split_of_unknown_meaning_is_refused(people):
    with pytest.raises(SurfaceSegError, match="not 'dev'"):
        set_aside([replace(people[0], split="dev"), people[2]])
