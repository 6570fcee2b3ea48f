"""The burst reader and writer behind the arbiter, under random bursts and stalls."""

import random
from collections import deque

import pytest
from amaranth import Module
from amaranth.lib import wiring
from amaranth.sim import Simulator

from cnp.boards.arty.bursts import BurstReader, BurstWriter
from cnp.boards.arty.lines import LINE_BYTES, MAX_READS, MEMORY_BYTES, Arbiter

SPAN = 1024
DECERR = 3


class Bench:
    def __init__(self, bits, stall):
        self.size, self.stall, self.rng = bits // 8, stall, random.Random(bits)
        self.memory = bytearray(self.rng.randbytes(SPAN))
        self.most_reads = 0
        self.m = m = Module()
        m.submodules.writer = self.writer = BurstWriter(bits)
        m.submodules.reader = self.reader = BurstReader(bits)
        m.submodules.arbiter = self.arbiter = Arbiter(2)
        for unit, client in zip((self.writer, self.reader), self.arbiter.clients, strict=True):
            wiring.connect(m, unit.lines, client)

    def run(self, *benches, latency=10):
        async def memory(ctx):
            request, reply, answers = self.arbiter.memory.request, self.arbiter.memory.reply, deque()
            for now in range(20_000):
                ctx.set(request.ready, ready := self.rng.random() >= self.stall)
                ctx.set(reply.valid, offered := bool(answers) and answers[0][0] <= now)
                ctx.set(reply.payload, answers[0][1] if offered else 0)
                *_, valid, asked, answered = await ctx.tick().sample(
                    request.valid, request.payload, reply.ready
                )
                if offered and answered:
                    answers.popleft()
                start = asked.line * LINE_BYTES
                if valid and ready and asked.write:
                    for n, byte in enumerate(asked.data.to_bytes(LINE_BYTES, "little")):
                        if asked.strobes >> n & 1:
                            self.memory[start + n] = byte
                elif valid and ready:
                    line = int.from_bytes(self.memory[start : start + LINE_BYTES], "little")
                    answers.append((now + latency, line))
                    self.most_reads = max(self.most_reads, len(answers))
            pytest.fail("the bus hangs")

        simulator = Simulator(self.m)
        simulator.add_clock(1e-8)
        simulator.add_testbench(memory, background=True)
        for bench in benches:
            simulator.add_testbench(bench)
        simulator.run()

    async def transfer(self, ctx, axi, channel, *sampled, **driven):
        """One handshake, after a random pause."""
        ours, theirs = (getattr(axi, channel + name) for name in ("valid", "ready"))
        if channel in "rb":
            ours, theirs = theirs, ours
        while self.rng.random() < self.stall:
            await ctx.tick()
        for name, value in driven.items():
            ctx.set(getattr(axi, channel + name), value)
        ctx.set(ours, 1)
        values = await ctx.tick().sample(*(getattr(axi, channel + name) for name in sampled)).until(theirs)
        ctx.set(ours, 0)
        return values

    async def write(self, ctx, address, beats):
        await self.transfer(ctx, self.writer.axi, "aw", addr=address, len=len(beats) - 1)
        for n, (data, strobes) in enumerate(beats):
            word = int.from_bytes(data, "little")
            await self.transfer(ctx, self.writer.axi, "w", data=word, strb=strobes, last=n == len(beats) - 1)
        return (await self.transfer(ctx, self.writer.axi, "b", "resp"))[0]

    async def ask(self, ctx, address, count):
        await self.transfer(ctx, self.reader.axi, "ar", addr=address, len=count - 1)

    async def collect(self, ctx, count):
        beats = [await self.transfer(ctx, self.reader.axi, "r", "data", "last", "resp") for _ in range(count)]
        assert [last for _, last, _ in beats] == [0] * (count - 1) + [1]
        return b"".join(data.to_bytes(self.size, "little") for data, *_ in beats), {
            resp for *_, resp in beats
        }


@pytest.mark.parametrize("bits", [64, 128])
@pytest.mark.parametrize("stall", [0, 0.5])
def test_what_has_been_answered_reads_back_and_nothing_else_changes(bits, stall):
    bench = Bench(bits, stall)
    rng, size, expected = bench.rng, bench.size, bytearray(bench.memory)

    async def master(ctx):
        for count in (*range(1, 17), 1, 1, 2, 2, 3, 3):
            address = size * rng.randrange(SPAN // size - count)
            beats = [(rng.randbytes(size), rng.getrandbits(size)) for _ in range(count)]
            assert await bench.write(ctx, address, beats) == 0
            for number, (data, strobes) in enumerate(beats):
                for n in range(size):
                    if strobes >> n & 1:
                        expected[address + number * size + n] = data[n]
            await bench.ask(ctx, address, count)
            assert await bench.collect(ctx, count) == (expected[address : address + count * size], {0})
        assert await bench.write(ctx, MEMORY_BYTES, [(bytes(size), -1)] * 3) == DECERR
        await bench.ask(ctx, MEMORY_BYTES, 3)
        assert (await bench.collect(ctx, 3))[1] == {DECERR}

    bench.run(master)
    assert bench.memory == expected


@pytest.mark.parametrize("bits", [64, 128])
def test_reads_in_flight_reach_their_limit_and_never_pass_it(bits):
    bench = Bench(bits, 0)
    addresses = [bench.size * n for n in range(12)]

    async def asking(ctx):
        for address in addresses:
            await bench.ask(ctx, address, 16)

    async def collecting(ctx):
        for address in addresses:
            assert await bench.collect(ctx, 16) == (bench.memory[address : address + 16 * bench.size], {0})

    bench.run(asking, collecting, latency=200)
    assert bench.most_reads == MAX_READS
