"""The AXI4 master keeps the bus rules, whatever the units and the memory do, and through any halt.

It is assumed that the memory answers only what was asked, that the regions stay as they are, and that
each burst of a unit lies within an aligned block.
"""

from typing import Any

from amaranth import Cat, Mux, Signal, Value

from cnp.hdl import bus
from cnp.hdl.dram import ReadPort, WritePort
from cnp.hdl.parts import taken
from cnp.microcode.commands import OFFSET_BITS, WRITABLE, Region
from cnp.microcode.datapath import BURST_BEATS, OUTSTANDING_BURSTS
from cnp.microcode.machine import Machine
from cnp.sim.formal.bursts import beat_bits, within_block
from cnp.sim.formal.proof import Proof
from cnp.sim.formal.queue import Contents

PAGE_BYTES = 4096
INCREMENTING = 1
MOST_BEATS_OWED = 64
WRITE_DELAY = 3  # clocks from a burst's address to its first beat


def _addresses(
    proof: Proof, prefix: str, machine: Machine, allowed: tuple[Region, ...], answered: Value
) -> Signal:
    """The claims of AR and AW. Gives the number of bursts that were taken and not answered."""
    port = proof.inside.block
    valid, ready, address, length, size, kind = (
        getattr(port.axi, prefix + name) for name in ("valid", "ready", "addr", "len", "size", "burst")
    )
    proof.fix(port.regions)
    fresh = valid & ~proof.past(valid & ~ready)
    unanswered = proof.count(8, valid & ready, answered)

    inside = proof.inside.part("translator")
    translator = inside.block
    asked, translated = translator.item(inside["item"]).burst, translator.o.payload.burst

    # The unit's own address of the burst in each of the two later stages.
    checked, offered = Signal(32), Signal(32)
    with proof.m.If(inside["looked_up"] & ~inside["checked"]):
        proof.m.d.sync += checked.eq(asked.address)
    with proof.m.If(taken(translator.o)):
        proof.m.d.sync += offered.eq(checked)

    def in_its_region(address: Value, own: Value) -> Value:
        region, block = port.regions[own[OFFSET_BITS:]], own[bus.ALIGNMENT_BITS : OFFSET_BITS]
        placed = address[bus.ALIGNMENT_BITS :] == (region.base + block)[: len(region.base)]
        return own[OFFSET_BITS:].matches(*allowed) & (block < region.size) & placed

    proof.claim(proof.holds(valid, ready, Cat(address, length, size, kind)))
    proof.claim((length < BURST_BEATS) & (size == beat_bits(machine)) & (kind == INCREMENTING), when=valid)
    proof.claim(address[: beat_bits(machine)] == 0, when=valid)
    proof.claim(address[:12] + (length + 1) * machine.beat_bytes <= PAGE_BYTES, when=valid)
    proof.claim(in_its_region(address, offered) & within_block(address, length, machine), when=valid)
    proof.claim(~fresh, when=proof.past(port.halt))
    proof.claim(unanswered + valid <= OUTSTANDING_BURSTS)
    proof.claim(~valid & (unanswered == 0), when=port.idle)

    proof.claim(proof.inside["outstanding"] == unanswered + valid)
    proof.claim(within_block(asked.address, asked.extra_beats, machine), when=inside["looked_up"])
    proof.claim(
        inside["region"] == port.regions[asked.address[OFFSET_BITS:]].as_value(), when=inside["looked_up"]
    )
    proof.claim(within_block(translated.address, translated.extra_beats, machine), when=inside["checked"])
    proof.claim(in_its_region(translated.address, checked), when=inside["checked"] & inside["inside"])
    return unanswered


def _assume_blocks(proof: Proof, client: Any, machine: Machine) -> None:
    burst = client.burst.payload
    proof.assume(within_block(burst.address, burst.extra_beats, machine), when=client.burst.valid)


