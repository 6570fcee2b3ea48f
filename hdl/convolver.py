"""One systolic 49-tap convolver."""

from typing import Any

from amaranth import Module, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from cnp.hdl.parts import activations, register
from cnp.microcode.arithmetic import ACCUMULATOR_BITS, ACTIVATION_BITS, WEIGHT_BITS
from cnp.microcode.datapath import CASCADE_LATENCY, SIDE, TAPS

CASCADE_SUM = signed(ACTIVATION_BITS + WEIGHT_BITS + 2)  # seven products of at most 2**30
SUM = signed(ACCUMULATOR_BITS)
WEIGHTS = data.ArrayLayout(signed(WEIGHT_BITS), TAPS)


class Convolver(wiring.Component):
    """A whole 7x7 kernel every clock: seven DSP cascades of seven taps, and a tree over their sums.

    Tap t is slice t // 7 of cascade t % 7.
    """

    words: In(activations(TAPS))  # tap t in stage t // 7
    weights: In(WEIGHTS)  # a clock after their words: the weight buffer's read register is the DSP's own
    addend: In(SUM)  # stage CASCADE_LATENCY: the bias and the scaled operand
    sum: Out(SUM)  # stage CONVOLVER_LATENCY

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        terms: list[Any] = []
        for cascade in range(SIDE):
            partial = None
            for skew, tap in enumerate(range(cascade, TAPS, SIDE)):
                word = register(m, self.words[tap], f"s{skew + 1}_word_{tap}")
                product = register(m, word * self.weights[tap], f"s{skew + 2}_product_{tap}")
                partial = product if partial is None else partial + product
                partial = register(m, partial, f"s{skew + 3}_partial_{tap}", CASCADE_SUM)
            terms.append(partial)

        terms, stage = [*terms, self.addend], CASCADE_LATENCY
        while len(terms) > 1:
            pairs, stage = [a + b for a, b in zip(terms[::2], terms[1::2], strict=True)], stage + 1
            terms = [
                register(m, pair, f"s{stage}_tree_{n}", signed(min(len(pair), ACCUMULATOR_BITS)))
                for n, pair in enumerate(pairs)
            ]
        m.d.comb += self.sum.eq(terms[0])
        return m
