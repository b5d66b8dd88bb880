"""Random numbers inside kernels, by SplitMix64. The state is element 0 of an array that the caller owns."""

import numpy as np
from numpy.typing import NDArray

from clp.numerics.jit import jit_inline, to_int64


@jit_inline
def _draw_bits(rng_state: NDArray[np.uint64]) -> np.uint64:
    rng_state[0] += np.uint64(0x9E3779B97F4A7C15)
    bits: np.uint64 = rng_state[0]
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    return (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)


@jit_inline
def draw_uniform(rng_state: NDArray[np.uint64]) -> float:
    """Return a number in [0, 1)."""
    return float(_draw_bits(rng_state) >> np.uint64(11)) * 2.0**-53


@jit_inline
def draw_integer(rng_state: NDArray[np.uint64], stop: int) -> int:
    """Return an integer in [0, `stop`), for `stop` up to 2**31."""
    return (to_int64(_draw_bits(rng_state) >> np.uint64(32)) * stop) >> 32
