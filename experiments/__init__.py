"""The scripts behind the manual's results. README.md lists them."""

import importlib
import re
from pathlib import Path
from types import ModuleType

_ROOT = Path(__file__).parent
_FILES = {
    path.parent.name if path.stem == "__init__" else path.stem: path
    for path in sorted(_ROOT.glob("*/*.py"))
    if re.search(r"^def (run\(\s*quick|summary\(figures)", path.read_text(), re.MULTILINE)
}
NAMES = [name for name, path in _FILES.items() if "\ndef run(" in path.read_text()]
"""The scripts that measure something. The others only sum up the tables of these."""


def script(name: str) -> ModuleType:
    parts = _FILES[name].relative_to(_ROOT.parent).with_suffix("").parts
    return importlib.import_module(".".join(parts).removesuffix(".__init__"))
