import math

from cnp.hdl.convolver import Convolver
from cnp.microcode.datapath import CASCADE_LATENCY, CONVOLVER_LATENCY, SIDE, TAPS
from cnp.sim.benches.ports import any_value, attach, pipeline, test


def skewed(windows: list[list[int]]) -> list[list[int]]:
    """Each further seven taps come a clock later."""
    clocks = range(len(windows) + SIDE - 1)
    return [[windows[(clock - tap // SIDE) % len(windows)][tap] for tap in range(TAPS)] for clock in clocks]


@test
async def finishes_a_kernel_every_clock(_: object) -> None:
    block = await attach(Convolver)
    words = [[-32768] * TAPS, [-32768] * TAPS] + [[any_value(16) for _ in range(TAPS)] for _ in range(300)]
    weights = [[-32768] * TAPS, [32767] * TAPS] + [[any_value(16) for _ in range(TAPS)] for _ in range(300)]
    addends = [any_value(47) for _ in words]
    [sums] = await pipeline(
        {
            block.words: (0, skewed(words)),
            block.weights: (1, skewed(weights)),
            block.addend: (CASCADE_LATENCY, addends),
        },
        {block.sum: CONVOLVER_LATENCY},
    )
    assert sums == [
        sum(map(math.prod, zip(window, kernel, strict=True))) + addend
        for window, kernel, addend in zip(words, weights, addends, strict=True)
    ]
