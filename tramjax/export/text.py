"""What the C and the Verilog share: their folder, their templates and the legends in them."""

import contextlib
import dataclasses
import functools
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Self

import jinja2

from tramjax.errors import InputError
from tramjax.export.integers import IntegerNet
from tramjax.files import PathLike, write_all
from tramjax.io.coding.columns import Column
from tramjax.io.coding.encoding import Encoding
from tramjax.io.reading.dates import PERIODS

MARK = "Written by tramjax export"
MOST_LINES = 200
_PREFIX = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,23}")
_ESCAPES = {"\\": r"\\", '"': r"\"", "\n": r"\n", "\t": r"\t"}
_UNSAFE = re.compile(rb'[^ -~]|["\\`]|(?<=\?)\?|(?<=\*)/|(?<=/)\*')


@dataclasses.dataclass(frozen=True, kw_only=True)
class Plan:
    """The folder of an export, and the names that it uses."""

    folder: Path
    prefix: str

    @classmethod
    def of(cls, folder: PathLike, prefix: str) -> Self:
        if not _PREFIX.fullmatch(prefix):
            raise InputError(
                f"the prefix {prefix!r} can't begin a name in C: use up to 24 letters, digits and "
                "underscores, with a letter first"
            )
        if not str(folder) or (Path(folder).exists() and not Path(folder).is_dir()):
            raise InputError(f"can't export to {str(folder)!r}: name a folder")
        return cls(folder=Path(folder), prefix=prefix)

    @property
    def module(self) -> str:
        """A name that is never a keyword of Verilog, nor a header of C's."""
        return "net" if self.prefix == "net" else f"{self.prefix}_net"

    @property
    def library(self) -> str:
        """The folder's name in ASCII."""
        name = self.folder.resolve().name.encode("punycode").decode().removesuffix("-")
        return re.sub(r"\W", "_", name)[:60].strip("_") or "net"

    def stem(self, suffix: str) -> str:
        """Return the files' stem: net if net.h or net.v has this prefix, so it can't go stale."""
        return "net" if self._has_this_net(f"net{suffix}") else self.module

    def common_name(self, name: str, stem: str) -> str:
        """Prefix a name such as main.c with the stem, unless that is net and the name is free."""
        return name if stem == "net" and self.is_free(name) else f"{stem}_{name}"

    def is_free(self, name: str) -> bool:
        """Return whether no file has this name, or the one that does is from an export."""
        return not (self.folder / name).exists() or MARK in self._text(name)

    def filled(self, template: str, **values: object) -> str:
        names = {"net": self.prefix, "NET": self.prefix.upper(), "mark": MARK}
        return _templates().get_template(f"{template}.jinja").render(**names, **values)

    def write(self, files: Mapping[str, str]) -> list[Path]:
        """Write all the files or none.

        The first file shows whose net the folder holds, and vouches for the files that have no
        mark.
        """
        first = next(iter(files))
        is_again = self._has_this_net(first)
        for name, text in files.items():
            is_ours = self.is_free(name) if MARK in text and name != first else is_again
            if (self.folder / name).exists() and not is_ours:
                raise InputError(
                    f"{self.folder / name} is not from an export with the prefix {self.prefix!r}, "
                    "and would be lost: choose another --prefix, or another folder"
                )
        texts = {self.folder / name: text for name, text in files.items()}
        new = sorted({parent for path in texts for parent in path.parents if not parent.exists()})
        try:
            for folder in new:
                folder.mkdir()
            write_all(texts)
        except OSError as error:
            raise InputError(f"can't export to {self.folder}: {error.strerror}") from error
        finally:
            for folder in reversed(new):
                with contextlib.suppress(OSError):  # only an empty one goes
                    folder.rmdir()
        return list(texts)

    def _has_this_net(self, name: str) -> bool:
        text, named = self._text(name), rf"^}} {self.prefix}_answer_t;|^module {self.module}\("
        return MARK in text and bool(re.search(named, text, re.MULTILINE))

    def _text(self, name: str) -> str:
        path = self.folder / name
        return path.read_text("latin-1") if path.is_file() else ""


def quoted(text: str) -> str:
    """Return a C string in plain ASCII, which is also safe in a comment of C or Verilog.

    It holds no line end, trigraph, comment mark or Verilog directive.
    """

    def escape(match: re.Match[bytes]) -> bytes:
        code = match[0][0]
        return _ESCAPES.get(chr(code), f"\\{code:03o}").encode()

    escaped = _UNSAFE.sub(escape, text.encode(errors="replace")).decode()
    return f'"{escaped}"'


@functools.cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("tramjax.export"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["quoted"] = quoted
    return environment


def input_legend(encoding: Encoding, array: str, on: str) -> list[str]:
    """Return a line on each input's meaning. `on` is its value when a condition holds."""
    if encoding.layout == "strings":
        return [f"symbol {k}: {quoted(c.name)}" for k, c in enumerate(encoding.inputs)]
    return legend(encoding.inputs, array, on)


def legend(columns: tuple[Column, ...], array: str, on: str) -> list[str]:
    meanings = [meaning for column in columns for meaning in _neurons(column, on)]
    lines = [f"{array}[{j}]: {meaning}" for j, meaning in enumerate(meanings[:MOST_LINES])]
    more = len(meanings) - MOST_LINES
    return [*lines, f"and {more:,} more, in the order of the columns"] if more > 0 else lines


def _neurons(column: Column, on: str) -> list[str]:
    name = quoted(column.name)
    if column.kind == "number":
        cycles = [f"{name} in seconds since 1970, modulo {PERIODS[c]:.0f}" for c in column.cycles]
        flag = [f"{on} if {name} is missing"] * column.gap_flag
        if column.dates:
            name += f" in minutes since {'midnight' if column.dates == 'clock' else '1970'}"
        elif column.low is not None:
            name += f", which was from {column.low:.9g} to {column.high:.9g} in training"
        name += "".join(f"; {quoted(code)} stood for a missing value" for code in column.missing)
        return [name, *sorted(2 * cycles, key=cycles.index), *flag]
    if len(column.levels) == 1:
        return [f"never {on}, since {name} had one value"]
    return [f"{on} if {name} is {quoted(level)}" for level in column.levels[-column.width :]]


def numbers(net: IntegerNet, encoding: Encoding) -> list[tuple[str, float, float]]:
    """Return each real target's name, and the offset and factor that turn a score into it."""
    pairs = zip(encoding.targets, net.scales.tolist(), strict=True) if encoding.real else ()
    return [(column.name, column.mean, column.scale / scale) for column, scale in pairs]
