"""cocotbext-axi's models with random stalls, and a monitor for the rules that they do not check."""

import logging
import random
from collections.abc import Iterator
from typing import Any

import cocotb
from cocotbext.axi import MemoryRegion

from cnp.microcode.datapath import BURST_BEATS
from cnp.microcode.registers import OFFSETS
from cnp.sim.benches.ports import chance

PAYLOADS = {"ar": ("addr", "len"), "aw": ("addr", "len"), "w": ("data", "strb", "last")}


class Dram(MemoryRegion):
    """Starts as noise. A slave answers with an error where it is `broken`."""

    def __init__(self, size: int) -> None:
        super().__init__(size, mem=bytearray(random.randbytes(size)))
        self.broken = range(0)

    async def _read(self, address: int, length: int, **options: Any) -> bytes:
        self._check(address)
        return bytes(await super()._read(address, length, **options))

    async def _write(self, address: int, data: bytes, **options: Any) -> None:
        self._check(address)
        await super()._write(address, data, **options)

    def _check(self, address: int) -> None:
        if address in self.broken:
            raise OSError("broken memory")


def _stalls() -> Iterator[bool]:
    """Stretches of no, light and heavy stalling."""
    while True:
        rate = random.choice([0, 0, 0.2, 0.8])
        for _ in range(random.randint(1, 60)):
            yield chance(rate)


def channels(model: Any) -> dict[str, Any]:
    sides = [getattr(model, side) for side in ("read_if", "write_if") if hasattr(model, side)] or [model]
    return {
        name: getattr(side, f"{name}_channel")
        for side in sides
        for name in ("ar", "r", "aw", "w", "b")
        if hasattr(side, f"{name}_channel")
    }


def stall_at_random(model: Any) -> Any:
    logging.getLogger(f"cocotb.{cocotb.top._name}").setLevel(logging.ERROR)  # they log every burst
    for channel in channels(model).values():
        channel.set_pause_generator(_stalls())
    return model


class Registers:
    """The host, by the registers' names."""

    def __init__(self, master: Any) -> None:
        self.master = stall_at_random(master)

    async def read(self, name: str) -> int:
        value: int = await self.master.read_dword(OFFSETS[name])
        return value

    async def write(self, name: str, value: int) -> None:
        await self.master.write_dword(OFFSETS[name], int(value))


def monitor(prefix: str, names: tuple[str, ...], clock: Any, running: Any = lambda: True) -> None:
    """Checks a master's channels: bursts are short, and what is offered holds until it is taken."""

    async def watch(name: str) -> None:
        valid, ready, *payload = (
            getattr(cocotb.top, prefix + name + part) for part in ("valid", "ready", *PAYLOADS[name])
        )
        waiting = None
        while True:
            await clock.rising_edge
            offered = [int(signal.value) for signal in payload] if valid.value else None
            assert waiting in (None, offered) or not running(), f"{name.upper()} changed before it was taken"
            assert name == "w" or offered is None or offered[-1] < BURST_BEATS
            waiting = None if ready.value else offered

    for name in names:
        cocotb.start_soon(watch(name))
