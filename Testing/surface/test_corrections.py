import numpy as np
import pytest
from crossings import crossing_triangles
from phantoms import bean
from scipy import ndimage

import surfaceseg as ss
from surfaceseg.geometry.labels import label_bounds
from surfaceseg.geometry.metrics import score, vertex_errors, worst_place
from surfaceseg.geometry.rasterize import rasterize
from surfaceseg.geometry.triangles import unit, vertex_area_vectors
from surfaceseg.phantom import make_phantom

IMAGE, LABEL = make_phantom(1)
BOX = label_bounds(LABEL)


@pytest.fixture(scope="module")
def model():
    return ss.load_model("prostate", "cpu")


@pytest.fixture(scope="module")
def result(model):
    return model.segment(IMAGE, BOX)


def distances(mesh, points):
    """From points to the mesh, by VTK."""
    import pyvista

    surface = pyvista.PolyData.from_regular_faces(mesh.points, mesh.triangles)
    return np.abs(pyvista.PolyData(np.reshape(points, (-1, 3))).compute_implicit_distance(surface)["implicit_distance"])


def off_the_surface(result, vertex, mm):
    return (
        result.mesh.points[vertex] + mm * unit(vertex_area_vectors(result.mesh.points, result.mesh.triangles))[vertex]
    )


def dice(result):
    return score(rasterize(result.mesh, LABEL), LABEL).dice


@pytest.mark.parametrize("mm", [-12, -3, 0, 4, 25])  # the columns reach about 10 mm
def test_the_surface_passes_through_a_pin_and_the_far_side_stays(result, mm):
    before, pin = result.mesh.points.copy(), off_the_surface(result, 3000, mm)
    pinned = result.pin(pin)
    assert pinned.pins_met.tolist() == [True] and distances(pinned.mesh, pin) < 0.5
    assert not crossing_triangles(pinned.mesh).any()
    far = np.linalg.norm(before - before[3000], axis=1) > 38
    assert far.any() and distances(pinned.mesh, before[far]).max() < (0.1 if abs(mm) < 10 else 1)
    np.testing.assert_array_equal(result.mesh.points, before)


def test_pins_at_the_worst_places_are_all_kept_and_improve_the_result(result):
    pinned = result
    for _ in range(5):
        pinned = pinned.pin(worst_place(pinned.mesh, LABEL))
    assert pinned.pins.shape == (5, 3) and distances(pinned.mesh, pinned.pins).max() < 0.5
    assert dice(pinned) > dice(result)
    np.testing.assert_array_equal(result.with_pins(pinned.pins).mesh.points, pinned.mesh.points)
    np.testing.assert_array_equal(pinned.with_pins([]).mesh.points, result.mesh.points)


def test_of_two_pins_on_one_column_the_newer_is_met(result):
    elsewhere, older, newer = (off_the_surface(result, *where) for where in ((20, 2), (3000, -4), (3000, 4)))
    pinned = result.with_pins([elsewhere, older, newer])
    assert pinned.pins_met.tolist() == [True, False, True]
    assert (distances(pinned.mesh, pinned.pins) < 0.5).tolist() == [True, False, True]


def test_the_same_pin_twice_is_met_twice(result):
    assert result.with_pins([off_the_surface(result, 77, 3)] * 2).pins_met.all()


@pytest.mark.parametrize("seed", range(6))
def test_wild_pins_leave_a_valid_mesh_and_a_true_report(result, seed):
    pins = BOX.center + np.random.default_rng(seed).normal(0, 8 * (1 + seed), (5, 3))
    pinned = result.with_pins(pins)
    assert pinned.volume_ml > 0 and not crossing_triangles(pinned.mesh).any()
    np.testing.assert_array_equal(pinned.pins_met, distances(pinned.mesh, pins) <= 0.5)
    assert pinned.pins_met[-1]


@pytest.mark.parametrize(("pin", "cause"), [((0, np.nan, 0), "finite"), ((1, 2), "3 numbers"), ((1e7, 0, 0), "metre")])
def test_a_bad_pin_is_named(result, pin, cause):
    with pytest.raises(ss.SurfaceSegError, match=cause):
        result.pin(pin)


def test_uncertainty_covers_the_error_and_vanishes_at_a_pin(result):
    assert result.uncertainty_mm.shape == (6146,) and 0.3 < np.median(result.uncertainty_mm) < 3
    assert (vertex_errors(result.mesh.points, LABEL) < 2 * result.uncertainty_mm).mean() > 0.9
    pin = result.mesh.points[result.uncertainty_mm.argmax()]
    pinned = result.pin(pin)
    assert pinned.uncertainty_mm[np.linalg.norm(pinned.mesh.points - pin, axis=1).argmin()] < 0.5


def rough_mask():
    return ss.Volume(np.roll(ndimage.binary_dilation(LABEL.array, np.ones((7, 7, 1))), 5, axis=0), LABEL.affine)


def test_a_rough_mask_is_refined(model):
    assert score(rough_mask(), LABEL).dice < 0.87
    assert dice(model.segment(IMAGE, ss.quad_mesh(rough_mask()))) > 0.92


def test_a_refitted_mask_keeps_its_shape_and_takes_pins(model):
    refitted = model.refit(IMAGE, ss.quad_mesh(rough_mask()))
    assert score(rasterize(refitted.mesh, LABEL), rough_mask()).dice > 0.98
    assert refitted.pin(off_the_surface(refitted, 5, -3)).pins_met.all()


def test_a_mesh_that_cuts_itself_is_refused(model, result):
    crumpled = ss.QuadMesh(np.random.default_rng(0).permutation(result.mesh.points), result.mesh.quads)
    with pytest.raises(ss.SurfaceSegError, match="valid mesh"):
        model.segment(IMAGE, crumpled)


def test_vertices_follow_the_shape_and_not_the_prompt(model, result):
    other = model.segment(IMAGE, ss.Box(BOX.center + np.array([3, -3, 0]), BOX.size + np.array([4, 0, -3])))
    manual = ss.quad_mesh(rasterize(result.mesh, LABEL), numbering=result.mesh.numbering)
    assert np.linalg.norm(other.mesh.points - result.mesh.points, axis=1).mean() < 1
    assert np.linalg.norm(manual.points - result.mesh.points, axis=1).mean() < 1


def test_only_a_doubtful_result_has_warnings(model, result):
    assert result.warnings == () and model.segment(IMAGE, ss.Point(BOX.center)).warnings == ()
    image, label = bean(0)
    assert any("trained on" in text for text in model.segment(image, label_bounds(label)).warnings)
    assert any("prompt" in text for text in model.segment(IMAGE, ss.Point(BOX.center + np.array([26, 0, 0]))).warnings)


def test_an_organ_that_the_image_cuts_is_marked(model, result):
    half = IMAGE.crop(ss.Box(BOX.center + np.array([0, 0, 42]), (300, 300, 100)))
    assert model.segment(half, label_bounds(LABEL.crop(half.bounds))).cut and not result.cut
