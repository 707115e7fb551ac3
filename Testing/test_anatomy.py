import numpy as np
import pytest
from grids import random_affine

from surfaceseg import Volume
from surfaceseg.anatomy import label_places, odd_cases
from surfaceseg.structure import Structure
from surfaceseg.training.dataset import add_case, check_cases


def body(seed):
    """Label 1 on the patient's left, 2 on the right, and 3 anywhere."""
    rng, labels = np.random.default_rng(seed), np.zeros((30, 20, 12), np.uint8)
    shift, (i, j) = rng.integers(3), rng.integers(0, 18, 2)
    labels[3 + shift : 8 + shift, 6:12, 3:8], labels[21:26, 6 + shift : 12 + shift, 3:8] = 1, 2
    labels[i + 6 : i + 8, j : j + 2, 9:11] = 3
    affine = np.diag([5.0, 5, 5, 1])
    affine[:3, 3] = rng.uniform(-200, 200, 3)
    return Volume(labels, affine)


def test_places_are_centroids_on_any_grid():
    labels = np.zeros((160, 140, 120), np.uint8)
    labels[20:60, 40:80, 10:30], labels[100:130, 100:130, 60:90] = 4, 9
    labels[1, 1, 1] = 7
    volume = Volume(labels, random_affine(2))
    places = label_places(volume)
    assert list(places) == [0, 4, 7, 9]
    expected = [(79.5, 69.5, 59.5), (39.5, 59.5, 19.5), (1, 1, 1), (114.5, 114.5, 74.5)]
    assert volume.to_index(np.array(list(places.values()))) == pytest.approx(np.array(expected), abs=2)


@pytest.mark.parametrize(("labels", "apart"), [(None, True), ([1], False)])
def test_a_mirrored_and_a_swapped_case_are_named(tmp_path, labels, apart):
    for seed in range(9):
        label = body(seed)
        array = {2: label.array[::-1], 5: np.array([0, 2, 1, 3], np.uint8)[label.array]}.get(seed, label.array)
        add_case(tmp_path, f"c{seed}", Volume(array, label.affine), Volume(array, label.affine))
    reports = check_cases(tmp_path, labels, apart=apart)
    assert [report.name for report in reports if report.doubt] == ["c2", "c5"]
    assert "but in the other cases to the" in reports[2].doubt and not any(report.problems for report in reports)


def test_a_case_that_lacks_a_usual_label_is_named():
    places = {name: label_places(body(seed)) for seed, name in enumerate("abcd")}
    del places["b"][2], places["c"][3], places["d"][3]
    doubts = odd_cases(places, {value: Structure(name) for value, name in enumerate(["Spleen", "Liver", "Cyst"], 1)})
    assert list(doubts) == ["b"] and "has no 'Liver', unlike most" in doubts["b"]


def test_names_tell_the_sides_of_a_single_case():
    places = {"a": label_places(body(0))}
    assert odd_cases(places, {1: Structure("Eye_L"), 2: Structure("Eye_R")}) == {}
    doubts = odd_cases(places, {1: Structure("right eye"), 2: Structure("left eye")})
    assert "'left eye' lies to the right of 'right eye'" in doubts["a"]
