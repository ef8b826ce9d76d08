"""The Python examples of each page run, in order, in one namespace; and links lead somewhere."""

import re
import shlex
from pathlib import Path

import pytest

from swarmfs.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    "page", [p for p in PAGES if EXAMPLE.search(p.read_text("utf-8"))], ids=lambda p: p.name
)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for example in EXAMPLE.findall(page.read_text("utf-8")):
        exec(compile(example, page.name, "exec"), namespace)


def test_the_walkthrough_prints_what_it_shows(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    page = (ROOT / "docs" / "saved-models.md").read_text("utf-8")
    commands, outputs = (re.findall(f"^```{kind}\n(.*?)^```", page, EXAMPLE.flags) for kind in ("sh", "text"))
    exec(EXAMPLE.search(page)[1], {})
    for command in commands:
        assert main(shlex.split(command.replace("\\\n", ""))[1:]) == 0
    printed = "".join(capsys.readouterr())
    # The lasso is scikit-learn's, so its score may move with that library.
    shown = [line for line in "".join(outputs).splitlines() if "The lasso" not in line]
    assert shown and [line for line in shown if line not in printed] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)[^)]*\)", EXAMPLE.sub("", page.read_text("utf-8")))
    assert [target for target in targets if not (page.parent / target).exists()] == []
