import os
from pathlib import Path

import pytest
from click.testing import CliRunner

import surgery
from surgery.cli.main import surgery as command_group


@pytest.fixture(scope="session")
def shared():
    if not os.environ.get("SURGERY_DATA"):
        pytest.skip("SURGERY_DATA does not name the folder with the real models and data")
    return Path(os.environ["SURGERY_DATA"]).absolute()


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    return surgery.demo(tmp_path_factory.mktemp("demo"))


@pytest.fixture
def cli():
    def invoke(*words):
        return CliRunner().invoke(command_group, list(map(str, words)), catch_exceptions=False)

    return invoke
