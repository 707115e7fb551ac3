import pytest

from surfaceseg import SurfaceSegError
from surfaceseg.files.tables import read_rows


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "t.csv").write_bytes(text.encode(encoding))
    rows = read_rows(tmp_path / "t.csv", ["case", "r_min"], ["note"], {"scan": "case"})
    return [(row["case"], row.number("r_min"), row["note"]) for row in rows]


@pytest.mark.parametrize(
    "text",
    [
        "case,r_min\n#1,-1.5\nb c,20\n",
        "\ufeffsep=;\r\nBoxes, by hand\r\n\r\nR min (mm);Other;SCAN\r\n\u22121,5;x;#1\r\n;;\r\n2,0E+01;;b c",
        '# typed\rcase\tR-Min\r"#1"\t -1.50\r# next\rcase\tR-Min\r b c \t+20.\t\r',
        'case, r_min\n#1, "-1,5"\nb c, 20\n',
    ],
)
def test_a_table_as_people_save_it(tmp_path, text):
    assert read(tmp_path, text) == [("#1", -1.5, ""), ("b c", 20, "")]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("case,r\na,1\n", "needs a header row with 'case' and 'r_min'"),
        ("case,r_min,R min\na,1,2\n", "column 'R min' twice"),
        ("title\ncase,r_min\na,1,5\n", "Line 3 .* more cells than the header"),
        ("case,r_min\na,nan\n", "Line 2 .* needs a number for 'r_min', not 'nan'"),
        ("case;r_min\na;1.234,5\n", "needs a number"),
        ("case,r_min\nMüller,1\n", "not UTF-8"),
    ],
)
def test_an_unclear_table_names_the_cause(tmp_path, text, cause):
    with pytest.raises(SurfaceSegError, match=cause):
        read(tmp_path, text, "cp1252")
