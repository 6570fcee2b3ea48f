"""A transfer is cut into bursts that cover each row exactly, and never leave an aligned block."""

from typing import Any

from amaranth import Cat, Signal, Value

from cnp.hdl.bursts import BurstSplitter
from cnp.hdl.parts import taken
from cnp.microcode.commands import OFFSET_BITS
from cnp.microcode.datapath import BURST_BEATS
from cnp.microcode.machine import Machine
from cnp.sim.formal.proof import Proof


def beat_bits(machine: Machine) -> int:
    return machine.beat_bytes.bit_length() - 1


def within_block(address: Value, extra_beats: Value, machine: Machine) -> Value:
    first = address[beat_bits(machine) : machine.burst_bytes.bit_length() - 1]
    return first + extra_beats < BURST_BEATS


def bursts(machine: Machine) -> Proof:
    block = BurstSplitter(machine)
    proof = Proof(block)
    m, inside, command, out = proof.m, proof.inside, block.command, block.o.payload
    proof.assume(proof.holds(command.valid, command.ready, command.payload))
    proof.assume(command.payload.length != 0, when=command.valid)

    # `next_byte` and `owed` say what is left of the row, by the bursts that have been offered.
    fresh = block.o.valid & ~proof.past(block.o.valid & ~block.o.ready)
    size = Cat(out.placement.last_byte, out.burst.extra_beats) - out.placement.first_byte + 1
    place: Any = inside["here"]
    here, row = place[:OFFSET_BITS], inside["row"][:OFFSET_BITS]
    next_byte, owed = Signal(OFFSET_BITS), Signal.like(command.payload.length)
    with m.If(inside.in_state("row")):
        m.d.sync += [next_byte.eq(row), owed.eq(command.payload.length)]
    with m.Elif(fresh):
        m.d.sync += [next_byte.eq(next_byte + size), owed.eq(owed - size)]
    cutting = inside.in_state("measure") | inside.in_state("emit")

    proof.claim(proof.holds(block.o.valid, block.o.ready, out))
    proof.claim(within_block(out.burst.address, out.burst.extra_beats, machine), when=block.o.valid)
    proof.claim(out.burst.address[OFFSET_BITS:] == command.payload.dram[OFFSET_BITS:], when=fresh)
    proof.claim(out.burst.address[:OFFSET_BITS] == next_byte, when=fresh)
    proof.claim(out.placement.first_byte == next_byte[: beat_bits(machine)], when=fresh)
    proof.claim((size > 0) & (size <= owed), when=fresh)
    proof.claim((size == owed) == ~cutting, when=fresh)

    left, room = inside["left"], inside["room"]
    proof.claim(command.valid, when=~inside.in_state("idle"))
    proof.claim((here == next_byte) & (left == owed), when=cutting & ~fresh)
    proof.claim(left != 0, when=cutting)
    proof.claim(room + here[: len(room) - 1] == machine.burst_bytes, when=cutting)
    proof.claim(inside["ends_row"] == (left <= room), when=inside.in_state("emit"))
    proof.reach(taken(block.o) & out.placement.final & (command.payload.length > machine.burst_bytes))
    return proof
