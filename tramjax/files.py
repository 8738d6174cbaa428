"""Reading a user's file, and writing files whole or not at all, with no harm to other work."""

import contextlib
import dataclasses
import gzip
import hashlib
import io
import itertools
import math
import os
import re
import stat
import uuid
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from tramjax.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

PathLike = str | os.PathLike[str]

BLOCK = 2**20
HEADER_BYTES = 4096
GZIPPED = (".gz", ".svgz")
UNICODE = ("utf_8", "utf_16")
_FORMULA = re.compile(r"[=@\t\r]|[+-](?!(\d*\.?\d+([eE][+-]?\d+)?|[+-]*)$)")


@dataclasses.dataclass(frozen=True)
class TextFile:
    """A path with the encoding of its text, such as "cp1251". It goes wherever a path does."""

    path: PathLike
    encoding: str
    may_be_unicode: bool = False

    def __fspath__(self) -> str:
        return os.fspath(self.path)

    __str__ = __fspath__


class FileKind(NamedTuple):
    """A kind of output file. It may replace a file of the same kind, and no other."""

    what: str
    opening: bytes | None = None
    """A regular expression for the first bytes of such a file. Text kinds have none, since a user's
    own file may begin as ours do. They are recognised by a receipt: a cached digest."""


SAVED_NET = FileKind("a saved net", rb"PK\x03\x04.{26}meta\.npy")


def check_readable(path: PathLike, most_bytes: int) -> Path:
    """Refuse a file that is missing or too large, before reading it."""
    path = Path(path)
    if path.is_dir():
        raise InputError(f"{path} is a folder: name a file in it")
    if not path.exists():
        raise InputError(f"there is no file {path}: check the name and the folder")
    if path.stat().st_size > most_bytes:
        raise InputError(f"{path} is larger than the limit of {most_bytes // 2**20} MB")
    return path


def read_text(path: PathLike, most_bytes: int) -> str:
    return decoded(read_bytes(path, most_bytes), path)[0]


