import random
from itertools import chain

from cnp.hdl.window import Window
from cnp.microcode.datapath import NARROW_TAPS, READ_LATENCY, SIDE, TAPS, WIDE_TAPS, WINDOW_LATENCY
from cnp.sim.benches.ports import any_value, attach, chance, pipeline, test


def filled_taps(wide: int, reads: int = SIDE) -> int:
    """How many taps, from the first on, so many reads fill."""
    filled = set(chain(*(WIDE_TAPS if wide else NARROW_TAPS)[:reads]))
    return min(set(range(TAPS + 1)) - filled)


def random_read(valid: bool, **fixed: int) -> dict[str, int]:
    by_max = chance(0.3)
    wide = by_max or chance(0.4)
    width, height = random.choice([1, 10, 40, 1000]), random.randint(1, 30)
    return {
        "valid": valid,
        "wide": wide,
        "by_max": by_max,
        "opens": chance(0.3),
        "issues": chance(0.4),
        "taps": random.choice([filled_taps(wide), random.randint(1, filled_taps(wide))]),
        "x": random.choice([0, width]) + random.randint(-20, 20),
        "y": random.randint(-1, height),
        "width": width,
        "height": height,
    } | fixed


def shift_in(window: list[int], read: dict[str, int], words: list[int]) -> list[int]:
    chains = WIDE_TAPS if read["wide"] else NARROW_TAPS
    padding = -32768 if read["by_max"] else 0
    arrived = [
        word if 0 <= read["y"] < read["height"] and 0 <= read["x"] + lane < read["width"] else padding
        for lane, word in enumerate(words[: len(chains[0])])
    ]
    if read["by_max"] and not read["opens"]:
        arrived = list(map(max, arrived, window))
    older = [window[tap] for taps in chains[:-1] for tap in taps]
    moved = dict(zip(chain(*chains), arrived + older, strict=True))
    return [moved.get(tap, 0) for tap in range(TAPS)]


@test
async def pads_shifts_and_holds(_: object) -> None:
    block = await attach(Window)
    reads = [random_read(True, by_max=0, issues=0) for _ in range(SIDE)]  # flush the first contents
    reads += [random_read(chance(0.8)) for _ in range(600)]
    reads += [random_read(False) for _ in range(SIDE)]
    words = [[any_value(16) for _ in range(block.machine.banks)] for _ in reads]
    [seen] = await pipeline(
        {block.read: (0, reads), block.words: (READ_LATENCY, words)}, {block.taps: WINDOW_LATENCY}
    )

    window, held = [0] * TAPS, None
    for clock, read in enumerate(reads[:-SIDE]):
        if read["valid"]:
            window = shift_in(window, read, words[clock])
            if read["issues"]:
                held = window[: read["taps"]] + [0] * (TAPS - read["taps"])
        assert held in (None, [seen[clock + tap // SIDE][tap] for tap in range(TAPS)]), clock
