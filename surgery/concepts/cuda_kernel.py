"""The overlap score in one CUDA kernel, for activations that are all on the GPU.

`definition.py` says what it computes. A thread takes one neuron, so a warp reads along memory. Its
histogram is a column of shared memory that no other thread touches.
"""

import functools
from typing import Any

import numpy as np

from surgery.concepts.definition import NARROWEST, NODES

THREADS = 128  # in a block, whose histograms then take 32 kB
SOURCE = (
    f"""
const int NODES = {NODES}, THREADS = {THREADS};
const float NARROWEST = {NARROWEST}f;
"""
    + r"""
extern "C" __global__ void overlap(
    const float* values, const float* weights, int samples, long long stride, long long neurons,
    float shrink, float* scores)
{
    __shared__ float histograms[NODES * THREADS];
    const long long neuron = (long long)blockIdx.x * THREADS + threadIdx.x;
    if (neuron >= neurons) return;
    const float* own = values + neuron;
    float* histogram = histograms + threadIdx.x;

    float low = 3.4e38f, high = -3.4e38f;
    bool finite = true;
    for (int sample = 0; sample < samples; ++sample) {
        if (weights[sample] == 0) continue;
        const float value = own[sample * stride];
        finite &= fabsf(value) <= 3.402823466e38f;
        low = fminf(low, value), high = fmaxf(high, value);
    }
    scores[neuron] = 0;
    const float half = 0.5f * high - 0.5f * low;  // the whole range could overflow
    if (!finite || !(half > 1e-36f)) return;

    for (int node = 0; node < NODES; ++node) histogram[node * THREADS] = 0;
    const float scale = (NODES - 1) / half;
    float present = 0, absent = 0, squares = 0;
    for (int sample = 0; sample < samples; ++sample) {
        const float weight = weights[sample];
        if (weight == 0) continue;
        const float place = (0.5f * own[sample * stride] - 0.5f * low) * scale;
        const int below = place < NODES - 2 ? (int)place : NODES - 2;
        histogram[below * THREADS] += weight * (below + 1 - place);
        histogram[(below + 1) * THREADS] += weight * (place - below);
        present += fmaxf(weight, 0) * place, absent += fmaxf(-weight, 0) * place;
        squares += fabsf(weight) * place * place;
    }
    const float variance = (squares - present * present - absent * absent) / 2;
    const float least = NARROWEST * (NODES - 1);
    const float squared = fmaxf(variance * shrink * shrink, least * least) - 1.0f / 6;

    // Gaussian taps by recurrence, out to four bandwidths.
    const int radius = (int)(4 * sqrtf(squared));
    const float decay = expf(-1 / squared);
    float norm = 0;
    for (int centre = -radius; centre < NODES + radius; ++centre) {
        const int first = centre > radius ? centre - radius : 0;
        const int last = centre + radius < NODES ? centre + radius : NODES - 1;
        const float offset = first - centre;
        float tap = expf(-offset * offset / (2 * squared));
        float ratio = expf(-(2 * offset + 1) / (2 * squared)), smooth = 0;
        for (int node = first; node <= last; ++node) {
            smooth += tap * histogram[node * THREADS];
            tap *= ratio, ratio *= decay;
        }
        norm += fabsf(smooth);
    }
    scores[neuron] = fminf(norm / sqrtf(6.2831853f * squared) / 2, 1);
}
"""
)


def overlap_on_gpu(cupy: Any, values: Any, weights: np.ndarray, neurons: int) -> np.ndarray:
    """Score the first columns of `values`, which is a C-ordered float32 CuPy array."""
    scores, shrink = cupy.empty(neurons, np.float32), (weights @ weights / 2) ** 0.2
    sizes = np.int32(len(values)), np.int64(values.shape[1]), np.int64(neurons)
    arguments = values, cupy.asarray(weights, np.float32), *sizes, np.float32(shrink), scores
    _kernel(cupy)((-(-neurons // THREADS),), (THREADS,), arguments)
    return np.asarray(cupy.asnumpy(scores))


@functools.cache
def _kernel(cupy: Any) -> Any:
    return cupy.RawKernel(SOURCE, "overlap")
