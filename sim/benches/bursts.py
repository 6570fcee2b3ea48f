import random

import cocotb

from cnp.hdl.bursts import BurstSplitter
from cnp.microcode.commands import OFFSET_BITS, Element, Region
from cnp.sim.benches.dram import ELEMENT_BYTES, beat_offsets, elements_of, random_transfer
from cnp.sim.benches.ports import attach, receive, send, test


@test
async def covers_each_element_once(_: object) -> None:
    block = await attach(BurstSplitter)
    transfers = [
        random_transfer(random.choice(list(Element)), random.choice(list(Region))) for _ in range(100)
    ]
    cocotb.start_soon(send(block.command, transfers))
    for transfer in transfers:
        size, covered, final = ELEMENT_BYTES[Element(transfer["element"])], [], False
        while not final:
            [piece] = await receive(block.o, 1)
            place, offsets = piece.placement, beat_offsets(block.machine, piece.burst)
            assert piece.burst.address >> OFFSET_BITS == transfer["dram"] >> OFFSET_BITS
            for offset in range(offsets[0] + place.first_byte, offsets[-1] + place.last_byte + 1, size):
                address = (place.address + (offset - offsets[0]) // size) % block.machine.scratchpad_words
                covered.append((slice(offset, offset + size), address))
            final = place.final
        assert covered == list(elements_of(transfer))
