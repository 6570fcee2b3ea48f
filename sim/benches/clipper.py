import random

from cnp.hdl.function import RESULT
from cnp.hdl.subsampler import Clipper
from cnp.microcode.datapath import CLIPPER_LATENCY
from cnp.sim.benches.arithmetic import clip
from cnp.sim.benches.ports import any_value, attach, pipeline, test


@test
async def clips_and_says_so(_: object) -> None:
    block = await attach(Clipper)
    lows, highs = zip(*(sorted([any_value(16), any_value(16)]) for _ in range(1000)), strict=True)
    results = [
        random.choice([low - 1, low, high, high + 1, any_value(16), any_value(RESULT.width)])
        for low, high in zip(lows, highs, strict=True)
    ]
    seen = await pipeline(
        {block.result: (0, results), block.low: (0, lows), block.high: (0, highs)},
        {block.activation: CLIPPER_LATENCY} | dict.fromkeys((block.below, block.above), CLIPPER_LATENCY - 1),
    )
    for result, low, high, *outputs in zip(results, lows, highs, *seen, strict=True):
        assert outputs == [clip(result, low, high), result < low, result > high]