def read_bytes(path: PathLike, most_bytes: int) -> bytes:
    """Return the contents of a file, which may be gzipped."""
    with opened(check_readable(path, most_bytes)) as stream:
        blocks = iter(lambda: stream.read(BLOCK), b"")
        data = b"".join(itertools.islice(blocks, most_bytes // BLOCK + 1))
    if len(data) > most_bytes:
        raise InputError(f"{path} unpacks to more than the limit of {most_bytes // 2**20} MB")
    return data


@contextlib.contextmanager
def opened(file: Path) -> Iterator[io.BufferedIOBase]:
    try:
        with gzip.open(file) if file.suffix.lower() in GZIPPED else file.open("rb") as stream:
            yield stream
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{file} can't be unpacked ({error}): compress it again") from None


def decoded(data: bytes, path: PathLike) -> tuple[str, str]:
    """Return a file's text, with line feeds as its line ends, and the name of its encoding."""
    import charset_normalizer  # only now, since it is slow to import

    file = path if isinstance(path, TextFile) else TextFile(path, "cp1252", may_be_unicode=True)
    encodings = [*UNICODE, file.encoding] if file.may_be_unicode else [file.encoding]
    # A one-byte sample turns the heuristics off, so the first encoding that fits the whole file
    # wins. The heuristics take a small UTF-8 file with a sign such as ± for cp1252.
    found = charset_normalizer.from_bytes(
        data,
        cp_isolation=encodings,
        steps=1,
        chunk_size=1,
        threshold=math.inf,
        preemptive_behaviour=False,
    ).best()
    if found is None or "\0" in (text := str(found)):
        names = " or ".join(encodings).upper().replace("_", "-")
        raise InputError(f"{path} is not text in {names}: name its --encoding, or save it as UTF-8")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text, found.encoding


def to_csv(table: "pd.DataFrame", float_format: str | None = None) -> str:
    """Return CSV text. An entry that a spreadsheet would run as a formula gets an apostrophe."""

    def as_text(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell

    safe = table.apply(lambda column: column.map(as_text) if column.dtype.kind == "O" else column)
    return safe.rename(columns=as_text).to_csv(
        index=False, float_format=float_format, lineterminator="\n"
    )


def picture_format(path: PathLike) -> str:
    suffix = Path(path).suffix.lower()
    if suffix not in (".png", ".svg", ".pdf"):
        raise InputError(f"can't write a picture to {path}: end its name in .png, .svg or .pdf")
    return suffix[1:]


def write_text(path: PathLike, text: str, kind: FileKind | None = None) -> None:
    with replacing(path, kind) as scratch:
        scratch.write_text(text, encoding="utf-8")
    if kind is not None and kind.opening is None:
        with contextlib.suppress(OSError):  # without a receipt, the file is just never replaced
            _receipt(path).parent.mkdir(parents=True, exist_ok=True)
            _receipt(path).write_text(_digest(path))


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "tramjax"


def _receipt(path: PathLike) -> Path:
    """Return the file that holds the digest of what was last written to `path`."""
    return cache_folder() / "written" / hashlib.sha256(bytes(Path(path).resolve())).hexdigest()


def _digest(path: PathLike) -> str:
    with Path(path).open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def write_all(texts: Mapping[Path, str]) -> None:
    """Write files that belong together. None takes its place until all are on the disk."""
    with contextlib.ExitStack() as stack:
        for path, text in texts.items():
            scratch = stack.enter_context(replacing(path))
            scratch.write_text(text, encoding="utf-8")
            _flush(scratch)  # a full disk may not show until now


def check_writable(path: PathLike, kind: FileKind | None = None) -> None:
    """Find out now, and not after an hour of training, whether `path` can be written."""
    with _scratch_beside(path, kind):
        pass


@contextlib.contextmanager
def replacing(path: PathLike, kind: FileKind | None = None) -> Iterator[Path]:
    """Yield a scratch file to write, which then replaces `path` atomically."""
    with _scratch_beside(path, kind) as scratch:
        yield scratch
        _flush(scratch)
        scratch.replace(Path(path).resolve())


def _flush(path: Path) -> None:
    with path.open("ab") as file:
        os.fsync(file.fileno())


@contextlib.contextmanager
def _scratch_beside(path: PathLike, kind: FileKind | None) -> Iterator[Path]:
    if not os.fspath(path).strip():
        raise InputError("the name of the file to write is empty: give one")
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise InputError(f"can't write {path}: create the folder {Path(path).parent} first")
    scratch = target.with_name(f".{uuid.uuid4().hex}{target.suffix}")
    try:
        if target.exists():
            _check_replaceable(path, kind)
            scratch.touch(mode=0o600)  # private until it has the old file's permissions
            _copy_permissions(target.stat(), scratch)
        else:
            scratch.touch()
        yield scratch
    except OSError as error:
        raise InputError(f"can't write {path}: {error.strerror or error}") from error
    finally:
        with contextlib.suppress(OSError):
            scratch.unlink()


def _check_replaceable(path: PathLike, kind: FileKind | None) -> None:
    file = Path(path)
    if not file.is_file():
        raise InputError(f"can't write {path}: it is a folder or a device, so name a file")
    # Renaming onto a file ignores its permissions, and so does root.
    if not (file.stat().st_mode & 0o222 and os.access(file, os.W_OK)):
        raise InputError(f"can't write {path}: it is write-protected, so name another file")
    if kind is None or not file.stat().st_size:
        return
    if kind.opening is None:
        is_ours = _receipt(file).is_file() and _receipt(file).read_text() == _digest(file)
    else:
        with file.open("rb") as stream:
            is_ours = bool(re.match(kind.opening, stream.read(HEADER_BYTES), re.DOTALL))
    if not is_ours:
        raise InputError(
            f"{path} is not {kind.what}, and would be overwritten: name another file, or remove it"
        )


def _copy_permissions(old: os.stat_result, scratch: Path) -> None:
    if hasattr(os, "chown"):
        for owner in ((-1, old.st_gid), (old.st_uid, -1)):
            with contextlib.suppress(OSError):  # only root can give a file away
                os.chown(scratch, *owner)
    with contextlib.suppress(OSError):  # some file systems have no modes
        scratch.chmod(stat.S_IMODE(old.st_mode))
