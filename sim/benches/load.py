import random

import cocotb

from cnp.hdl.load import LoadDma
from cnp.microcode.arithmetic import TABLE_SEGMENTS
from cnp.microcode.commands import Element
from cnp.microcode.datapath import TABLES
from cnp.sim.benches.dram import REGION_BYTES, elements_of, random_transfer, serve_reads
from cnp.sim.benches.ports import attach, collect, receive, send, test, tick


@test
@cocotb.parametrize(stall=[0, 0.6])
async def loads_words_bytes_and_tables(_: object, stall: float) -> None:
    block = await attach(LoadDma)
    contents = random.randbytes(REGION_BYTES)
    serve_reads(block.machine, block.dram, contents)
    segments = collect(block.table, when=lambda write: write.enable)
    tables = [
        {"dram": 256 * table, "scratchpad": table * TABLE_SEGMENTS, "length": 4 * TABLE_SEGMENTS}
        | {"element": Element.TABLE, "runs": 1, "sheets": 1}
        for table in range(TABLES)
    ]
    transfers = [random_transfer(random.choice([Element.WORD, Element.BYTE])) for _ in range(30)]
    transfers[10:10] = tables
    cocotb.start_soon(send(block.command, transfers))

    def stored(transfer: dict[str, int], signed: bool) -> list[tuple[int, int]]:
        return [
            (at, int.from_bytes(contents[place], "little", signed=signed))
            for place, at in elements_of(transfer)
        ]

    for transfer in transfers:
        written, notified = [], False
        while not notified:
            [write] = await receive(block.write, 1, stall)
            lanes = (lane for lane in range(len(write.words)) if write.mask >> lane & 1)
            written += [((write.address + n) % block.machine.scratchpad_words, write.words[n]) for n in lanes]
            notified = write.notify
        assert written == ([] if transfer in tables else stored(transfer, signed=True))
    await tick(4)
    expected = [segment for table in tables for segment in stored(table, signed=False)]
    assert [(write.index, write.segment.as_bits()) for write in segments] == expected
