import random

from cnp.hdl.accumulator import Accumulator
from cnp.microcode.datapath import ACCUMULATOR_DEPTH, ACCUMULATOR_LATENCY, ACCUMULATOR_LEAD, REVISIT_CLOCKS
from cnp.sim.benches.ports import any_value, attach, chance, pipeline, test


@test
async def adds_up_with_the_closest_revisits(_: object) -> None:
    block = await attach(Accumulator)
    places = [0, ACCUMULATOR_DEPTH - 1, *random.sample(range(1, ACCUMULATOR_DEPTH - 1), REVISIT_CLOCKS)]
    totals: dict[int, int] = {}
    addresses: list[int] = []
    valids, firsts, sums, expected = [], [], [], []
    for _clock in range(1500):
        address = random.choice([place for place in places if place not in addresses[1 - REVISIT_CLOCKS :]])
        valid, first, value = chance(0.8), address not in totals or chance(0.2), any_value(42)
        if valid:
            totals[address] = value + (0 if first else totals[address])
            expected.append(totals[address])
        addresses.append(address)
        valids.append(valid)
        firsts.append(first)
        sums.append(value)
    [seen] = await pipeline(
        {
            block.valid: (0, valids),
            block.address: (0, addresses),
            block.first: (0, firsts),
            block.sum: (ACCUMULATOR_LEAD, sums),
        },
        {block.total: ACCUMULATOR_LEAD + ACCUMULATOR_LATENCY},
    )
    assert [total for total, valid in zip(seen, valids, strict=True) if valid] == expected
