"""Finding the recordings in folders, and the labels and groups that their paths hold."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from tramjax.errors import InputError, listing, warn
from tramjax.files import GZIPPED, PathLike, TextFile
from tramjax.io.reading.formats import MAX_TABLE_BYTES
from tramjax.io.reading.sheet import NamedFile, Source

Sources = Source | Sequence[Source]

MAX_FILES = 10**5
TABLES = (".csv", ".tsv", ".txt", ".dat", ".log", ".xlsx", ".parquet", ".pq", ".arff")
KINDS = {".wav": "WAV files", ".json": "JSON files"} | dict.fromkeys(TABLES, "tables")
_NO_DATA = re.compile(r"[.~].*|__macosx|info\.labels|(readme|licen[cs]e)([ ._-].*)?", re.IGNORECASE)
_FIELD = re.compile(r"\{([^{}]*)\}|(\*)")
EXAMPLES = '"{label}/*" for a folder of each class, or "{label}_*" for names such as wave_3.csv'


def files_in(sources: Sources) -> list[Source]:
    """Return the sources, with each folder replaced by its files in the order of their names."""
    given = [sources] if isinstance(sources, str | os.PathLike | pd.DataFrame) else list(sources)
    if not given:
        raise InputError("give at least one file")
    found: list[Source] = []
    for source in given:
        found += _within(source) if is_folder(source) else [source]
    paths = [Path(s).resolve() for s in found if not isinstance(s, pd.DataFrame)]
    if len(set(paths)) < len(paths):
        raise InputError(f"{Counter(paths).most_common(1)[0][0]} is named twice: give it once")
    if len(paths) > 1 and sum(p.stat().st_size for p in paths if p.is_file()) > MAX_TABLE_BYTES:
        raise InputError(f"the files together pass the limit of {MAX_TABLE_BYTES // 2**20} MB")
    return found


def is_folder(source: Sources) -> bool:
    return isinstance(source, str | os.PathLike) and Path(source).is_dir()


def _within(folder: PathLike) -> list[PathLike]:
    """Return the folder's files of the commonest kind, at any depth."""
    paths: list[Path] = []
    for place, folders, names in os.walk(folder, followlinks=True):
        folders[:] = [name for name in folders if not _NO_DATA.fullmatch(name)]
        paths += [Path(place, name) for name in names if not _NO_DATA.fullmatch(name)]
        if len(paths) > MAX_FILES:
            raise InputError(f"{folder} has more than the limit of {MAX_FILES:,} files")
    kinds = {path: KINDS.get(_suffix(path)) for path in sorted(paths)}
    if not any(kinds.values()):
        raise InputError(f"the folder {folder} has no file that ends in {', '.join(KINDS)}")
    kind = Counter(filter(None, kinds.values())).most_common(1)[0][0]
    if others := [str(path) for path in kinds if kinds[path] != kind]:
        warn(f"only the {kind} in {folder} are read, and not {listing(others, 3)}")
    kept = [str(path) for path in kinds if kinds[path] == kind]
    if isinstance(folder, TextFile):
        return [TextFile(path, folder.encoding, folder.may_be_unicode) for path in kept]
    return list(kept)


def _suffix(path: Path) -> str:
    return Path(path.stem if path.suffix.lower() in GZIPPED else path.name).suffix.lower()


def fields_of(pattern: str) -> list[str]:
    """Return the names of the columns that a pattern gives.

    >>> fields_of("{digit}_{speaker}_*")
    ['digit', 'speaker']
    """
    fields = [match[1].strip() for match in _FIELD.finditer(pattern) if not match[2]]
    is_stray = {"{", "}"} & set(_FIELD.sub("", pattern))
    if is_stray or not (fields and all(fields)) or len(set(fields)) < len(fields):
        raise InputError(f"--names needs each column once, in braces, such as {EXAMPLES}")
    return fields


def columns_of(source: Source, pattern: str) -> dict[str, str] | None:
    """Return each field's value from the end of a path, or None if the pattern doesn't match.

    A field takes as little as it can, and neither it nor a * goes past a slash.

    >>> columns_of("data/7_theo_12.wav", "{digit}_{speaker}_*")
    {'digit': '7', 'speaker': 'theo'}
    """
    if isinstance(source, pd.DataFrame):
        return None
    literals, fields = _FIELD.split(pattern.replace("\\", "/"))[::3], _FIELD.findall(pattern)
    blanks = ["[^/]*" if star else "([^/]+?)" for _, star in fields] + [r"(?:\.\w+)?(?:\.gz)?"]
    form = "".join(re.escape(text) + blank for text, blank in zip(literals, blanks, strict=True))
    match = re.search(
        f"/{form}$", Path(os.path.normpath(Path(source).absolute())).as_posix(), re.IGNORECASE
    )
    return match and dict(zip(fields_of(pattern), match.groups(), strict=True))


def named_files(files: Sequence[Source], pattern: str | None) -> list[Source]:
    """Pair each file with the columns that its path gives."""
    if pattern is None:
        return list(files)
    fields_of(pattern)
    named: list[Source] = []
    for file in files:
        if (columns := columns_of(file, pattern)) is None:
            name = "a DataFrame has no path, and so" if isinstance(file, pd.DataFrame) else file
            raise InputError(f"{name} doesn't match --names {pattern!r}: mend that, or move it")
        named.append(NamedFile(file, columns))
    return named
