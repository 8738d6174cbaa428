"""Filling templates, and writing them into a folder without harm to what is there."""

import dataclasses
import functools
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Self

import jinja2

from tramjax.errors import InputError
from tramjax.files import PathLike, check_writable, write_text

MARK = "Written by tramjax export"
_PREFIX = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,23}")
_ESCAPES = {"\\": r"\\", '"': r"\"", "\n": r"\n", "\t": r"\t"}
_UNSAFE = re.compile(rb'[^ -~]|["\\`]|(?<=\?)\?|(?<=\*)/|(?<=/)\*')


@dataclasses.dataclass(frozen=True, kw_only=True)
class Plan:
    """Where an export goes, and under what names."""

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

    def free_name(self, name: str) -> str:
        """A common name, such as main.c, is left to any file that an export didn't write."""
        path = self.folder / name
        is_free = not path.exists() or (path.is_file() and MARK.encode() in path.read_bytes())
        return name if is_free else f"net_{name}"

    def filled(self, template: str, **values: object) -> str:
        names = {"net": self.prefix, "NET": self.prefix.upper(), "mark": MARK}
        return _templates().get_template(f"{template}.jinja").render(**names, **values)

    def write(self, files: Mapping[str, str]) -> list[Path]:
        self.folder.mkdir(parents=True, exist_ok=True)
        paths = [self.folder / name for name in files]
        for path in paths:  # or a refusal would leave half of one export and half of another
            check_writable(path)
        for path, text in zip(paths, files.values(), strict=True):
            write_text(path, text)
        return paths


def quoted(text: str) -> str:
    """A C string in plain ASCII, which is also safe in a comment of C or Verilog.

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
