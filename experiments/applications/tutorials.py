"""What the tutorials' own commands print and draw, which their pages then show.

Each page's shell blocks are run in an empty folder, with those Python blocks that save a picture.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

ROOT = Path(__file__).parents[2]
PAGES = sorted(ROOT.glob("docs/tutorials/*.md"))
_CODE = re.compile(r"```(sh|python)\n(.*?)```", re.DOTALL)
_PROGRESS = re.compile(r"^ *\d+% .*\n", re.MULTILINE)


def run(quick: bool, out: Path) -> pd.DataFrame:
    (out / "tutorials").mkdir(exist_ok=True)
    pages = [page for page in PAGES if page.stem == "export" or not quick]
    return pd.DataFrame([row for page in pages for row in _followed(page, out / "tutorials")])


def _followed(page: Path, pictures: Path) -> Iterator[dict[str, str]]:
    text, name = page.read_text(), page.stem
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = os.environ | {"PATH": path, "PYTHONPATH": str(ROOT), "PYTHONUNBUFFERED": "1"}
    with tempfile.TemporaryDirectory() as folder:
        for language, code in _CODE.findall(text):
            if language == "sh" or "savefig" in code:
                line = ["bash", "-ec", code] if language == "sh" else [sys.executable, "-c", code]
                printed = subprocess.check_output(
                    line, cwd=folder, env=env, text=True, stderr=subprocess.STDOUT
                )
                yield {"page": name, "code": code, "output": _PROGRESS.sub("", printed)}
        for picture in re.findall(rf"figures/tutorials/{name}-([\w.]+)\)", text):
            shutil.copy(Path(folder, picture), pictures / f"{name}-{picture}")
    print(name, flush=True)
