import random
from typing import Any

from cnp.hdl.subsampler import Subsampler
from cnp.microcode.arithmetic import MAX_SUBSAMPLE, average_shift
from cnp.microcode.datapath import SUBSAMPLE_DEPTH, SUBSAMPLER_LATENCY
from cnp.sim.benches.arithmetic import merged
from cnp.sim.benches.ports import any_value, attach, chance, pipeline, test


@test
async def merges_interleaved_blocks(_: object) -> None:
    block = await attach(Subsampler)
    indices = [0, SUBSAMPLE_DEPTH // 2, SUBSAMPLE_DEPTH - 1]  # few, so that one often follows itself
    unfinished: dict[int, tuple[int, bool, list[int]]] = {}
    valids, activations = [chance(0.8) for _ in range(3000)], [any_value(16) for _ in range(3000)]
    merges: list[Any] = []
    expected = {}
    for clock, (valid, activation) in enumerate(zip(valids, activations, strict=True)):
        index = random.choice(indices)
        if not valid:
            merges.append({"index": index, "first": chance(0.5)})
            continue
        size, by_max, members = unfinished.setdefault(
            index, (random.randint(1, MAX_SUBSAMPLE**2), chance(0.5), [])
        )
        members.append(activation)
        first, last, shift = len(members) == 1, len(members) == size, 0 if by_max else average_shift(size)
        merges.append({"index": index, "first": first, "last": last, "by_max": by_max, "shift": shift})
        if last:
            expected[clock] = merged(unfinished.pop(index)[2], by_max, shift)
    [seen] = await pipeline(
        {block.valid: (0, valids), block.merge: (0, merges), block.activation: (0, activations)},
        {block.merged: SUBSAMPLER_LATENCY},
    )
    assert {clock: seen[clock] for clock in expected} == expected
