"""A queue loses, repeats and reorders nothing, and passes items on without delay."""

from amaranth import Mux, Signal, Value

from cnp.hdl.parts import Queue, taken
from cnp.microcode.datapath import QUEUE_DEPTH
from cnp.sim.formal.proof import Inside, Proof

ITEM_BITS = 2  # each bit travels on its own


class Contents:
    """What a Queue holds. It claims that the queue's pointers agree with its level."""

    def __init__(self, proof: Proof, queue: Inside) -> None:
        inside = queue.part("fifo")
        self._fifo, self._storage, self._oldest = inside.block, inside.part("storage"), inside["consume"]
        self.level, self.capacity, depth = self._fifo.level, self._fifo.depth, queue.block.depth
        stored = inside["inner_level"]
        assert depth == 1 << len(self._oldest), "the addresses below wrap by themselves"
        proof.claim(stored <= depth)
        proof.claim(inside["produce"] == (self._oldest + stored)[: len(self._oldest)])

    def __getitem__(self, place: int | Value) -> Value:
        """Place 0 is the head."""
        offered = self._fifo.r_rdy
        stored = self._storage.word((self._oldest + place - offered)[: len(self._oldest)])
        return Mux(offered & (place == 0), self._fifo.r_data, stored)


def queue() -> Proof:
    """Follows one item, which the solver chooses, from end to end."""
    block = Queue(ITEM_BITS, QUEUE_DEPTH)
    proof = Proof(block, depth=3)
    contents = Contents(proof, proof.inside)
    held = proof.count(8, taken(block.i), taken(block.o))
    item = Signal(ITEM_BITS)
    chosen, following, ahead = follow(proof, taken(block.i), taken(block.o), held)
    with proof.m.If(chosen):
        proof.m.d.sync += item.eq(block.i.payload)

    proof.claim(block.o.payload == item, when=following & (ahead == 0) & block.o.valid)
    proof.claim(held != 0, when=block.o.valid)
    proof.claim(proof.holds(block.o.valid, block.o.ready, block.o.payload))
    proof.claim(block.i.ready, when=held < QUEUE_DEPTH)
    proof.claim(block.o.valid, when=proof.past(held > taken(block.o)))

    proof.claim(held == contents.level)
    proof.claim(contents[ahead] == item, when=following)
    proof.reach(following & (ahead == 0) & taken(block.o) & (held > 2))
    return proof


def follow(proof: Proof, enters: Value, leaves: Value, held: Value) -> tuple[Value, Signal, Signal]:
    """Picks any one item of a queue: a pulse as it enters, whether it is inside, and how many are ahead."""
    m = proof.m
    following, ahead = Signal(), Signal(8)
    chosen = enters & ~following & proof.free()
    with m.If(chosen):
        m.d.sync += [following.eq(1), ahead.eq(held - leaves)]
    with m.Elif(leaves):
        m.d.sync += [following.eq(following & (ahead != 0)), ahead.eq(ahead - 1)]
    proof.claim(ahead < held, when=following)
    return chosen, following, ahead
