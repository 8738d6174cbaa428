"""Public data sets, from scikit-learn or from a folder that the user names.

docs/results/tables.md and docs/results/series.md say where each file comes from, and who made it.
"""

import gzip
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import datasets

SMALL = ("digits", "iris", "wine", "breast_cancer")
LARGE = ("letter", "phoneme", "satimage", "magic", "spambase")
IMAGES = ("MNIST", "Fashion-MNIST")
SERIES = (
    *("ArrowHead", "BME", "Chinatown", "DiatomSizeReduction", "DistalPhalanxTW"),
    *("ECG5000", "ECGFiveDays", "FaceFour", "FiftyWords", "Fish"),
)
MOST_TEST_SERIES = 2000
WEARERS = ["EFemale0", "EFemale1", *(f"EMale{n}" for n in range(15))]
"""The 17 whom Myo's paper scores."""
AXES = ["x", "y", "z"]


def packaged(name: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Two thirds of the rows to train on (1,200 of the digits), and the rest to test on."""
    frame = getattr(datasets, f"load_{name}")(as_frame=True).frame
    return _split(frame, 1200 if name == "digits" else 2 * len(frame) // 3)


def table(name: str, folder: Path | None) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Training rows and test rows, with a class from 0 in the column `target`."""
    if name in SMALL:
        return packaged(name)
    folder = _named(folder)
    if name == "MNIST":
        return _mnist(folder)
    if name == "Fashion-MNIST":
        return _idx(folder, "train"), _idx(folder, "t10k")
    cells = pd.read_csv(folder / f"{name}.dat", header=None, skipinitialspace=True)
    labels = np.unique(cells.iloc[:, -1], return_inverse=True)[1]
    return _split(_frame(cells.iloc[:, :-1].to_numpy(), labels), 3 * len(cells) // 4)


def series(name: str, folder: Path | None) -> tuple[np.ndarray, ...]:
    """A UCR set on its own split: training series and classes from 0, then those to test on."""
    train, test = (np.loadtxt(_named(folder) / f"{name}_{part}.tsv") for part in ("TRAIN", "TEST"))
    test = test[np.random.default_rng(0).permutation(len(test))[:MOST_TEST_SERIES]]
    classes = np.unique(train[:, 0])
    labels, test_labels = (np.searchsorted(classes, rows[:, 0]) for rows in (train, test))
    return train[:, 1:], labels, test[:, 1:], test_labels


def hapt(folder: Path | None) -> pd.DataFrame:
    """A row for each accelerometer sample, in g. Only the steady activities, 1 to 6, are named."""
    spells = pd.read_csv(
        _named(folder) / "labels.txt",
        sep=" ",
        names=["recording", "person", "kind", "first", "last"],
    )
    logs = []
    for (recording, person), own in spells.groupby(["recording", "person"]):
        name = f"acc_exp{recording:02}_user{person:02}.txt"
        log = pd.read_csv(_named(folder) / name, sep=" ", names=AXES).assign(activity=np.nan)
        for spell in own[own.kind <= 6].itertuples():
            log.loc[spell.first - 1 : spell.last - 1, "activity"] = spell.kind
        logs.append(log.assign(recording=recording, person=person))
    return pd.concat(logs, ignore_index=True)


def cwru(folder: Path) -> pd.DataFrame:
    """cwru.npz has the first 24,576 drive-end samples of each run, under FAULT_LOAD."""
    runs = [
        pd.DataFrame({"shake": samples}).assign(run=name, fault=name[:-2], load=int(name[-1]))
        for name, samples in np.load(folder / "cwru.npz").items()
    ]
    return pd.concat(runs, ignore_index=True)


def myo(folder: Path, part: str) -> pd.DataFrame:
    """myo.npz has x_PART [recordings, samples, 8], and each one's y, cycle, person and length.

    The parts are pre, for 22 people; and train and test, for the others' first and later sessions.
    """
    with np.load(folder / "myo.npz") as file:
        x, *each, lengths = (file[f"{n}_{part}"] for n in ("x", "y", "cycle", "person", "length"))
    run, sample = np.nonzero(np.arange(x.shape[1]) < lengths[:, None])
    named = {name: a[run] for name, a in zip(("gesture", "cycle", "person"), each, strict=True)}
    return pd.DataFrame(x[run, sample]).add_prefix("emg").assign(run=run, **named)


def qtdb(folder: Path, part: str) -> pd.DataFrame:
    """qtdb.npz has x_PART [recordings, steps, 4] and y_PART, for train and test."""
    with np.load(folder / "qtdb.npz") as file:
        x, y = file[f"x_{part}"], file[f"y_{part}"]
    run = np.repeat(np.arange(len(x)), x.shape[1])
    return pd.DataFrame(np.vstack(x)).add_prefix("spike").assign(run=run, wave=y.ravel())


def _named(folder: Path | None) -> Path:
    if folder is None:
        raise ValueError("name the folder of the public data with --folder")
    return folder


def _split(frame: pd.DataFrame, cut: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    frame = frame.iloc[np.random.default_rng(0).permutation(len(frame))]
    return frame.iloc[:cut], frame.iloc[cut:]


def _frame(inputs: np.ndarray, labels: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(inputs).add_prefix("x").assign(target=labels.astype(int))


def _mnist(folder: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The pickle has 50,000, 10,000 and 10,000 images, with each pixel divided by 256."""
    with gzip.open(folder / "mnist.pkl.gz") as file:
        parts = pickle.load(file, encoding="latin1")
    first, second, test = (_frame((256 * x).astype(np.uint8), labels) for x, labels in parts)
    return pd.concat([first, second], ignore_index=True), test


def _idx(folder: Path, part: str) -> pd.DataFrame:
    def values(name: str, header: int) -> np.ndarray:
        return np.frombuffer(gzip.decompress((folder / name).read_bytes()), np.uint8, offset=header)

    labels = values(f"{part}-labels-idx1-ubyte.gz", 8)
    return _frame(values(f"{part}-images-idx3-ubyte.gz", 16).reshape(len(labels), -1), labels)
