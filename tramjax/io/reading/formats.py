"""Tables that are not delimited text. Each kind is read by one call to its library."""

import json
import os
import re
import warnings
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import scipy  # its parts load on first use

from tramjax.errors import InputError
from tramjax.files import PathLike, check_readable, decoded, read_bytes, read_text
from tramjax.io.reading.cells import Decimal

MAX_TABLE_BYTES = 2**30
MAX_WAV_BYTES, MAX_JSON_BYTES = 2**27, 2**26
MAX_CELLS = 2**27
RECORDED = (".wav", ".json")
UNREAD = (".xls", ".ods", ".numbers", ".zip")
NOT_TEXT = (".xlsx", ".parquet", ".pq", ".arff", *RECORDED, *UNREAD)
_ATTRIBUTE = re.compile(r"""^( *@attribute\s+(?:'.*?'|".*?"|[^\s{]+)\s*)(\w*).*""", re.I | re.M)
_ARFF_TYPES = {"integer": "real", "real": "real", "date": "string"}


def is_recorded(source: object) -> bool:
    """Return whether the source is a recorder's own file, which has no column of labels."""
    return isinstance(source, str | os.PathLike) and Path(source).suffix.lower() in RECORDED


def check_cells(source: PathLike, rows: int, columns: int) -> None:
    if rows * columns > MAX_CELLS:
        raise InputError(f"{source} has more than the limit of {MAX_CELLS:,} cells")


def read_any(path: PathLike, decimal: Decimal | None) -> tuple[str | pd.DataFrame, str]:
    """Return a file's table, or text in which to find the table; and the text's encoding."""
    file = check_readable(path, MAX_TABLE_BYTES)
    suffix = file.suffix.lower()
    if suffix in UNREAD:
        raise InputError(f"{path} can't be read: save the table as .csv or .xlsx")
    try:
        if suffix in RECORDED:
            return (_wav if suffix == ".wav" else _edge_impulse)(file), "utf_8"
        if suffix == ".xlsx":
            return _workbook(file, decimal or "."), "utf_8"
        if suffix in (".parquet", ".pq"):
            return _parquet(file), "utf_8"
        if suffix == ".arff":
            text, encoding = decoded(read_bytes(path, MAX_TABLE_BYTES), path)
            return _arff(file, text), encoding
    except ImportError:
        raise InputError(
            f"reading {suffix} files needs an extra: install tramjax[formats], or save as CSV"
        ) from None
    except InputError:
        raise
    except Exception as error:  # each library has errors of its own, of no common type
        cause, form = error or type(error).__name__, "PCM" if suffix == ".wav" else "CSV"
        advice = f"if it is damaged, move it away; otherwise save it as {form}"
        raise InputError(f"{path} can't be read as {suffix} ({cause}): {advice}") from None
    return decoded(read_bytes(path, MAX_TABLE_BYTES), path)


def _wav(file: Path) -> pd.DataFrame:
    """Read samples of any bit depth, scaled to the range of 16 bits."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Chunk .non-data.")  # tags, such as a title
        warnings.filterwarnings("error", "Reached EOF")
        rate, samples = scipy.io.wavfile.read(check_readable(file, MAX_WAV_BYTES))
    if samples.dtype == np.uint8:
        samples = (samples.astype(np.int16) - 128) << 8
    elif samples.dtype.kind == "f":
        samples = samples * 2.0**15
    elif samples.itemsize > 2:
        samples = samples / 2.0 ** (8 * samples.itemsize - 16)
    table = pd.DataFrame(samples.astype(samples.dtype.newbyteorder("=")))
    return _recording(file, table.rename(columns=lambda n: f"channel {n + 1}"), rate)


def _edge_impulse(file: Path) -> pd.DataFrame:
    content = json.loads(read_text(file, MAX_JSON_BYTES))
    try:
        payload = content["payload"]
        names, rate = [s["name"] for s in payload["sensors"]], 1000 / payload["interval_ms"]
        values = np.array(payload["values"], float).reshape(len(payload["values"]), len(names))
    except (KeyError, TypeError, ValueError, ZeroDivisionError):
        raise InputError(
            f"{file} is not Edge Impulse's JSON: its `payload` needs `interval_ms`, `sensors`, and "
            "`values` with a number for each sensor in each row"
        ) from None
    return _recording(file, pd.DataFrame(values, columns=names), rate)


def _recording(file: Path, table: pd.DataFrame, rate: float) -> pd.DataFrame:
    if table.empty or not 0 < rate < np.inf:
        raise InputError(f"{file} has no samples, or no sample rate: record it again, or move it")
    table.attrs["sample_rate"] = float(rate)
    return table


def _workbook(file: Path, decimal: Decimal) -> str:
    """Return the first visible sheet as CSV text, since it too may have titles and empty rows."""
    with zipfile.ZipFile(file) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_TABLE_BYTES:
            raise ValueError("it unpacks to more than 1 GB")
    with pd.ExcelFile(file, engine="openpyxl") as book:
        shown = (sheet.title for sheet in book.book.worksheets if sheet.sheet_state == "visible")
        grid = pd.read_excel(book, next(shown, 0), header=None, dtype=object, na_filter=False)
    grid = grid.map(lambda v: repr(v).replace(".", decimal) if isinstance(v, float) else str(v))
    return grid.to_csv(header=False, index=False, lineterminator="\n")


def _parquet(file: Path) -> pd.DataFrame:
    from pyarrow import parquet

    shape = parquet.read_metadata(file)
    check_cells(file, shape.num_rows, shape.num_columns)
    frame = pd.read_parquet(file)
    named = [name for name in frame.index.names if name and name not in frame.columns]
    return frame.reset_index(named) if named else frame


def _arff(file: Path, text: str) -> pd.DataFrame:
    import arff

    width = len(_ATTRIBUTE.findall(text))
    check_cells(file, text.count("\n") - width, width)  # sparse rows grow as they are read
    # The library would cut the fraction off an integer's 1.5, as Weka doesn't, and has no dates.
    text = _ATTRIBUTE.sub(lambda m: m[1] + _ARFF_TYPES.get(m[2].lower(), m[0][len(m[1]) :]), text)
    try:
        content = arff.load(lines := text.split("\n"))
    except arff.ArffException as error:
        raise InputError(
            f"{file} line {error.line}, {lines[error.line - 1][:60]!r}, is not ARFF that can be "
            "read: a row needs one declared value for each attribute, and no weight"
        ) from None
    names, kinds = zip(*content["attributes"], strict=True)
    frame = pd.DataFrame(content["data"], columns=names)
    levels = {n: dict.fromkeys(k) for n, k in zip(names, kinds, strict=True) if isinstance(k, list)}
    return frame.astype({n: pd.CategoricalDtype([*filter(None, k)]) for n, k in levels.items()})
