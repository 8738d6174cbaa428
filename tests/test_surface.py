import ast
import re
import subprocess
import sys
from pathlib import Path
from types import ModuleType

import tramjax as tj

ROOT = Path(__file__).parents[1]


def rows(page, header):
    """The first two cells' names, of the table that begins with `header`."""
    table = (ROOT / "docs" / page).read_text().partition(header)[2].partition("\n\n")[0]
    cells = [line.split("|")[1:3] for line in table.splitlines()[2:]]
    return [[re.findall(r"`([\w.]+)/?`", cell) for cell in row] for row in cells]


def test_the_api_page_has_every_public_module():
    listed = re.findall(r"automodule:: tramjax\.([\w.]+)", (ROOT / "docs" / "api.md").read_text())
    assert {name for name in tj.__all__ if isinstance(getattr(tj, name), ModuleType)} <= {*listed}


def test_imports_point_up_the_map():
    layers = rows("contributing.md", "| in `tramjax/` |")
    level = {name: index for index, (names, _) in enumerate(layers) for name in names}
    for path in (ROOT / "tramjax").rglob("*.py"):
        package = path.relative_to(ROOT / "tramjax").with_suffix("").parts[0]
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("tramjax."):
                wanted = node.module.split(".")[1]
                assert package.startswith("__") or level[wanted] <= level[package], (path, wanted)


def test_training_imports_no_plotting_and_changes_no_setting():
    code = """
import sys, jax
before = dict(jax.config.values)
import tramjax as tj
tj.train, tj.rules.Tram, tj.traces.Fit
assert all(jax.config.values[name] == value for name, value in before.items())
assert not {"pandas", "matplotlib"} & sys.modules.keys()
"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
