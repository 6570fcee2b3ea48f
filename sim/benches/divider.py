import random

from cnp.hdl.divider import Divider
from cnp.microcode.arithmetic import Function
from cnp.microcode.datapath import DIVIDER_LATENCY
from cnp.sim.benches.arithmetic import apply, clip, domain
from cnp.sim.benches.ports import any_value, attach, chance, pipeline, test


@test
async def mixes_quotients_and_roots(_: object) -> None:
    block = await attach(Divider)
    functions = random.choices([Function.QUOTIENT, Function.ROOT], k=3000)
    operands = [any_value(16) for _ in functions]
    arguments = [
        clip(operand * 128 + random.randint(-1, 1) if chance(0.1) else any_value(24), *domain(function))
        for function, operand in zip(functions, operands, strict=True)  # 128 is where a quotient overflows
    ]
    roots = [function == Function.ROOT for function in functions]
    [results] = await pipeline(
        {block.argument: (0, arguments), block.operand: (0, operands), block.root: (0, roots)},
        {block.result: DIVIDER_LATENCY},
    )
    assert results == list(map(apply, functions, arguments, operands))
