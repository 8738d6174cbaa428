import re
import subprocess
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

from experiments.shared.publish import filled

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
TUTORIALS = [ROOT / "README.md", *sorted(ROOT.glob("docs/tutorials/*.md"))]
EXAMPLES = {
    f"{page.relative_to(ROOT)}-{index}": code
    for page in PAGES
    for index, code in enumerate(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL))
}


@pytest.mark.slow
@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_prints_what_its_closing_comments_say(name, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(EXAMPLES[name], {"__name__": "__main__"})
    plt.close("all")
    assert capsys.readouterr().out.splitlines() == re.findall(r"^# (.*)", EXAMPLES[name], re.M)


@pytest.mark.slow
@pytest.mark.parametrize("page", TUTORIALS, ids=lambda page: page.name)
def test_a_tutorials_commands_work_in_an_empty_folder(page, tmp_path):
    script = "".join(re.findall(r"```sh\n(?!make )(.*?)```", page.read_text(), re.DOTALL))
    run = subprocess.run(["bash", "-ec", script], cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_tables_are_current_and_links_lead_somewhere(page):
    text = page.read_text()
    assert filled(text, ROOT / "figures") == text
    for link in re.findall(r"\]\(([^)#:]+)[)#]", text):
        assert (page.parent / link).exists()
