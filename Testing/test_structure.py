import pytest

from surfaceseg.structure import Structure, known_structure, terminology_entry


@pytest.mark.parametrize("name", ["Left kidney", "kidney_left", " LEFT-Kidney "])
def test_a_side_becomes_slicers_modifier(name):
    structure = known_structure(name)
    assert structure.name == name
    assert terminology_entry(structure).split("~")[2:4] == ["SCT^64033007^Kidney", "SCT^7771000^Left"]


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
