import gzip

import numpy as np
import pytest

import tramjax as tj

HEAD = '<svg xmlns="http://www.w3.org/2000/svg" xmlns:xlink="http://www.w3.org/1999/xlink" '
LINE = '<path d="M1 2L7 9"/>'


@pytest.fixture
def read(tmp_path):
    def read(body, root='width="100" height="100"', name="a.svg", **options):
        (tmp_path / name).write_text(f"{HEAD}{root}>{body}</svg>" if name == "a.svg" else body)
        return tj.io.read_drawing(tmp_path / name, **options)

    return read


def box(drawing):
    points = np.vstack(drawing.strokes)
    return [*points.min(axis=0), *points.max(axis=0)]


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (
            '<g transform="translate(5)"><g transform="scale(2 -1)">' + LINE + "</g></g>",
            (7, -9, 19, -2),
        ),
        ('<circle cx="1in" cy="50%" r="6pt"/>', (88, 42, 104, 58)),
        ('<ellipse rx="4" ry="3" transform="skewX(45)"/>', (-5, -3, 5, 3)),
        ('<rect x="1" y="2" width="8" height="6" rx="2"/>', (1, 2, 9, 8)),
        ('<polygon points="0,0 4,1 2-3"/>', (0, -3, 4, 1)),
        ('<path d="M2 0a3 3 0 016 0"/>', (2, -3, 8, 0)),
        ('<path d="M1 1A0 4 0 0 0 5 6A2 2 0 1 1 5 6"/>', (1, 1, 5, 6)),
        ('<path d="M0 0Q2 8 4 0"/>', (0, 0, 4, 4)),
        ('<path d="M0 0C0 4 2 4 2 0T4 0"/>', (0, 0, 4, 3)),
        ('<path d="M0 0Q1 4 2 0S4 0 4 0"/>', (0, 0, 4, 2)),
        ('<path d="M0 0Q1 4 2 0t2 0 2 0"/>', (0, -2, 6, 2)),
        ('<path d="M0 0C0 4 2 4 2 0s2-4 2 0"/>', (0, -3, 4, 3)),
        ('<path d="M0 0L10. 20.L1.e1-3..5 0" transform="translateX(1.)"/>', (1, -3, 11, 20)),
        ('<line x2="3." y2="2" stroke="rgba(0.5,10.5,0,1)"/><circle r="9"/>', (0, 0, 3, 2)),
        (
            '<g style="font-size:10px"><g font-size="2em"><circle r="1em"/></g></g>',
            (-20, -20, 20, 20),
        ),
        ('<circle r=".5EM" style="font: 700 9pt/2 serif"/>', (-6, -6, 6, 6)),
        (
            '<line x2="4" y2="2" style="transform:scale(3);transform-origin:2px 1px"/>',
            (-4, -2, 8, 4),
        ),
        (
            '<svg x="10" y="20" width="20" height="20" viewBox="0 0 10 10">' + LINE + "</svg>",
            (12, 24, 24, 38),
        ),
        (
            '<symbol id="s" viewBox="1 2 10 10">'
            + LINE
            + '</symbol><use xlink:href="#s" y="3" width="20" height="20"/>',
            (0, 3, 12, 17),
        ),
        (
            '<switch><rect requiredExtensions="x" width="9" height="50"/>'
            + LINE
            + '<circle r="70"/></switch>',
            (1, 2, 7, 9),
        ),
        (
            '<mask><circle r="9"/></mask><path/><circle r="8" opacity="0"/><g display="none"><circle r="9"/></g>'
            + LINE,
            (1, 2, 7, 9),
        ),
        (
            '<g visibility="hidden"><circle r="9"/><g visibility="visible">' + LINE + "</g></g>",
            (1, 2, 7, 9),
        ),
        (
            '<style>.a{stroke:red} circle.b,#c{display:none}</style><circle class="a b" r="9"/><rect width="90" height="90"/><g class="a">'
            + LINE
            + "</g>",
            (1, 2, 7, 9),
        ),
    ],
)
def test_boxes(read, body, expected):
    np.testing.assert_allclose(box(read(body)), expected, atol=0.01)


@pytest.mark.parametrize(
    "style",
    [
        "display:NONE",
        "VISIBILITY: Hidden !IMPORTANT",
        "stroke:rgb(0 0 0 / 0)",
        "stroke:hsl(120deg 50% 50%/0%)",
        "stroke:RGBA(1.5, 0, 0, 0.0)",
        "stroke:#F000",
        "opacity:-1",
    ],
)
def test_what_a_browser_hides_is_not_read(read, style):
    body = f'<g stroke="rgb(9 0 0)" fill="none"><circle r="50" style="{style}"/>{LINE}</g>'
    assert box(read(body)) == [1, 2, 7, 9]


