import json
import re

import numpy as np
import pytest

from surfaceseg import Box, Point, SurfaceSegError
from surfaceseg.batch.cases import Case, with_prompts


@pytest.fixture
def read(tmp_path):
    def cases(text, names=("Müller 1",)):
        (tmp_path / "prompts.csv").write_text(text, "utf-8-sig")
        return with_prompts([Case(name, tmp_path / name) for name in names], tmp_path / "prompts.csv")

    return cases


@pytest.mark.parametrize(
    "text",
    [
        "case,r,a,s\nMüller 1,1.5,-2,30\n",
        "Prompts, May\n\nCase ID;S (mm);A (mm);R (mm);Reader\n;;;;\nMÜLLER  1.nii.gz;30;-2;1,5;me\n",
        "file\tr\ta\ts\tr2\ta2\ts2\nC:\\scans\\Müller 1.nrrd\t1.5\t-2\t3e1\t\t\t\n",
        "case,r,a,s\nMüller 1,1.5,-2,30\nMüller 1,1.5,-2,30\n",
        "case,markups\nMüller 1,clicks\\a.mrk.json\n",
    ],
)
def test_a_point_as_people_save_it(read, tmp_path, text):
    (tmp_path / "clicks").mkdir()
    markup = {"type": "Fiducial", "controlPoints": [{"position": [-1.5, 2, 30]}]}
    (tmp_path / "clicks" / "a.mrk.json").write_text(json.dumps({"markups": [markup]}))
    (case,) = read(text)
    assert not case.problem and isinstance(case.prompt, Point)
    np.testing.assert_allclose(case.prompt.center, (1.5, -2, 30))


@pytest.mark.parametrize(
    "header", ["r,a,s,r2,a2,s2", "R0,A0,S0,R1,A1,S1", "r1,a1,s1,r2,a2,s2", "R min,A min,S min,R max,A max,S max"]
)
def test_a_box_with_its_series_and_channel(read, header):
    (case,) = read(f"case,{header},series,channel\nMüller 1,0,0,0,2,4,6,T2 axial,1\n")
    assert isinstance(case.prompt, Box) and (case.series, case.channel) == ("T2 axial", 1)
    np.testing.assert_allclose([case.prompt.center, case.prompt.size], [(1, 2, 3), (2, 4, 6)])


def test_names_that_a_spreadsheet_has_changed(read):
    cases = read("case,r,a,s\n7,1,1,1\n'-a,2,2,2\n12,3,3,3\n", ["007", "-a", "012", "0012"])
    assert [case.prompt and case.prompt.center[0] for case in cases[:4]] == [1, 2, None, None]
    assert (cases[4].name, cases[4].problem) == ("12", "The folder has no scan of this name.")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("case,r,a,s\nx,1,2\n", "Line 2 .* needs a number for 's'"),
        ("case,r,a,s\nx,1,5,2,5,3,5\n", "decimal commas"),
        ("case,r,a,s\nx,1,2,3\nx,1,2,4\n", "two different prompts"),
        ("case,r1,a1,s1,r2,a2,s2\nx,1,2,3,,,\n", "must hold one prompt"),
        ("case,r,a,s,markups\nx,1,2,3,a.mrk.json\n", "must hold one prompt"),
        ("case,r,a,s,r2,a2,s2\nx,1,2,3,1,5,6\n", "box is empty"),
        ("case,markups\nx,gone.mrk.json\n", "gone.mrk.json"),
        ("case,channel\nx,0.5\n", "whole number"),
    ],
)
def test_a_bad_row_fails_its_own_case(read, text, cause):
    bad, other = read(text, ["x", "y"])
    assert re.search(cause, bad.problem) and not other.problem


def test_a_row_without_a_name_is_located(read):
    assert read("case,r,a,s\n,1,2,3\n")[-1].name == "(line 2, without a name)"


def test_coordinates_of_an_unknown_frame_are_refused(read):
    with pytest.raises(SurfaceSegError, match=r"needs a header row with 'case' and .*'r', 'a', 's'"):
        read("case,x,y,z\nx,1,2,3\n")
