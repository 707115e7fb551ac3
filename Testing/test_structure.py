import pytest
from pydicom.sr._concepts_dict import concepts
from scipy.spatial.distance import pdist

from surfaceseg import structure
from surfaceseg.structure import (
    Structure,
    coded_anatomy,
    known_structure,
    structure_key,
    terminology_entry,
    with_distinct_colors,
)


@pytest.mark.parametrize("name", ["Left kidney", "kidney_left", " LEFT-Kidney "])
def test_a_side_becomes_slicers_modifier(name):
    kidney = known_structure(name)
    assert kidney.name == name
    assert terminology_entry(kidney).split("~")[2:4] == ["SCT^64033007^Kidney", "SCT^7771000^Left"]


def test_an_unpaired_organ():
    parts = terminology_entry(known_structure("prostate")).split("~")
    assert parts[1:4] == ["SCT^123037004^Anatomical Structure", "SCT^41216001^Prostate", "^^"]


@pytest.mark.parametrize("name", ["prostate tumour", "liver lesion", ""])
def test_other_names_get_no_code(name):
    assert known_structure(name) == Structure(name)
    assert terminology_entry(Structure(name)).split("~")[2] == "SCT^85756007^Tissue"


def test_separators_in_a_meaning_cannot_add_fields():
    entry = terminology_entry(Structure("x", code=("99X", "1", "a~b^c|d")))
    assert (entry.count("~"), entry.count("^"), entry.count("|")) == (6, 10, 0)


def test_every_code_is_dicoms():
    known = [(term.value, term.meaning) for term in structure._TERMS.values()]
    known = [term for term in known if not term[1].endswith(" kidney")]  # DICOM gives their sides as modifiers
    for value, meaning in known + [code[1:] for code in structure._MODIFIERS.values()]:
        assert value in concepts["SCT"][meaning.title().replace(" ", "")], meaning


@pytest.mark.parametrize(
    ("name", "meanings"),
    [
        ("Right-Thalamus-Proper", ["Thalamus", "Right"]),
        ("hippocampus_anterior_L", ["Hippocampus", "Left", "Anterior"]),
        ("Central gland", ["Prostate", "Central"]),
        ("Peripheral zone of the prostate", ["Peripheral zone of the prostate"]),
        ("left liver", ["Tissue"]),
    ],
)
def test_sides_and_parts_are_modifiers(name, meanings):
    _, kind, modifiers = coded_anatomy(known_structure(name))
    assert [code[2] for code in (kind, *modifiers)] == meanings


def test_names_of_different_structures_stay_apart():
    names = [
        "prostate",
        "central gland",
        "left putamen",
        "right putamen",
        "putamen",
        "CD8+",
        "CD8-",
        "1 of 2",
        "2 of 1",
    ]
    assert len(set(map(structure_key, names))) == len(names)
    assert structure_key("Putamen_L") == structure_key("left putamen")


def test_colours_are_distinct_and_follow_the_value():
    organs = {1: known_structure("left kidney"), 2: known_structure("right kidney")}
    colored = with_distinct_colors(organs | {value: Structure("x") for value in range(3, 256)})
    assert colored[1] == organs[1] and colored[2].code == organs[2].code
    assert pdist([each.color for each in colored.values()]).min() > 0.04
    assert with_distinct_colors({2: Structure("y")})[2].color == colored[2].color
