import random
from typing import Any

import cocotb

from cnp.hdl.cache import CACHE_BITS, Cache
from cnp.microcode.commands import STACK_BASE, STACK_BYTES
from cnp.sim.benches.dram import serve_reads
from cnp.sim.benches.ports import attach, chance, test, tick, until

CACHE_BYTES = 1 << CACHE_BITS
CODE_BYTES = 3 * CACHE_BYTES


async def show(block: Any, address: int) -> None:
    """As the CPU does: an address comes a clock before its request."""
    block.next_address.set(address)
    await tick()
    block.address.set(address)


async def fetch(block: Any, address: int) -> bytes:
    await show(block, address)
    block.fetching.set(1)
    await until(block.hit)
    block.fetching.set(0)
    return int(block.word.get()).to_bytes(4, "little")


@test
@cocotb.parametrize(idle=[0, 0.6])
async def follows_jumps_while_the_stack_is_in_use(_: object, idle: float) -> None:
    block = await attach(Cache)
    program, line = random.randbytes(CODE_BYTES + CACHE_BYTES), block.machine.burst_bytes
    serve_reads(block.machine, block.dram, program, idle)
    stack: dict[int, int] = {}
    address = 0
    for _access in range(1500):
        assert await fetch(block, address) == program[address : address + 4], hex(address)
        jump = random.choice([0, CACHE_BYTES, -CACHE_BYTES]) + 4 * random.randint(-2 * line, 2 * line)
        address = (address + (jump if chance(0.1) else 4)) % CODE_BYTES
        if chance(0.3):
            place = STACK_BASE + random.choice([0, 4, STACK_BYTES // 2, STACK_BYTES - 4])
            await show(block, place)
            block.written.set(value := random.getrandbits(32))
            block.strobes.set(0b1111)
            await tick()
            block.strobes.set(0)
            assert block.word.get() == stack.get(place, block.word.get())
            stack[place] = value
