"""The GPU's code. What needs no GPU runs here on stand-ins; the rest skips without one."""

import contextlib
import ctypes
import json
import shutil
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from toys import bare, build, two_bits, two_bits_samples

import surgery
from surgery.concepts import cuda_kernel
from surgery.concepts.definition import defined_overlap
from surgery.concepts.overlap import overlap, side_weights
from surgery.graph.model import Gpu
from surgery.runtime import cuda, session

LACK = cuda.lack(0)
needs_gpu = pytest.mark.skipif(bool(LACK), reason=f"No GPU: {LACK}")

# The kernel's threads never wait for each other, so a loop over them is the same computation.
_ON_THE_CPU = """
#include <math.h>
#define __global__
#define __shared__ static
static struct { unsigned x; } blockIdx, threadIdx;
%s
extern "C" void launch(int blocks, int threads, const float* values, const float* weights,
                       int samples, long long stride, long long neurons, float shrink, float* out) {
    for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x)
        for (threadIdx.x = 0; threadIdx.x < threads; ++threadIdx.x)
            overlap(values, weights, samples, stride, neurons, shrink, out);
}
"""


class HostCupy:
    """As much of CuPy as the scan uses, in NumPy and the kernel's own source."""

    empty, asarray, asnumpy = map(staticmethod, (np.empty, np.asarray, np.asarray))

    def __init__(self, folder):
        self.folder, self.launches = folder, 0

    def RawKernel(self, source, name):
        (code := self.folder / "kernel.cpp").write_text(_ON_THE_CPU % source)
        subprocess.run(
            ["c++", "-O2", "-shared", "-fPIC", "-o", code.with_suffix(".so"), code], check=True
        )
        launch = ctypes.CDLL(code.with_suffix(".so")).launch

        def native(own):
            if isinstance(own, np.ndarray):
                return ctypes.c_void_p(own.ctypes.data)
            return np.ctypeslib.as_ctypes_type(own.dtype)(own.item())

        def kernel(grid, block, arguments):
            self.launches += 1
            launch(*grid, *block, *map(native, arguments))

        return kernel


@pytest.fixture(scope="module")
def host_cupy(tmp_path_factory):
    if not shutil.which("c++"):
        pytest.skip("No C++ compiler, to run the CUDA kernel's source on the CPU")
    return HostCupy(tmp_path_factory.mktemp("kernel"))


@pytest.fixture
def pretend(monkeypatch, host_cupy):
    """Gives a model that takes the GPU's path through our code, with the CPU behind it."""
    monkeypatch.setattr(cuda, "provider", lambda index: None)
    monkeypatch.setattr(cuda, "KIND", "cpu")
    monkeypatch.setattr(cuda, "using", lambda index: contextlib.nullcontext(host_cupy))
    monkeypatch.setattr(cuda, "viewed", lambda value, index: value.numpy())
    monkeypatch.setattr(cuda, "free_bytes", lambda index: 10**10)
    real = session.onnxruntime.InferenceSession
    monkeypatch.setattr(
        session.onnxruntime,
        "InferenceSession",
        lambda *own, providers, **others: real(*own, providers=providers[-1:], **others),
    )
    return lambda model, batch_bytes=2e8: replace(model, gpu=Gpu(0, batch_bytes))


def neurons(count):
    rng = np.random.default_rng(count)
    labels = rng.choice([1, -1, 0], count, p=[0.5, 0.4, 0.1])
    shifted = rng.normal(size=(count, 100)) + np.outer(labels, rng.uniform(0, 3, 100))
    odd = np.outer(labels, [0, 1, 1, 1, 3e38]).astype(np.float32)
    odd[np.flatnonzero(labels)[0], 2:4] = np.nan, np.inf
    kinds = shifted, np.maximum(shifted, 0), np.exp(shifted), shifted * 1e-9 + 1e-7, odd
    return np.hstack(kinds, dtype=np.float32), side_weights(labels)


@pytest.mark.parametrize("count", [24, 400])
def test_the_numba_kernel_keeps_to_the_definition(count):
    values, weights = neurons(count)
    misses = np.abs(overlap(values, weights) - defined_overlap(np, values, weights))
    assert misses.mean() < 0.005 and misses.max() < 0.05


@pytest.mark.parametrize("count", [24, 400])
def test_the_cuda_kernels_source_keeps_to_the_definition(host_cupy, count):
    values, weights = neurons(count)
    found = cuda_kernel.overlap_on_gpu(host_cupy, np.pad(values, ((0, 0), (0, 7))), weights, 405)
    assert found == pytest.approx(defined_overlap(np, values, weights), abs=1e-3)
    assert found[-5:] == pytest.approx([0, 1, 0, 0, 1], abs=1e-3)


def scanned(model, demo):
    samples = surgery.read_samples(
        model, demo.folder / "trains.csv", ["WarTrain"], preprocess="unit"
    )
    sites = list(surgery.inspect(model).sites)[-5:]
    scores = surgery.scan(model, samples, sites=sites).concepts["WarTrain"].scores
    return np.hstack([own.ravel() for own in scores.values()])


@pytest.mark.parametrize("batch_bytes", [2e8, 1e6])
def test_a_scan_binds_its_outputs_and_scores_them_in_place(pretend, host_cupy, demo, batch_bytes):
    model, before = surgery.trains_model(), host_cupy.launches
    assert np.abs(scanned(pretend(model, batch_bytes), demo) - scanned(model, demo)).mean() < 0.01
    assert host_cupy.launches > before


