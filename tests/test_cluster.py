"""A scheduler and two worker processes on this machine give what one process does."""

import json
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from test_edits import COLUMNS, credit, people
from test_text import TEXTS, export
from test_words import text_samples
from toys import two_bits, two_bits_samples

import surgery
from surgery.cluster import shipping
from surgery.data import spans

DASK = [sys.executable, "-m", "dask"]
LOCAL = ["--host", "127.0.0.1", "--no-dashboard"]
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


class Farm:
    """Its processes have a working folder of their own."""

    def __init__(self, folder):
        self.folder, self.workers, file = folder, [], folder / "scheduler.json"
        words = ["scheduler", *LOCAL, "--port", "0", "--dashboard-address", "127.0.0.1:0"]
        self.scheduler = subprocess.Popen(
            [*DASK, *words, "--scheduler-file", file], cwd=folder, **QUIET
        )
        wait(lambda: file.exists() and file.read_text().rstrip().endswith("}"))
        self.address = json.loads(file.read_text())["address"]

    def fill(self, cluster, count=2):
        while len(self.workers) < count:
            words = ["worker", self.address, *LOCAL, "--nthreads", "1", "--no-nanny"]
            self.workers.append(subprocess.Popen([*DASK, *words], cwd=self.folder, **QUIET))
        wait(lambda: len(cluster.threads) == count)

    def kill(self):
        worker = self.workers.pop()
        worker.kill()
        worker.wait()

    def stop(self):
        while self.workers:
            self.kill()
        self.scheduler.kill()
        self.scheduler.wait()


def wait(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.fixture(scope="module")
def farm(tmp_path_factory):
    own = Farm(tmp_path_factory.mktemp("farm"))
    yield own
    own.stop()


@pytest.fixture
def cluster(farm, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with surgery.Cluster(farm.address, "cpu", timeout=60) as own:
        farm.fill(own)
        yield own


@pytest.fixture
def trains(demo, cluster):
    shutil.copytree(demo.folder, "demo")  # named from here, which the workers are not
    model = surgery.load("demo/trains.switched.onnx")
    return model, surgery.read_samples(model, "demo/trains.csv", ["WarTrain"])


def test_run_evaluate_and_scan_are_the_same(trains, cluster):
    def results(**where):
        model, samples = trains
        surgery.run(model, samples, {"WarTrain": True}, path="out.csv", **where)
        evaluated = surgery.evaluate(model, samples, rules=surgery.trains_rules(), **where).switches
        scanned = surgery.scan(
            model, samples, sites=list(surgery.inspect(model).sites)[-5:], **where
        )
        figures = {name: (own.effect.mean, own.success.share) for name, own in evaluated.items()}
        return Path("out.csv").read_bytes(), figures, scanned.concepts["WarTrain"].scores

    np.testing.assert_equal(results(cluster=cluster), results())


@pytest.mark.parametrize("method", ["deeplift", "kernel-shap"])
def test_explanations_of_texts_and_of_arrays_from_memory_are_the_same(cluster, tmp_path, method):
    text, bits = export(tmp_path / "m"), two_bits(Path("b.onnx"))
    for model, samples in ((text, text_samples(text, TEXTS)), (bits, two_bits_samples(bits))):
        one, many = (
            surgery.explain(model, samples, method, cluster=own) for own in (None, cluster)
        )
        assert many.classes.tolist() == one.classes.tolist()
        for name, values in one.values.items():
            assert many.values[name] == pytest.approx(values, abs=1e-5)


def test_an_audit_of_a_population_is_the_same(cli, cluster):
    credit(Path("m.onnx"), **dict(zip(COLUMNS, (0.05, 0, 1, 0), strict=True)))
    people(Path("t.csv")), people(Path("all.csv"), 3000, 1)
    words = (
        f"audit m.onnx --samples t.csv --features {','.join(COLUMNS)} --population all.csv".split()
    )
    words += ["--concept", f"Rich={COLUMNS[2]}>0", "--edit", f"{COLUMNS[0]}=30,60"]
    one, many = cli(*words), cli(*words, "--cluster", cluster.address)
    assert "Running on 2 worker(s)" in many.stderr and "Measuring switches" in many.stderr
    assert many.stdout == one.stdout and "3000" in one.stdout.replace(",", "")


def test_killing_a_worker_loses_and_repeats_no_sample(farm, cluster, monkeypatch):
    monkeypatch.setattr(spans, "_BYTES", 2000)
    model = credit(Path("m.onnx"), **dict.fromkeys(COLUMNS, 0.01))
    people(Path("t.csv"), 3000)
    samples = surgery.read_parts(model, "t.csv", features=COLUMNS)

    def progress(stage, done):
        if done > 0.3 and len(farm.workers) == 2:
            farm.kill()

    surgery.run(model, samples, path="many.csv", cluster=cluster, progress=progress)
    surgery.run(model, surgery.read_samples(model, "t.csv", features=COLUMNS), path="one.csv")
    assert len(farm.workers) == 1 and Path("many.csv").read_bytes() == Path("one.csv").read_bytes()


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (
            lambda: Path("m.onnx").unlink(),
            "cannot start the job. Cannot read .*m.onnx.*same paths",
        ),
        (lambda: credit(Path("m.onnx"), **dict.fromkeys(COLUMNS, 1)), "m.onnx is not the file"),
        (lambda: people(Path("t.csv"), 599), "has changed since"),
    ],
)
def test_a_worker_that_sees_other_files_says_so(cluster, spoil, message):
    model = credit(Path("m.onnx"), **dict.fromkeys(COLUMNS, 0.01))
    people(Path("t.csv"))
    samples = surgery.read_samples(model, "t.csv", features=COLUMNS)
    spoil()
    with pytest.raises(surgery.SurgeryError, match=message):
        surgery.run(model, samples, cluster=cluster, path="out.csv")
    assert not Path("out.csv").exists()


def test_a_worker_with_another_tokenizer_says_so(cluster, tmp_path):
    model = export(tmp_path / "m")
    content = shipping.packed((model, text_samples(model, TEXTS)))
    (path := tmp_path / "m/tokenizer.json").write_text(path.read_text().replace("good", "fine"))
    with pytest.raises(surgery.SurgeryError, match=r"tokenizer\.json is not the file"):
        shipping.unpacked(content, "cpu", {})


def test_no_scheduler_and_no_worker_are_errors_and_not_waits(farm, cluster):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))  # ours, and not listening
        with pytest.raises(surgery.SurgeryError, match="Cannot reach a Dask scheduler"):
            surgery.Cluster(f"127.0.0.1:{unused.getsockname()[1]}", timeout=0.5)
    while farm.workers:
        farm.kill()
    model = two_bits(Path("m.onnx"))
    with (
        surgery.Cluster(farm.address, timeout=1) as idle,
        pytest.raises(surgery.SurgeryError, match="no worker"),
    ):
        surgery.run(model, two_bits_samples(model), cluster=idle)


def test_the_command_starts_a_local_cluster(demo):
    words = [
        Path(sys.executable).with_name("surgery"),
        "run",
        "trains.switched.onnx",
        "--samples",
        "trains.csv",
    ]
    one, many = (
        subprocess.run([*words, *own], cwd=demo.folder, capture_output=True, text=True, check=True)
        for own in ([], ["--cluster", "local"])
    )
    assert (
        many.stdout == one.stdout
        and "Warning" not in many.stderr
        and "distributed" not in many.stderr
    )
