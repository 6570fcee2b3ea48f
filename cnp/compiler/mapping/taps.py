"""Tap mapping: puts the weights that are not zero on the taps, in as few passes as it can.

On chip, a row of a tensor holds its blocks one after another, and a block holds its channels pixel
by pixel. So a kernel is a set of points (kernel row, block, word), and one pass of the window takes
a few reads of neighbouring words from it.
"""

from dataclasses import dataclass
from enum import Enum
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cnp.microcode.datapath import NARROW_TAPS, SIDE, TAPS, WIDE_READ, WIDE_TAPS


class Axis(Enum):
    """Along what the reads of one window follow each other."""

    ROWS = 0
    BLOCKS = 1
    WORDS = 2


class Mode(NamedTuple):
    axis: Axis
    width: int  # words of a read that enter the window


ROW_MODES = (Mode(Axis.ROWS, WIDE_READ), Mode(Axis.ROWS, SIDE))
BLOCK_MODES = (Mode(Axis.BLOCKS, WIDE_READ), Mode(Axis.BLOCKS, SIDE))
WORD_MODE = Mode(Axis.WORDS, WIDE_READ)


@dataclass(frozen=True)
class TapMapping:
    """An array element for each pass."""

    corners: NDArray[np.int64]  # [passes, 3]: kernel row, block and word of the first read
    reads: NDArray[np.int64]
    taps: NDArray[np.int64]
    terms: NDArray[np.int64]  # [passes, 49]: each tap's index in the flat kernel, or -1 for none


def _clusters(values: NDArray[np.int64], span: int) -> list[tuple[int, int]]:
    """Cuts sorted values, greedily, into slices whose values lie less than `span` apart."""
    slices, start = [], 0
    while start < len(values):
        stop = int(values.searchsorted(values[start] + span))
        slices.append((start, stop))
        start = stop
    return slices


def _gather(order: NDArray[np.int64], values: NDArray[np.int64], span: int) -> list[NDArray[np.int64]]:
    order = order[values[order].argsort(kind="stable")]
    return [order[start:stop] for start, stop in _clusters(values[order], span)]


@lru_cache(maxsize=4096)
def map_taps(
    used: bytes, shape: tuple[int, int, int], first_channel: int, block: int, dilation: int, mode: Mode
) -> TapMapping:
    """`used` marks the terms of a kernel of `shape` [channels, rows, columns] that have a weight."""
    terms = np.flatnonzero(np.frombuffer(used, bool))
    if not len(terms):  # the bias still has to go through
        one = np.ones(1, np.int64)
        return TapMapping(np.zeros((1, 3), np.int64), one, one, np.full((1, TAPS), -1))
    channel, row, column = np.unravel_index(terms, shape)
    blocks, place = np.divmod(channel + first_channel, block)
    points = np.stack([row, blocks, column * dilation * block + place])
    tap_of = np.array(WIDE_TAPS if mode.width == WIDE_READ else NARROW_TAPS)
    spans = [len(tap_of) if mode.axis == axis else 1 for axis in Axis]
    spans[-1] *= mode.width

    windows = [np.arange(len(terms))]
    for axis in sorted(range(len(Axis)), key=lambda axis: (axis == Axis.WORDS.value, spans[axis])):
        windows = [part for window in windows for part in _gather(window, points[axis], spans[axis])]

    corners, reads, taps, table = [], [], [], np.full((len(windows), TAPS), -1)
    for index, window in enumerate(windows):
        corner = points[:, window].min(axis=1)
        offsets = points[:, window] - corner[:, None]
        read = offsets[0] + offsets[1] + offsets[2] // mode.width
        tap = tap_of[read.max() - read, offsets[2] % mode.width]
        table[index, tap] = terms[window]
        corners.append(corner)
        reads.append(read.max() + 1)
        taps.append(tap.max() + 1)
    return TapMapping(np.array(corners), np.array(reads), np.array(taps), table)