def test_many_trials_to_a_call_choose_the_same_neurons(pretend, monkeypatch, tmp_path):
    model, run, sizes = two_bits(tmp_path / "m.onnx"), session.Session.run, []
    samples = two_bits_samples(model, "A", "B")
    surgery.inject(model, samples, tmp_path / "one.onnx")

    def counted(own, feeds):
        sizes.extend(len(array) for name, array in feeds.items() if "mask" in name)
        return run(own, feeds)

    monkeypatch.setattr(session.Session, "run", counted)
    surgery.inject(pretend(model), samples, tmp_path / "many.onnx")
    assert (tmp_path / "one.onnx").read_bytes() == (tmp_path / "many.onnx").read_bytes()
    assert max(sizes) > 2 * len(samples)


@pytest.mark.parametrize("room", [3000, 0])
def test_running_out_of_memory_lowers_the_batch_size(pretend, monkeypatch, tmp_path, room):
    text = "g (float[N, 400] x) => (float[N, 400] y) { y = Relu(x) }"
    model, start = build(tmp_path / "m.onnx", text), session.Session.__init__
    samples = surgery.from_arrays(model, {"x": np.random.default_rng(0).normal(size=(4000, 400))})

    def cramped(own, *arguments, **options):
        start(own, *arguments, **options)
        real = own._session

        def run(names, feeds):
            if own._gpu and len(feeds["x"]) > room:
                raise RuntimeError("Failed to allocate memory for requested buffer of size 9")
            return real.run(names, feeds)

        own._session = SimpleNamespace(run=run)

    expected = surgery.run(model, samples).values
    monkeypatch.setattr(session.Session, "__init__", cramped)
    if room:
        assert np.array_equal(surgery.run(model=pretend(model), samples=samples).values, expected)
    else:
        with pytest.raises(surgery.SurgeryError, match="out of memory"):
            surgery.run(pretend(model), samples)


@pytest.mark.parametrize(
    ("count", "device", "message"),
    [
        (None, "cuda", "gpu extra"),
        (RuntimeError("cudaErrorInsufficientDriver"), "cuda", "nvidia-smi"),
        (1, "cuda:1", "1 GPU"),
        (None, "gpu", "Give auto, cpu, cuda"),
    ],
)
def test_cuda_that_cannot_be_had_is_an_error_and_auto_says_what_it_took(
    cli, monkeypatch, tmp_path, count, device, message
):
    def devices():
        if isinstance(count, Exception):
            raise count
        return count * (device != "auto")

    cupy = SimpleNamespace(
        cuda=SimpleNamespace(runtime=SimpleNamespace(getDeviceCount=devices)), __spec__=True
    )
    monkeypatch.setitem(sys.modules, "cupy", cupy if count else None)
    monkeypatch.setattr(cuda, "lack", cuda.lack.__wrapped__)
    monkeypatch.setattr(cuda.onnxruntime, "get_available_providers", lambda: [cuda.PROVIDER])
    np.savez(tmp_path / "x.npz", x=np.ones((2, 4), "f4"))
    words = "run", two_bits(tmp_path / "m.onnx").path, "--samples", tmp_path / "x.npz", "--json"
    done = cli(*words, "--device", device)
    assert done.exit_code == 1 and message in done.stderr
    device = "auto"
    done = cli(*words)
    assert "Running on the CPU" in done.stderr and json.loads(done.stdout)["device"] == "cpu"


@needs_gpu
def test_on_a_gpu_the_kernel_and_cupy_keep_to_the_definition():
    values, weights = neurons(400)
    with cuda.using(0) as cupy:
        resident = cupy.asarray(values)
        fused = cuda_kernel.overlap_on_gpu(cupy, resident, weights, values.shape[1])
        plain = cupy.asnumpy(defined_overlap(cupy, resident, cupy.asarray(weights)))
    assert plain == pytest.approx(defined_overlap(np, values, weights), abs=1e-6)
    assert fused == pytest.approx(plain, abs=1e-3)


@needs_gpu
def test_on_a_gpu_every_kind_of_job_matches_the_cpu(demo, tmp_path):
    cpu = surgery.trains_model()
    gpu = surgery.on_device(cpu, "cuda")
    assert np.abs(scanned(gpu, demo) - scanned(cpu, demo)).mean() < 0.01
    samples = surgery.read_samples(cpu, demo.folder / "trains.csv", ["WarTrain"], preprocess="unit")
    assert surgery.run(gpu, samples).values == pytest.approx(
        surgery.run(cpu, samples).values, abs=1e-4
    )
    assert surgery.inject(gpu, samples, tmp_path / "s.onnx").concepts["WarTrain"].verdict == "used"
    assert bare(tmp_path / "s.onnx").get_overridable_initializers()
    one = surgery.read_samples(cpu, demo.folder / "trains/005.png", preprocess="unit")
    for method in ("integrated-gradients", "occlusion"):
        ours, theirs = (surgery.explain(own, one, method).values["image"] for own in (gpu, cpu))
        assert np.linalg.norm(ours - theirs) < 0.01 * np.linalg.norm(theirs)