def test_thousands_of_small_shapes_leave_a_large_one_its_detail(read):
    places = [(3 * (n % 52), 3 * (n // 52)) for n in range(2600)]
    lines = "".join(f'<line x1="{x}" y1="{y}" x2="{x + 1}" y2="{y + 1}"/>' for x, y in places)
    drawing = read(f'<g stroke="red">{lines}<circle cx="80" cy="80" r="60"/></g>')
    assert len(drawing.strokes) == 2601 and len(drawing.points) > 400
    np.testing.assert_allclose([line[0] for line in drawing.strokes[:-1]], places)
    assert drawing.left_out == pytest.approx(1 / (1 + 120 * np.pi / (2600 * 2**0.5)), rel=1e-3)


DOODLES = (
    '{"word": "t", "drawing": [[[0, 8], [1, 1]], [[4, 4, 4], [1, 5, 20]]]}\r\n'
    "\n"
    '{"drawing": [[[1.5, 2], [3, 4], [0, 17]], [[9], [9], [30]]]}\n'
    '{"drawing": [[[1, 2], [3]]]}\n'
    '{"drawing": [[[1, null], [3, 4]]]}\n'
    '{"drawing": [[[1, 2], [3'
)


def test_quick_draw_is_read_by_line(read):
    first = read(DOODLES, name="a.ndjson")
    assert [s.tolist() for s in first.strokes] == [[[0, 1], [8, 1]], [[4, 1], [4, 5], [4, 20]]]
    raw = read(DOODLES, name="a.NDJSON", line=3)
    assert [s.tolist() for s in raw.strokes] == [[[1.5, 3], [2, 4]], [[9, 9]]]
    causes = {0: "at least 1", 2: "empty", 4: "as many x", 5: "finite", 6: "JSON", 7: "6 lines"}
    for line, cause in causes.items():
        with pytest.raises(tj.InputError, match=cause):
            read(DOODLES, name="a.ndjson", line=line)
    with pytest.raises(tj.InputError, match="holds one drawing"):
        read(LINE, line=1)


@pytest.mark.parametrize(
    ("root", "expected"),
    [
        ('viewBox="1 1 10 10"', (0, 1, 6, 8)),
        ('height="20" viewBox="0 0 10 10"', (2, 4, 14, 18)),
        ('width="40" height="20" viewBox="0 0 10 10"', (12, 4, 24, 18)),
        ('width="40" height="20" viewBox="0 0 10 10" preserveAspectRatio="none"', (4, 4, 28, 18)),
    ],
)
def test_pages(read, root, expected):
    np.testing.assert_allclose(box(read(LINE, root)), expected, atol=1e-6)


def test_pieces_are_joined_and_a_frame_is_passed_over(read):
    body = (
        '<g stroke="red"><rect width="99" height="99"/><path d="M5 5l9 1M30 9L20 8M14 6l6 2"/></g>'
    )
    drawing = read(body)
    assert (len(drawing.strokes), drawing.taken) == (2, 1)
    assert (np.diff(drawing.points[:, 0]) > 0).all() and drawing.points[-1].tolist() == [30, 9]
    assert read(body, stroke=0).points.max() == 99


def test_curves_are_sampled_evenly(read):
    steps = np.hypot(*np.diff(read('<path d="M0 0C0 0 0 0 50 20"/>').points, axis=0).T)
    assert steps[5:].max() < 1.6 * steps[5:].min()


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ('<path d="M1 2L7 9L30"/>', "cut short"),
        ('<line x1="1" y1=".125em" x2="7" y2="9" font-size="large"/>', "1em is taken as 16"),
        ('<use href="other.svg#a"/>' + LINE, "not in this file"),
        (
            '<clipPath id="c"><rect width="3" height="3"/></clipPath><g clip-path="url(#c)">'
            + LINE
            + "</g>",
            "clip-path",
        ),
        ("<style>g > path{display:none}</style>" + LINE, "selector"),
    ],
)
def test_warnings(read, body, cause):
    with pytest.warns(tj.InputWarning, match=cause):
        assert box(read(body)) == [1, 2, 7, 9]


DOUBLING = "".join(
    f'<g id="g{n}"><use href="#g{n + 1}"/><use href="#g{n + 1}"/></g>' for n in range(30)
)


@pytest.mark.parametrize(
    ("body", "name", "cause"),
    [
        ("hello", "b.svg", "not SVG"),
        ("<html/>", "b.svg", "not SVG"),
        ('<!DOCTYPE s [<!ENTITY e SYSTEM "b.txt">]><svg>&e;</svg>', "b.svg", "entity"),
        ("", "a.svg", "no visible stroke"),
        ("<text>hi</text>", "a.svg", "only text"),
        ('<image href="a.png"/>', "a.svg", "only an image"),
        ('<path d="M3 3"/>', "a.svg", "single point"),
        ('<path d="M0 0L1e999 1"/>', "a.svg", "infinite"),
        ('<g id="g"><use href="#g"/></g>', "a.svg", "uses itself"),
        pytest.param("<g>" * 200 + "</g>" * 200, "a.svg", "nested", id="deep"),
        pytest.param(DOUBLING + '<g id="g30"/>', "a.svg", "100,000 elements", id="doubling"),
        ('<g transform="matrix3d(1)">' + LINE + "</g>", "a.svg", "transform"),
        ("x,y\n1,2\n", "a.csv", "single point"),
        ("x,y\n1,2\nNaN,3\n", "a.csv", "line 3"),
        ("a,b\np,q\nr,s\n", "a.csv", "no column of measured numbers"),
        ("junk", "a.npy", "not a NumPy array"),
    ],
)
def test_refusals(read, body, name, cause):
    with pytest.raises(tj.InputError, match=cause):
        read(body, name=name)


@pytest.mark.parametrize(
    "text",
    [
        "x,y\n1.5,2\n3,4\n",
        "1.5,2\n3,4\n",
        "# x,y\n1.5,2\n3,4\n",
        "Pen\n\nt;Y;X\n0;2;1,5\n1;4;3\n",
        "stroke\tx\ty\n7\t0\t0\n2\t1.5\t2\n2\t3\t4\n",
    ],
)
def test_tables_of_points(read, text):
    assert read(text, name="a.csv").points.tolist() == [[1.5, 2], [3, 4]]


def test_numpy_and_compressed_files(tmp_path):
    np.save(tmp_path / "a.npy", np.array([[1, 2], [7, 9]]))
    (tmp_path / "a.svgz").write_bytes(gzip.compress(f"{HEAD}>{LINE}</svg>".encode()))
    assert [box(tj.io.read_drawing(tmp_path / n)) for n in ("a.npy", "a.svgz")] == [
        [1, 2, 7, 9]
    ] * 2


STAR = '<path d="M50 10L70 80L15 35L85 35L30 80Z" fill="gold"/>'


def test_a_rounded_background_is_not_the_drawing(read):
    assert read('<rect width="100" height="100" rx="10"/>' + STAR).taken == 1


@pytest.mark.parametrize(
    ("inside", "named"), [(STAR, "--filled"), ("<text>hi</text>", "text"), ("<image/>", "image")]
)
def test_a_lone_frame_is_taken_aloud(read, inside, named):
    with pytest.warns(tj.InputWarning, match=f"looks like a frame.*{named}"):
        read('<rect width="100" height="100" stroke="black"/>' + inside)


def test_points_as_numpy_writes_them(tmp_path):
    points = np.array([[0, 1.5], [20, -3], [100, 250]])
    np.savetxt(tmp_path / "pen.txt", points)
    np.testing.assert_array_equal(tj.io.read_drawing(tmp_path / "pen.txt").points, points)


@pytest.mark.parametrize("header", ["x y t", "t x y", "x y"])
def test_numpys_header_mark_is_no_column(tmp_path, header):
    columns = {"x": [0, 20, 100], "y": [1.5, -3, 250], "t": [7, 8, 9]}
    np.savetxt(
        tmp_path / "pen.txt", np.transpose([columns[n] for n in header.split()]), header=header
    )
    points = tj.io.read_drawing(tmp_path / "pen.txt").points
    np.testing.assert_array_equal(points.T, [columns["x"], columns["y"]])


@pytest.mark.parametrize("text", ["% x y t\n0 1 7\n2 3 8\n", "x y t\n0 1 7\n3 8\n4 5 9\n"])
def test_a_short_row_between_spaces_is_refused(read, text):
    with pytest.raises(tj.InputError, match="cells, but the header has"):
        read(text, name="pen.txt")


def test_a_bitmap_is_named(read):
    with pytest.raises(tj.InputError, match="bitmap"):
        read("x", name="a.PNG")


@pytest.mark.parametrize(("name", "up", "down"), [("pen_down", 0, 1), ("Pen", "Up", "Down")])
def test_a_column_for_the_pen_parts_the_strokes(read, name, up, down):
    rows = f"0,0,{down}\n1,2,{down}\n3,3,{up}\n5,0,{down}\n5,9,{down}\n"
    strokes = read(f"x,y,{name}\n{rows}", name="a.csv").strokes
    assert [stroke.tolist() for stroke in strokes] == [[[0, 0], [1, 2]], [[5, 0], [5, 9]]]
    assert len(read(f"x,y,opening\n{rows}", name="a.csv").points) == 5
    with pytest.raises(tj.InputError, match="before or after a row"):
        read(f"x,y,lift\n{rows}", name="a.csv")
    with pytest.raises(tj.InputError, match=r"line 7.*whether the pen is down"):
        read(f"x,y,{name}\n{rows}6,6,red\n", name="a.csv")
