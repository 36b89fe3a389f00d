"""The manual's commands and code run, in the order of each page, and its links lead somewhere."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import test_text

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"```(sh|python)\n(.*?)```", re.DOTALL)
# What a page says that its commands print.
SAID = {
    "images.md": ["The model uses 'PassengerCar'", "mark +unused"],
    "tables.md": ["does not take 'age'.*carried\\s+by\\s+'tenure'"],
}


def sentiment(monkeypatch):
    """Stands in for the model that the page has its reader download."""
    words = ["[PAD]", "good", "bad", "a", "he", "she", "wonderful", "dreadful", "story", "scene"]
    words += ["gave", "wrote", "filmed", "staged"]
    table = np.vstack([test_text.TABLE, -test_text.TABLE[3:7]])
    table[6:8] = table[1:3]
    monkeypatch.setattr(test_text, "WORDS", words)
    monkeypatch.setattr(test_text, "TABLE", table)
    test_text.export(Path("sentiment"))


@pytest.mark.parametrize(
    "page",
    [own for own in PAGES if "\nsurgery " in own.read_text("utf-8")],
    ids=lambda own: own.name,
)
def test_the_commands_and_code_run_on_the_demos_files(page, demo, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(demo.folder, tmp_path / "demo"))
    sentiment(monkeypatch)
    printed = ""
    for language, block in BLOCK.findall(page.read_text("utf-8")):
        if language == "python":
            exec(block, {})
        for command in re.findall(r"^surgery (.*)", block, re.MULTILINE):
            done = cli(*shlex.split(command))
            assert done.exit_code == 0, f"{command}: {done.stderr}"
            printed += done.stdout
    assert printed and all(re.search(own, printed, re.DOTALL) for own in SAID.get(page.name, ()))


@pytest.mark.parametrize("page", PAGES, ids=lambda own: own.name)
def test_links_lead_to_a_file_and_a_heading(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / (name or page.name)
        assert target.exists(), name
        headings = (
            re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE) if anchor else []
        )
        assert not anchor or anchor in (own.lower().replace(" ", "-") for own in headings), anchor