def read_port(machine: Machine) -> Proof:
    port = ReadPort(machine.bus_bits)
    proof, axi = Proof(port), port.axi
    for client in port.clients:
        _assume_blocks(proof, client, machine)
    answered = axi.rvalid & axi.rready & axi.rlast
    unanswered = _addresses(proof, "ar", machine, tuple(Region), answered)
    proof.assume(unanswered != 0, when=axi.rvalid)

    owners, _ = (Contents(proof, proof.inside.part(name)) for name in ("owners", "beats"))
    proof.claim(owners.level == unanswered + axi.arvalid)  # no burst loses its owner
    proof.claim(port.error == proof.past(axi.rvalid & axi.rready & axi.rresp[1]))
    proof.claim(sum(client.beat.valid for client in port.clients) <= 1)
    proof.reach(answered & port.halt)
    return proof


def _write_side(machine: Machine) -> tuple[Proof, Any, Value]:
    port = WritePort(machine.bus_bits)
    proof = Proof(port)
    _assume_blocks(proof, port.client, machine)
    return proof, port.axi, port.axi.bvalid & port.axi.bready


def write_addresses(machine: Machine) -> Proof:
    proof, axi, answered = _write_side(machine)
    unanswered = _addresses(proof, "aw", machine, WRITABLE, answered)
    proof.assume(unanswered != 0, when=axi.bvalid)
    notices = Contents(proof, proof.inside.part("notices"))
    proof.claim(notices.level == unanswered + axi.awvalid)  # no burst loses its notice
    proof.claim(proof.inside.block.error == proof.past(answered & axi.bresp[1]))
    proof.reach(answered & proof.inside.block.halt)
    return proof


def write_data(machine: Machine) -> Proof:
    """W brings exactly the beats that AW announces. It follows one of them, which the solver chooses."""
    proof, axi, _ = _write_side(machine)
    m, port = proof.m, proof.inside.block
    beat, fresh = axi.wvalid & axi.wready, axi.awvalid & ~proof.past(axi.awvalid & ~axi.awready)
    length = axi.awlen[: (BURST_BEATS - 1).bit_length()]  # the rest is proved to be zero above

    earlier, owed = Signal(range(MOST_BEATS_OWED)), Signal(range(MOST_BEATS_OWED))
    m.d.comb += owed.eq(earlier + Mux(fresh, length + 1, 0))
    m.d.sync += earlier.eq(owed - beat)
    following, ahead, is_last = Signal(), Signal.like(owed), Signal()
    index = proof.free(len(length))
    with m.If(following):
        m.d.sync += [following.eq(~beat | (ahead != 0)), ahead.eq(ahead - beat)]
    with m.Elif(fresh & (index <= length) & proof.free()):
        m.d.sync += [following.eq(1), ahead.eq(earlier + index - beat), is_last.eq(index == length)]

    proof.claim(proof.holds(axi.wvalid, axi.wready, Cat(axi.wdata, axi.wstrb, axi.wlast)))
    proof.claim(earlier != 0, when=axi.wvalid)
    proof.claim(axi.wlast == is_last, when=axi.wvalid & following & (ahead == 0))
    # Data does not wait for AWREADY, and after a halt not for the unit either.
    delayed = proof.streak((owed != 0) & (port.client.beat.valid | port.halt) & ~axi.wvalid)
    proof.claim(axi.wvalid, when=delayed >= WRITE_DELAY)

    beats, lengths = (Contents(proof, proof.inside.part(name)) for name in ("beats", "lengths"))
    position, length_offered = proof.inside["position"], proof.inside.part("lengths").block.o.valid
    held, ends_a_burst = beats.level, (ahead < beats.level) & beats[ahead[:3]][-1]
    for n in range(lengths.capacity):
        more = lengths[n] + 1 - (position if n == 0 else 0)
        held = (held + Mux(n < lengths.level, more, 0))[: len(owed)]
        ends_a_burst |= (n < lengths.level) & (ahead + 1 == held)
        proof.claim(
            (lengths[n] == length) & (n > 0 or ~length_offered), when=fresh & (lengths.level == n + 1)
        )
    proof.claim(lengths.level != 0, when=fresh)
    proof.claim(owed == held)
    proof.claim(position <= Mux(length_offered, lengths[0], 0))
    proof.claim((ahead < earlier) & (is_last == ends_a_burst), when=following)
    proof.claim(delayed <= WRITE_DELAY)
    proof.claim(beats.level != 0, when=delayed >= 2)
    proof.claim((beats.level != 0) | length_offered, when=delayed >= 1)
    proof.reach(beat & axi.wlast & following & (ahead == 0) & axi.awvalid & port.halt)
    return proof
