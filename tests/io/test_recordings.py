"""Files with a line for each series."""

import numpy as np
import pytest

import tramjax as tj
from tramjax.io.reading.recordings import from_lines

GAP = np.nan
LINES = "a,1.5,0,3\nb,2,4,1\na,2.5,1,3\nb,1,5,0\n"
TS = "@problemName p\n@classLabel true up down\n@data\n"


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "series.txt").write_text(text)
        found = from_lines(tmp_path / "series.txt", None)
        values = np.column_stack([cells.numbers for cells in found.inputs])
        return found.sheet.column("label").texts.tolist(), np.split(values, found.lengths.cumsum())[
            :-1
        ]

    return read


@pytest.mark.parametrize("separator", [",", "\t", " "])
@pytest.mark.parametrize(
    "top",
    [
        "",
        "Class,7,2,9\n",
        "# label,1,2,3\n",
        "ms,0.1,0.2,0.3\n",
        "variety,950,921,904\n",
        "0,1,2,3\n",
        "% 4 series, of 3 steps\n# version,2\n",
        "#a,9,9,9\n# b,9,9,9\n",
    ],
)
def test_headers_and_comments_are_no_series(read, top, separator):
    labels, series = read((top + LINES + "# the end\n").replace(",", separator))
    assert labels == list("abab") and series[0].ravel().tolist() == [1.5, 0, 3]


@pytest.mark.parametrize("label", ["#1", "%", "#", "c"])
def test_no_series_is_taken_for_a_comment_or_a_header(read, label):
    assert read(f"{label},3,1,2\n" + LINES)[0] == [label, *"abab"]
    assert read(LINES.replace("a", label))[0] == [label, "b"] * 2
    assert read("a,1,2,3\n" + LINES)[0] == list("aabab")


@pytest.mark.parametrize(
    ("line", "steps"),
    [
        ("(2,7),(0,5),(1,6)", [[5], [6], [7]]),
        ("(0,1),(1,2),(2,3):(2,30),(0,10)", [[1, 10], [2, GAP], [3, 30]]),
        ("(10,1),(20,2),(40,?),(50,5)", [[1], [2], [GAP], [GAP], [5]]),
        ("(0.3,2),(0,1),(9.1,3)", [[1], [2], [3]]),
        ("(2024-03-01 00:00,2),(2024-02-29 23:59,1):(2024-03-01T00:00:00,9)", [[1, GAP], [2, 9]]),
        ("(5,1):", [[1, GAP]]),
        (
            ",".join(f"(2024-03-01T00:00:00.{ms:03},{ms})" for ms in [*range(300), 500]),
            [[ms] for ms in range(300)] + [[GAP]] * 200 + [[500]],
        ),
    ],
)
def test_values_are_placed_by_their_stamps(read, line, steps):
    np.testing.assert_array_equal(read(f"{TS}{line}:up\n")[1][0], steps)


def test_a_file_may_say_that_it_has_no_targets(read):
    labels, series = read("@targetLabel false\n@data\n1,2:3,4\n")
    assert labels == [""] and series[0].tolist() == [[1, 3], [2, 4]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("@seriesLength 3\n" + TS + "1,2,3:up\n1,2:down", "line 6 has a channel of 2 values"),
        ("@dimensions 2\n" + TS + "1,2,3:up", "line 5 has 1 channels"),
        (TS + "(1,2),(1,3):up", "line 4, column 'stamp': '1' comes twice"),
        (TS + "(1,2),(soon,3):up", "line 4, column 'stamp': 'soon' is not"),
        (TS + "(23:59,2),(00:01,3):up", "line 4, column 'stamp': '23:59' is a time with no date"),
        (TS + "(1,2),(1,250,3):up", "line 4 must give every value"),
        (TS + "(1,2),3:up", "line 4 must give every value"),
        (LINES + 'a,"1,200",3,4', "line 5: '1,200' has a comma"),
        (LINES + "Total,7,10,7", "line 5 looks like a row of totals"),
        ("# a note\n", "empty"),
    ],
)
def test_a_doubtful_line_is_named(read, text, cause):
    with pytest.raises(tj.InputError, match=cause):
        read(text)


def test_a_declared_class_is_no_gap(tmp_path):
    (tmp_path / "s.ts").write_text("@classLabel true NA EU\n@data\n1,2:NA\n2,1:EU\n1,1:?\n")
    table = tj.io.read_series(tmp_path / "s.ts", validation=0)
    assert set(table.encoding.targets[0].levels) == {"NA", "EU"} and table.task.count == 2
