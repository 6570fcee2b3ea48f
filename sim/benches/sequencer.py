import random
from typing import Any

import cocotb

from cnp.hdl.cache import CACHE_BITS
from cnp.hdl.sequencer import Sequencer
from cnp.microcode import assembler as asm
from cnp.microcode.assembler import POINTER, VALUE, Code
from cnp.microcode.commands import PORT_BASE, STACK_BASE, STACK_BYTES
from cnp.sim.benches.dram import serve_reads
from cnp.sim.benches.ports import attach, collect, receive, test, tick

CACHE_BYTES = 1 << CACHE_BITS
PROGRAM_BYTES = 5 * CACHE_BYTES


async def boot(code: Code) -> tuple[Any, bytes]:
    block = await attach(Sequencer)
    program = asm.image(code + asm.spin())
    program += random.randbytes(PROGRAM_BYTES - len(program))
    serve_reads(block.machine, block.dram, program)
    return block, program


def echo(address: int) -> Code:
    """Sends the word at `address` to the port."""
    return asm.set_register(POINTER, address) + asm.load_word(VALUE, POINTER) + asm.to_port(0)


def poke(address: int, value: int, size: int = 4) -> Code:
    return (
        asm.set_register(POINTER, address)
        + asm.set_register(VALUE, value)
        + asm.store(VALUE, POINTER, size=size)
    )


@test
@cocotb.parametrize(stall=[0, 0.95])
async def sends_each_store_once(_: object, stall: float) -> None:
    stores = [(random.randrange(32), random.getrandbits(32)) for _ in range(100)]
    block, _program = await boot(
        [code for word, value in stores for code in asm.send({word: value}) + asm.to_port(word)]
    )
    seen = await receive(block.port, 2 * len(stores), stall)
    assert [(write.word, write.value) for write in seen] == [store for store in stores for _ in range(2)]
    await tick(50)
    assert not block.port.valid and not block.trap


@test
async def reads_constants_that_evict_its_own_code(_: object) -> None:
    addresses = [random.randrange(4) * CACHE_BYTES + 16 * n + 4 * random.randrange(8) for n in range(100)]
    block, program = await boot([code for address in addresses for code in echo(address)])
    seen = await receive(block.port, len(addresses))
    assert asm.image(write.value for write in seen) == b"".join(program[at : at + 4] for at in addresses)


@test
async def keeps_bytes_and_words_on_its_stack(_: object) -> None:
    top = STACK_BASE + STACK_BYTES - 4
    code = poke(STACK_BASE, 0x11223344) + poke(top, 0x55667788) + poke(top + 1, 0xAB, 1)
    block, _program = await boot(code + poke(STACK_BASE + 2, 0xCDEF, 2) + echo(STACK_BASE) + echo(top))
    assert [write.value for write in await receive(block.port, 2)] == [0xCDEF3344, 0x5566AB88]


MISTAKES = {
    "illegal_instruction": [asm.ILLEGAL_INSTRUCTION],
    "write_to_program": poke(0x100, 1),
    "stack_overrun": poke(STACK_BASE + STACK_BYTES, 1),
    "stack_underrun": poke(STACK_BASE - 4, 1),
    "byte_to_port": poke(PORT_BASE, 1, size=1),
    "read_from_port": echo(PORT_BASE),
    "misaligned": echo(0x102),
}


@test
@cocotb.parametrize(mistake=list(MISTAKES))
async def traps(_: object, mistake: str) -> None:
    block, _program = await boot(MISTAKES[mistake])
    traps = collect(block.trap)
    await tick(300)
    assert traps
