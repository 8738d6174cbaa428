import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.io import wavfile

import tramjax as tj
from tests.helpers import key
from tramjax.io.coding.encoding import Reading
from tramjax.io.reading import formats
from tramjax.io.reading.folders import columns_of

TAKES = {
    label: np.random.default_rng(n).integers(-100, 100, (3, 40, 2)) * 256
    for n, label in enumerate(["none", "wave"])
}
SAMPLES = np.concatenate(list(TAKES.values())).reshape(-1, 2)


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def lines(x):
    return "".join(f"{a},{b}\n" for a, b in x)


def stamped(text):
    """Two lines come at once, every 20 ms."""
    each = enumerate(text.splitlines())
    return "".join(f"09:30:{n // 2 / 50:06.3f} -> {line}\r\n" for n, line in each)


def impulse(x):
    payload = {"interval_ms": 10, "sensors": [{"name": "a"}, {"name": "b"}], "values": x.tolist()}
    return json.dumps({"protected": {}, "payload": payload})


FILE_A_TAKE = {
    "16.wav": lambda path, x: wavfile.write(path, 100, np.int16(x)),
    "8.WAV": lambda path, x: wavfile.write(path, 100, np.uint8(x // 256 + 128)),
    "32.wav": lambda path, x: wavfile.write(path, 100, np.int32(x * 65536)),
    "float.wav": lambda path, x: wavfile.write(path, 100, np.float32(x / 32768)),
    "json": lambda path, x: path.write_text(impulse(x)),
    "csv": lambda path, x: path.write_text(
        "time (ms);a;b\n" + "".join(f"{10 * n};{a};{b}\n" for n, (a, b) in enumerate(x))
    ),
}


def folder_of(form):
    for label, takes in TAKES.items():
        Path("data", label).mkdir(parents=True)
        for number, x in enumerate(takes):
            FILE_A_TAKE[form](Path("data", label, f"{number}.{form}"), x)
    for clutter in ("README.txt", "wave/.DS_Store", "wave/._0.16.wav"):
        Path("data", clutter).write_text("no data")


def assert_holds_the_takes(data, rate):
    numbers = np.column_stack(
        [
            c.mean + c.scale * x
            for c, x in zip(data.encoding.inputs, data.coded.values.T, strict=True)
        ]
    )
    np.testing.assert_allclose(numbers, SAMPLES, atol=0.5)
    assert data.recordings.lengths.tolist() == [40] * 6
    assert data.encoding.targets[0].levels == ("none", "wave")
    assert data.targets.ravel().tolist() == np.repeat([-1, 1], len(data.targets) // 2).tolist()
    assert data.encoding.sample_rate == (rate and pytest.approx(rate, rel=0.03))


@pytest.mark.parametrize("read", [tj.io.read_series, tj.io.read_sequences])
@pytest.mark.parametrize("form", FILE_A_TAKE)
def test_every_form_of_folder_gives_the_same_recordings(form, read):
    folder_of(form)
    assert_holds_the_takes(read("data", names="{label}/*"), 100)


@pytest.mark.parametrize("read", [tj.io.read_series, tj.io.read_sequences])
@pytest.mark.parametrize("has_stamps", [False, True])
def test_empty_lines_part_the_takes_of_a_file_in_training_and_later(has_stamps, read):
    for label, takes in TAKES.items():
        text = "a,b\n" + "".join(lines(x) + "\n" for x in takes)
        Path(f"{label}.csv").write_text(stamped(text) if has_stamps else text)
    data = read(["none.csv", "wave.csv"], names="{label}")
    assert_holds_the_takes(data, 100 if has_stamps else None)
    cases = data.encoding.read(data.encoding.encoded("wave.csv"), Reading())
    assert cases.lengths.tolist() == [40] * 3 and set(cases.sheet.column("label").texts) == {"wave"}


def test_stray_empty_lines_in_a_labelled_log_part_nothing():
    rows = [f"{np.sin(n):.3f},{n // 25 % 2}\n" + "\n" * (n % 40 == 39) for n in range(160)]
    Path("log.csv").write_text("x,on\n" + "".join(rows))
    assert tj.io.read_sequences("log.csv", "on").count == 1


@pytest.mark.parametrize(
    ("path", "pattern", "wanted"),
    [
        ("a/idle.3k2.s1.json", "{label}.*", {"label": "idle"}),
        ("a/ann/up_left_3.CSV", "{who}/{label}_*.csv", {"who": "ann", "label": "up"}),
        ("a/x+y (1).csv.gz", "{label} (*)", {"label": "x+y"}),
        ("a/b/c.wav", "{label}_*", None),
    ],
)
def test_a_pattern_reads_the_end_of_a_path(path, pattern, wanted):
    assert columns_of(path, pattern) == wanted


def test_a_field_of_the_path_is_a_group_and_never_an_input():
    for n in range(12):
        wavfile.write(f"{n % 2}_p{n // 4}_{n}.wav", 100, np.int16(np.roll(SAMPLES[:, 0], n)))
    named = tj.io.read_series(".", names="{digit}_{person}_*")
    assert (named.roles.targets, named.roles.group, len(named.roles.inputs)) == (
        ("digit",),
        "person",
        1,
    )
    assert tj.io.read_series(".", names="{digit}_{voice}_*").roles.suspects == (("voice", "group"),)


def test_new_files_are_named_in_the_answers_and_scored_only_if_their_paths_hold_labels():
    folder_of("16.wav")
    data = tj.io.read_sequences("data", names="{label}/*")
    net = tj.nets.LeakyNet.random(key(), inputs=2, hidden=2, outputs=1, head=data.encoding.head)
    model = tj.io.Model(net=net, encoding=data.encoding)
    whole = model.predict("data/wave")
    assert whole.file.unique().tolist() == [str(Path(f"data/wave/{n}.16.wav")) for n in range(3)]
    pd.testing.assert_frame_equal(
        pd.concat([a.frame() for a in model.stream("data/wave")], ignore_index=True), whole
    )
    assert model.score("data")["label"]["count"] == 240
    Path("data/wave").rename("new")
    assert model.score("new") == {}
    wavfile.write("fast.wav", 200, np.int16(SAMPLES))
    with pytest.raises(
        tj.InputError, match="200 samples a second, and what was trained on has 100"
    ):
        model.predict("fast.wav")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("cut.wav", lambda whole: whole[:-50], "cut.wav can't be read"),
        ("text.wav", lambda _: b"a,b\n1,2\n", "text.wav can't be read"),
        (
            "fast.wav",
            lambda whole: whole[:24] + np.int32([200, 800]).tobytes() + whole[32:],
            "one rate",
        ),
        ("long.wav", lambda whole: whole + bytes(2**20), "larger than the limit of 1 MB"),
    ],
)
def test_a_bad_recording_is_refused_by_name(name, content, cause, monkeypatch):
    monkeypatch.setattr(formats, "MAX_WAV_BYTES", 2**20)
    folder_of("16.wav")
    Path("data/wave", name).write_bytes(content(Path("data/wave/0.16.wav").read_bytes()))
    with pytest.raises(tj.InputError, match=cause):
        tj.io.read_series("data", names="{label}/*")


@pytest.mark.parametrize(
    ("source", "names", "cause"),
    [
        ("data", None, "say where the labels"),
        ("data", "{label}_*", "doesn't match --names"),
        ("data", "{label/*", "in braces"),
        (["data", "data/wave"], "{label}/*", "named twice"),
        ("other.json", "{label}.*", "not Edge Impulse's JSON"),
        ("long.json", "{label}.*", "larger than the limit"),
    ],
)
def test_bad_requests_name_their_cause(source, names, cause, monkeypatch):
    monkeypatch.setattr(formats, "MAX_JSON_BYTES", 2**20)
    folder_of("json")
    Path("other.json").write_text("[1, 2]")
    Path("long.json").write_text(" " * 2**21)
    with pytest.raises(tj.InputError, match=cause):
        tj.io.read_sequences(source, names=names)


def test_one_file_of_labelled_takes_holds_series_unless_they_only_part_the_classes():
    takes = [lines(x).replace("\n", f",{label}\n") for label, own in TAKES.items() for x in own]
    Path("takes.csv").write_text("a,b,label\n" + "\n".join(takes))
    Path("wide.csv").write_text("a,b,label\n" + "".join(takes[:3]) + "\n" + "".join(takes[3:]))
    assert tj.io.read_series("takes.csv", "label").coded.lengths.tolist() == [40] * 6
    assert tj.io.read_series("takes.csv", "label", id="none").coded.lengths.tolist() == [2] * 240
    assert tj.io.read_series("wide.csv", "label").coded.lengths.tolist() == [2] * 240


@pytest.mark.parametrize("odd", ["none/0.csv", "wave/2.csv"])
def test_a_column_that_only_one_file_has_is_named_and_can_be_ignored(odd):
    folder_of("csv")
    pd.read_csv(f"data/{odd}", sep=";").assign(remark=1).to_csv(f"data/{odd}", index=False)
    with pytest.raises((tj.InputError, tj.InputWarning), match="'remark'"):
        tj.io.read_sequences("data", names="{label}/*")
    assert tj.io.read_sequences("data", names="{label}/*", ignore="remark").roles.inputs == (
        "a",
        "b",
    )


@pytest.mark.parametrize("read", [tj.io.read_series, tj.io.read_sequences])
def test_files_whose_clocks_show_two_rates_are_refused(read):
    folder_of("csv")
    rows = "".join(f"{40 * n};{a};{b}\n" for n, (a, b) in enumerate(TAKES["wave"][1]))
    Path("data/wave/1.csv").write_text("time (ms);a;b\n" + rows)
    with pytest.raises(tj.InputError, match=r"steps of 40 in data/wave/1\.csv, and of 10"):
        read("data", names="{label}/*")


def untrained_model(data):
    net = tj.nets.LeakyNet.random(key(), inputs=2, hidden=2, outputs=1, head=data.encoding.head)
    tj.io.save("net.npz", net, encoding=data.encoding)
    return tj.io.load("net.npz")


def retime(take, times):
    rows = zip(times, TAKES["wave"][take], strict=True)
    text = "".join(f"{time};{a};{b}\n" for time, (a, b) in rows)
    Path(f"data/wave/{take}.csv").write_text("time (ms);a;b\n" + text)


def test_new_series_at_another_rate_are_named_in_one_warning():
    folder_of("csv")
    model = untrained_model(tj.io.read_series("data", names="{label}/*"))
    retime(0, 10 * np.arange(40) + 5000 * (np.arange(40) > 20))  # a hole is no change of rate
    with warnings.catch_warnings(action="error", category=tj.InputWarning):
        assert len(model.predict("data")) == 6
    retime(1, 40 * np.arange(40))
    retime(2, 5 * np.arange(40))
    with pytest.warns(tj.InputWarning, match=r"wave/1\.csv are about 4 times .* 1 more") as caught:
        model.predict("data")
    assert len(caught) == 1


def test_a_new_long_table_needs_its_clock_and_is_warned_of_at_another_rate():
    steps = np.arange(len(SAMPLES))
    table = pd.DataFrame(SAMPLES, columns=["a", "b"])
    table = table.assign(take=steps // 40, time=steps % 40, label=steps // 120)
    model = untrained_model(tj.io.read_series(table, "label", id="take", time="time"))
    with pytest.warns(tj.InputWarning, match="3 times as far apart"):
        model.predict(table.assign(time=3 * table.time))
    with pytest.raises(tj.InputError, match="no column 'time'"):
        model.predict(table.drop(columns="time"))


@pytest.mark.parametrize("times", [[""] * 40, [0] * 40, [f"{10 * n} ms" for n in range(40)]])
def test_a_series_gets_the_same_answer_however_its_clock_is_filled_in(times):
    folder_of("csv")
    model = untrained_model(tj.io.read_series("data", names="{label}/*"))
    expected = model.predict("data/wave/1.csv")
    retime(1, times)
    pd.testing.assert_frame_equal(model.predict("data/wave/1.csv"), expected)


@pytest.mark.parametrize("heading", ["Total", ""])
def test_a_row_of_totals_is_not_taken_for_a_step_of_a_new_series(heading):
    folder_of("csv")
    model = untrained_model(tj.io.read_series("data", names="{label}/*"))
    steps = "".join(f"{10 * n};{(-1) ** n};5\n" for n in range(40))
    Path("data/wave/1.csv").write_text(f"time (ms);a;b\n{steps}{heading};0;200\n")
    with pytest.raises(tj.InputError, match=r"line 42 of .*wave/1\.csv looks like a row of totals"):
        model.predict("data")


@pytest.mark.parametrize(("classes", "each"), [(3, 8), (10, 6), (4, 30)])
def test_every_class_is_among_the_held_out_recordings(classes, each):
    random, labels = np.random.default_rng(0), np.repeat(np.arange(classes), each)
    logs = [
        pd.DataFrame({"x": random.normal(size=random.integers(500, 700)), "label": f"class {n}"})
        for n in labels
    ]
    held = tj.io.read_sequences(logs, "label").holdout.mask
    assert set(labels[held]) == set(labels[~held]) and held.mean() < 0.25
