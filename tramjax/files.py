"""Opening a user's file, and writing one whole or not at all."""

import contextlib
import gzip
import itertools
import os
import uuid
import zlib
from collections.abc import Iterator
from pathlib import Path

from tramjax.errors import InputError

PathLike = str | os.PathLike[str]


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
    """The text of a file, which may be gzipped."""
    file = check_readable(path, most_bytes)
    opener = gzip.open if file.suffix.lower() == ".gz" else open
    try:
        with opener(file, "rt", encoding="utf-8-sig") as stream:
            blocks = iter(lambda: stream.read(2**20), "")
            text = "".join(itertools.islice(blocks, most_bytes // 2**20 + 1))
    except UnicodeDecodeError:
        text = "\0"
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} can't be unpacked ({error}): compress it again") from None
    if "\0" in text:
        raise InputError(f"{path} is not UTF-8 text: save it as 'CSV UTF-8'")
    if len(text) > most_bytes:
        raise InputError(f"{path} unpacks to more than the limit of {most_bytes // 2**20} MB")
    return text


def picture_format(path: PathLike) -> str:
    suffix = Path(path).suffix.lower()
    if suffix not in (".png", ".svg", ".pdf"):
        raise InputError(f"can't write a picture to {path}: end its name in .png, .svg or .pdf")
    return suffix[1:]


def write_text(path: PathLike, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def check_writable(path: PathLike) -> None:
    """Find out now, and not after an hour of training, whether `path` can be written."""
    with _scratch_beside(path):
        pass


@contextlib.contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """A scratch file to write, which then takes the place of `path` in one step."""
    with _scratch_beside(path) as scratch:
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        scratch.replace(Path(path).resolve())


@contextlib.contextmanager
def _scratch_beside(path: PathLike) -> Iterator[Path]:
    if not os.fspath(path).strip():
        raise InputError("the name of the file to write is empty: give one")
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise InputError(f"can't write {path}: it is a folder or a device, so name a file")
    # Renaming onto a file ignores its permissions, and so does root.
    if target.exists() and not (target.stat().st_mode & 0o222 and os.access(target, os.W_OK)):
        raise InputError(f"can't write {path}: it is write-protected, so name another file")
    if not target.parent.is_dir():
        raise InputError(f"can't write {path}: create the folder {Path(path).parent} first")
    scratch = target.with_name(f".{uuid.uuid4().hex}{target.suffix}")
    try:
        scratch.touch()
        yield scratch
    except OSError as error:
        raise InputError(f"can't write {path}: {error.strerror or error}") from error
    finally:
        with contextlib.suppress(OSError):
            scratch.unlink()
