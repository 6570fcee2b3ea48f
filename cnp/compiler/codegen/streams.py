"""Writes a plan as the stream of pass headers, weights and constants that a CONVOLVE reads."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cnp.compiler.mapping.pieces import batch_weights, lanes
from cnp.compiler.mapping.plans import Batch, Plan
from cnp.compiler.tiling.buffers import Frame
from cnp.graph.fixed import FixedLayer, States
from cnp.microcode.arithmetic import TABLE_SEGMENTS
from cnp.microcode.commands import ADDRESS_BITS, PASS, PLANE
from cnp.microcode.machine import RING_DEPTH, TAPS


class Encoded(NamedTuple):
    content: bytes
    beats: NDArray[np.int64]  # of each pass, its header included
    filled: NDArray[np.int64]  # entries of the ring, by each pass
    released: NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class Stream:
    headers: list[dict[str, int]]
    entries: list[bytes]  # for each pass; empty where it uses those of the pass before
    beat_bytes: int

    @cached_property
    def ring_entries(self) -> int:
        return sum(
            header["groups"] for header, entry in zip(self.headers, self.entries, strict=True) if entry
        )

    def encode(self, brings: bool, leaves: bool) -> Encoded:
        """A command that `leaves` its weights in the ring spares the next one, which `brings` none."""
        groups = np.array([header["groups"] for header in self.headers])
        own = np.array([bool(entry) for entry in self.entries])
        last_user = np.append(own[1:], True)
        fresh, release, advance = own & brings, last_user & (not leaves), groups * last_user
        advance[-1] -= self.ring_entries * leaves
        parts = [
            PASS.to_bytes(header | {"fresh": new, "release": done, "advance": step % RING_DEPTH})
            + entry * int(new)
            for header, entry, new, done, step in zip(
                self.headers, self.entries, fresh, release, advance, strict=True
            )
        ]
        beats = np.array([len(part) // self.beat_bytes for part in parts])
        return Encoded(b"".join(parts), beats, groups * fresh, groups * release)


def table_bytes(knots: States) -> bytes:
    assert len(knots) == TABLE_SEGMENTS + 1
    return np.stack([knots[:-1], np.diff(knots)], axis=1).astype("<i2").tobytes()


def _constants(
    layer: FixedLayer, planes: range, groups: int, width: int, convolvers: int
) -> NDArray[np.int16]:
    """[groups, words]: the PLANE record of every convolver."""
    columns = [values[planes.start : planes.stop].tolist() for values in layer.constants.values()]
    records = [
        PLANE.to_bytes(dict(zip(layer.constants, row, strict=True))) for row in zip(*columns, strict=True)
    ]
    return _by_convolver(
        np.frombuffer(b"".join(records), "<i2").reshape(len(planes), -1), groups, width, convolvers
    )


def _by_convolver(rows: NDArray[np.int16], groups: int, width: int, convolvers: int) -> NDArray[np.int16]:
    """[planes, n] as [groups, convolvers, n], with zeros for the convolvers that idle."""
    spread = np.zeros((groups, convolvers, rows.shape[1]), "<i2")
    spread[np.divmod(np.arange(len(rows)), width)] = rows
    return spread


def _entries(plan: Plan, batch: Batch) -> list[bytes]:
    """What follows the header of each of a batch's passes."""
    piece, machine = plan.piece, plan.machine
    width = lanes(piece.layer, machine)
    flat = batch_weights(piece, batch.planes).reshape(len(batch.planes), -1)
    weights = _by_convolver(np.pad(flat, [(0, 0), (0, 1)]), batch.groups, width, machine.convolvers)
    words = np.zeros(
        (len(batch.cover.taps), batch.groups, machine.weight_beats(TAPS) * machine.beat_words), "<i2"
    )
    by_tap = weights[:, :, batch.cover.terms].transpose(2, 0, 3, 1)
    words[..., : machine.multipliers] = by_tap.reshape(*words.shape[:2], -1)
    sizes = machine.weight_beats(batch.cover.taps) * machine.beat_words
    entries = [entry[:, :size] for entry, size in zip(words, sizes, strict=True)]
    if piece.last:
        constants = _constants(piece.layer, batch.planes, batch.groups, width, machine.convolvers)
        entries[-1] = np.hstack([entries[-1], constants.reshape(batch.groups, -1)])
    return [entry.tobytes() for entry in entries]


def stream(plan: Plan, source: Frame, target: Frame) -> Stream:
    """Offsets count from the piece's first kernel row and column, and from its first output plane."""
    piece, machine, geometry = plan.piece, plan.machine, plan.piece.layer.geometry
    headers: list[dict[str, int]] = []
    entries: list[bytes] = []
    for batch in plan.batches:
        windows, first_plane = batch.cover, batch.planes.start - piece.planes.start
        start = geometry.target.first_plane + piece.planes.start
        lane = start % target.block if target.blocked else 0
        passes = zip(
            windows.corners.tolist(), windows.reads, plan.slides(windows.reads), windows.taps, strict=True
        )
        for index, ((row, block, word), reads, slide, taps) in enumerate(passes):
            top, left = row * geometry.dilation[0], word + batch.first_word
            offset = top * source.row_step + (block + batch.first_block) * source.block_step + left
            headers.append(
                {
                    "source": offset % (1 << ADDRESS_BITS),
                    "top": top,
                    "left": left,
                    "taps": taps,
                    "reads": reads,
                    "slide": slide,
                    "groups": batch.groups,
                    "lanes": (len(batch.planes) - 1) % lanes(piece.layer, machine) + 1,
                    "target": target.plane_offset(lane + first_plane) - lane,
                    "operand": first_plane,
                    "first": piece.first and index == 0,
                    "last": piece.last and index == len(windows.taps) - 1,
                }
            )
        entries += _entries(plan, batch)

    headers[-1]["final"] = True
    sizes = [(header["groups"], header["last"]) for header in headers]
    repeats = [False, *(this == before for before, this in pairwise(zip(sizes, entries, strict=True)))]
    return Stream(
        headers,
        [b"" if repeat else entry for entry, repeat in zip(entries, repeats, strict=True)],
        machine.beat_bytes,
    )
