import random

from cnp.hdl.function import Shifter
from cnp.microcode.arithmetic import SHIFT_BITS, Function
from cnp.microcode.datapath import SHIFTER_LATENCY
from cnp.sim.benches.arithmetic import clip, domain
from cnp.sim.benches.ports import any_value, attach, pipeline, test


@test
async def shifts_and_clips_to_the_domain(_: object) -> None:
    block = await attach(Shifter)
    functions = random.choices(list(Function), k=4000)
    totals = [any_value(48) for _ in functions]
    shifts = [random.randrange(1 << SHIFT_BITS) for _ in functions]
    seen = await pipeline(
        {
            block.total: (0, totals),
            block.shift: (0, shifts),
            block.function: (SHIFTER_LATENCY - 1, functions),
        },
        dict.fromkeys((block.argument, block.below, block.above), SHIFTER_LATENCY),
    )
    for total, shift, function, *outputs in zip(totals, shifts, functions, *seen, strict=True):
        shifted, (low, high) = total >> shift, domain(function)
        assert outputs == [clip(shifted, low, high), shifted < low, shifted > high], (total, shift, function)
