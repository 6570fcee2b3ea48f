import random

import cocotb

from cnp.hdl.weights import WeightFetcher
from cnp.microcode.datapath import WEIGHT_FIFO_BEATS
from cnp.sim.benches.dram import beats_of, serve_reads
from cnp.sim.benches.ports import attach, receive, send, test, tick


@test
async def reads_ahead_no_more_than_fits(_: object) -> None:
    block = await attach(WeightFetcher)
    machine = block.machine
    contents = random.randbytes(4 * WEIGHT_FIFO_BEATS * machine.beat_bytes)
    asked = serve_reads(machine, block.dram, contents, idle=0.1)
    lengths = random.sample([1, 2, 15, 16, 17, 32, 33, 100, WEIGHT_FIFO_BEATS + 1], 9)
    streams = [{"weights": random.randrange(32) * machine.burst_bytes, "beats": beats} for beats in lengths]
    cocotb.start_soon(send(block.command, streams))

    await tick(2 * WEIGHT_FIFO_BEATS)
    assert WEIGHT_FIFO_BEATS // 2 < sum(map(len, asked)) < sum(lengths)
    for stream in streams:
        offsets = range(stream["weights"], len(contents), machine.beat_bytes)[: stream["beats"]]
        assert await receive(block.o, len(offsets)) == [beat["data"] for beat in beats_of(contents, offsets)]
    assert sum(map(len, asked)) == sum(lengths)
