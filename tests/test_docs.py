import re
import shlex
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


@pytest.mark.parametrize(
    "page",
    ["README.md", "docs/audits.md", "docs/deployment.md", "docs/report.md", "docs/explain.md"],
)
def test_the_commands_and_code_run_on_the_demos_files(page, demo, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(demo.folder, tmp_path / "demo"))
    text = (ROOT / page).read_text()
    commands = re.findall(r"^surgery (.*)", text, re.MULTILINE)
    blocks = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    assert commands and blocks
    for command in commands:
        assert cli(*shlex.split(command)).exit_code == 0, command
    for block in blocks:
        exec(block, {})
