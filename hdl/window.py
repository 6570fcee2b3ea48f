"""The 49 words that all convolvers see."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, signed
from amaranth.lib import data
from amaranth.lib.wiring import In, Out

from cnp.hdl.parts import ACTIVATION, Block, Delays, activations, register, struct
from cnp.microcode.commands import PASS, TILE
from cnp.microcode.datapath import NARROW_TAPS, READ_LATENCY, SIDE, TAPS, WIDE_READ, WIDE_TAPS
from cnp.microcode.machine import Machine


def window_read(machine: Machine) -> data.StructLayout:
    """A read on its way from the scratchpad. Words outside `height` and `width` are padding."""
    return struct(
        valid=1,
        wide=1,
        by_max=1,  # keep the greater of each word and the one before, unless this read `opens`
        opens=1,
        issues=1,  # this read completes a window, which goes to the convolvers
        taps=PASS["taps"].bits,
        x=signed(TILE["left"].bits),
        y=signed(TILE["top"].bits),
        width=machine.address_bits + 1,
        height=TILE["height"].bits,
    )


class Window(Block):
    """Shifts reads in, 7 or 16 words at a time, and holds a whole window while the next one fills.

    Each further seven taps come a clock later, which is the skew of the convolvers' cascades.
    """

    def __init__(self, machine: Machine) -> None:
        super().__init__(
            machine,
            read=In(window_read(machine)),  # stage 0: what the scratchpad has been asked for
            words=In(activations(machine.banks)),  # stage READ_LATENCY: its answer
            taps=Out(activations(TAPS)),  # taps 0 to 6 in stage WINDOW_LATENCY
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        reads = Delays(m, self.read, "read")

        s2_in_rows = register(m, (reads[1].y >= 0) & (reads[1].y < reads[1].height), "s2_in_rows")
        s2_start = register(m, -reads[1].x, "s2_start")  # the first of the read's words inside the source
        s2_stop = register(m, reads[1].width - reads[1].x, "s2_stop")

        def exceeds(count: Signal, n: int) -> Any:
            """count > n, arranged so that the words share the look at the upper bits."""
            return ~count[-1] & (count[4:].any() | (count[:4] > n))

        inside = Cat(s2_in_rows & ~exceeds(s2_start, n) & exceeds(s2_stop, n) for n in range(WIDE_READ))
        mask = Delays(m, inside, "inside", 2)[READ_LATENCY]
        by_max, arrived = reads[READ_LATENCY].by_max, []
        for n in range(WIDE_READ):
            # Padding is 0, or for a maximum the lowest value; they differ in the sign alone.
            word = self.words[n]
            masked = Cat(Mux(mask[n], word[:-1], 0), Mux(mask[n], word[-1], by_max))
            arrived.append(register(m, masked, f"s{READ_LATENCY + 1}_word_{n}", ACTIVATION))

        read, full = reads[READ_LATENCY + 1], READ_LATENCY + 2
        filling = [Signal(ACTIVATION, name=f"s{full}_tap_{tap}", reset_less=True) for tap in range(TAPS)]

        def sources(chains: tuple[tuple[int, ...], ...]) -> dict[int, Signal]:
            younger = [arrived, *([filling[tap] for tap in taps] for taps in chains)]
            return {
                tap: words[n]
                for taps, words in zip(chains, younger, strict=False)
                for n, tap in enumerate(taps)
            }

        narrow, wide = sources(NARROW_TAPS), sources(WIDE_TAPS)
        for tap, word in enumerate(filling):
            keeps = read.by_max & ~read.opens & (word > arrived[tap]) if tap < WIDE_READ else 0
            one_source = wide.get(tap, narrow[tap]) is narrow[tap]
            with m.If(Mux(keeps, 0, read.valid)):
                m.d.sync += word.eq(narrow[tap] if one_source else Mux(read.wide, wide[tap], narrow[tap]))

        ends = read.valid & read.issues
        issues = register(m, ends, f"s{full}_issues")
        unused = register(m, Cat(ends & (read.taps <= tap) for tap in range(TAPS)), f"s{full}_unused")
        for skew in range(SIDE):
            held = Signal(activations(SIDE), name=f"s{full + 1}_slice_{skew}", reset_less=True)
            for tap, word in enumerate(held, skew * SIDE):
                with m.If(unused[tap]):
                    m.d.sync += word.eq(0)
                with m.Elif(issues):
                    m.d.sync += word.eq(filling[tap])
            skewed = Delays(m, held, f"slice_{skew}", full + 1, flip_flops=True)[full + 1 + skew]
            m.d.comb += self.taps.as_value().word_select(skew, SIDE * ACTIVATION.width).eq(skewed)
        return m
