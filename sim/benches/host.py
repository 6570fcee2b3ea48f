import random
from typing import Any

import cocotb
from cocotb.triggers import gather
from cocotbext.axi import AxiLiteBus, AxiLiteMaster, AxiResp

from cnp.hdl.host import EVENTS, Host
from cnp.microcode.commands import Region
from cnp.microcode.registers import (
    ADDRESS_BITS,
    IDENTITY,
    OFFSETS,
    REGION_ALIGNMENT,
    REGISTERS,
    Control,
    Fault,
    Status,
    base_register,
    size_register,
)
from cnp.sim.benches.axi import Registers, channels
from cnp.sim.benches.ports import attach, collect, test, tick, until

SETTINGS = [register.name for register in REGISTERS if register.writable and register.name != "control"]


async def start() -> tuple[Any, Registers]:
    block = await attach(Host)
    block.bus_idle.set(1)
    return block, Registers(AxiLiteMaster(AxiLiteBus.from_prefix(cocotb.top, "axi_"), block.clk))


async def read_all(registers: Registers) -> dict[str, int]:
    return dict(zip(OFFSETS, await gather(*map(registers.read, OFFSETS)), strict=True))


@test
async def only_settings_take_writes_and_only_their_strobed_bytes(_: object) -> None:
    block, registers = await start()
    expected = {register.name: register.reset for register in REGISTERS}
    expected |= {"identity": IDENTITY, "fingerprint": block.machine.fingerprint, **vars(block.machine)}
    assert await read_all(registers) == expected
    for name in random.sample([name for name in OFFSETS if name != "control"] * 3, 3 * len(OFFSETS) - 3):
        first = random.randrange(4)
        data = random.randbytes(random.randint(1, 4 - first))
        assert (await registers.master.write(OFFSETS[name] + first, data)).resp == AxiResp.OKAY
        if name in SETTINGS:
            stored = bytearray(expected[name].to_bytes(4, "little"))
            stored[first : first + len(data)] = data
            expected[name] = int.from_bytes(stored, "little")
    for offset in range(4 * len(REGISTERS), 1 << ADDRESS_BITS, 4):
        assert (await registers.master.write(offset, b"\xff" * 4)).resp == AxiResp.DECERR
        answer = await registers.master.read(offset, 4)
        assert (answer.resp, answer.data) == (AxiResp.DECERR, bytes(4))
    assert await read_all(registers) == expected


@test
@cocotb.parametrize(late=["aw", "w"])
async def takes_address_and_data_in_either_order(_: object, late: str) -> None:
    _block, registers = await start()
    channel = channels(registers.master)[late]
    channel.clear_pause_generator()
    channel.pause = True
    values = {name: random.getrandbits(32) for name in SETTINGS}
    writing = cocotb.start_soon(gather(*(registers.write(name, value) for name, value in values.items())))
    await tick(100)
    channel.pause = False
    await writing
    assert values.items() <= (await read_all(registers)).items()


@test
async def a_run_counts_and_is_done_once_the_bus_is_idle(_: object) -> None:
    block, registers = await start()
    await registers.write("interrupt_enable", 1)
    await registers.write(base_register(Region.WORK), 7 * REGION_ALIGNMENT)
    for length in (300, 100):
        running = collect(block.running)
        await registers.write(size_register(Region.WORK), length * REGION_ALIGNMENT)
        await registers.write("control", Control.START)
        await until(block.running)
        assert (await registers.read("status"), block.interrupt.get()) == (Status.BUSY, 0)
        await registers.write(size_register(Region.WORK), 0)  # a run keeps its regions
        events = [{name: random.getrandbits(field.width) for name, field in EVENTS} for _ in range(length)]
        for event in [*events, 0]:
            block.events.set(event)
            await tick()
        work = block.regions.get()[Region.WORK]
        assert (work.base, work.size) == (7, length)
        block.bus_idle.set(0)
        block.finished.set(1)
        await tick(50)
        assert not block.running and not block.interrupt
        block.finished.set(0)
        block.bus_idle.set(1)
        await until(block.interrupt)
        values = await read_all(registers)
        assert (values["status"], values["fault"]) == (Status.DONE, Fault.NONE)
        assert 0 <= values["cycles"] - len(running) - 50 < 5
        assert all(values[name] == sum(event[name] for event in events) for name, _ in EVENTS)
    await registers.write("control", Control.ACKNOWLEDGE)
    assert (await registers.read("status"), block.interrupt.get()) == (0, 0)


@test
async def keeps_the_first_fault_and_masks_the_interrupt(_: object) -> None:
    block, registers = await start()
    interrupts = collect(block.interrupt)
    for first, second in [(Fault.CPU_TRAP, Fault.READ_ERROR), (Fault.WRITE_ERROR, Fault.BAD_ADDRESS)]:
        await registers.write("control", Control.START)
        await until(block.running)
        for faults in ({first.name.lower(): 1}, {second.name.lower(): 1}, 0):
            block.faults.set(faults)
            await tick()
        await tick(10)
        assert (await registers.read("status"), await registers.read("fault")) == (Status.DONE, first)
    assert not interrupts
