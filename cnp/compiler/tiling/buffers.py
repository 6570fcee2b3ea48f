"""Parts of tensors on chip, and the transfers between them and DRAM."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from cnp.compiler.mapping.pieces import ceil_div, chunks
from cnp.compiler.mapping.plans import Source
from cnp.graph.geometry import Shape
from cnp.microcode.commands import LAYER, OFFSET_BITS, TRANSFER, Element
from cnp.microcode.machine import Machine
from cnp.program.executable import DramTensor

MOST_REPEATS = TRANSFER["runs"].values[-1]


class Box(NamedTuple):
    """A part of a tensor. Rows and columns may have a step."""

    rows: range
    columns: range
    channels: range


class BufferLayout(NamedTuple):
    """The arrangement of a buffer: [rows][blocks][columns][block], with gaps."""

    block: int
    blocked: bool
    block_step: int
    row_step: int
    words: int

    def channel_offset(self, channel: int) -> int:
        block, place = divmod(channel, self.block)
        return block * self.block_step + place if self.blocked else channel


def buffer_layout(extent: Shape, block: int | None, machine: Machine, written: bool) -> BufferLayout:
    """Room for boxes of `extent`. `block` is None if a pixel's channels all lie together."""
    rows, columns, channels = extent
    size = block or max(channels, 1)
    block_step = columns * size
    if written and block == 1 and machine.lanes > 1:  # the lanes need different banks
        block_step += (1 - block_step) % machine.banks
    row_step = ceil_div(channels, size) * block_step
    if written and rows > 1 and (row_step >= 4 * machine.banks or row_step % machine.banks == 0):
        # Results that go down a column must move through the banks, or they would shut a LOAD out.
        row_step += (machine.beat_words - row_step) % (2 * machine.beat_words)
    return BufferLayout(size, block is not None, block_step, row_step, rows * row_step)


def lane_skip(layout: BufferLayout, machine: Machine) -> int:
    """Lines of the scratchpad between the results of two lanes, where each channel lies on its own."""
    planar = layout.blocked and layout.block == 1 and machine.lanes > 1
    return layout.block_step // machine.banks * planar


def is_writable(layout: BufferLayout, machine: Machine) -> bool:
    return lane_skip(layout, machine) in LAYER["target_lane_skip"].values


@dataclass(frozen=True)
class Buffer:
    address: int
    layout: BufferLayout
    box: Box

    @property
    def source(self) -> Source:
        return Source(self.layout.block, self.layout.blocked, self.box.channels.start)

    def position(self, row: int, column: int) -> tuple[int, int]:
        """A pixel's row in the buffer, and its word in a row of a block. It may lie outside."""
        rows, columns, _ = self.box
        return (row - rows.start) // rows.step, (column - columns.start) // columns.step * self.layout.block

    def locate(self, row: int, column: int) -> int:
        """The address of a pixel's first channel."""
        line, word = self.position(row, column)
        return self.address + line * self.layout.row_step + word

    def channel_offset(self, channel: int) -> int:
        return self.layout.channel_offset(channel - self.box.channels.start)

    def words(self, first_row: int, last_row: int) -> range:
        """The addresses of these rows, as far as it holds them."""
        start, stop = self.position(first_row, 0)[0], self.position(last_row, 0)[0] + 1
        held = range(max(start, 0), min(stop, len(self.box.rows)))
        return range(
            self.address + held.start * self.layout.row_step, self.address + held.stop * self.layout.row_step
        )


class _Repeat(NamedTuple):
    times: int
    dram_step: int  # elements
    step: int


def _merge(repeats: list[_Repeat]) -> list[_Repeat]:
    merged = repeats[:1]
    for repeat in repeats[1:]:
        inner = merged[-1]
        if repeat[1:] == (inner.times * inner.dram_step, inner.times * inner.step):
            merged[-1] = inner._replace(times=inner.times * repeat.times)
        elif repeat.times > 1:
            merged.append(repeat)
    return merged


def _limit(
    dram: int, address: int, repeats: list[_Repeat], kept: int = 0
) -> Iterator[tuple[int, int, list[_Repeat]]]:
    """Splits a nest of repeats until one command can hold it."""
    if kept == len(repeats):
        yield dram, address, repeats[:2]
        return
    repeat = repeats[kept]
    for part in chunks(repeat.times, MOST_REPEATS if kept < 2 else 1):
        shorter = [*repeats[:kept], repeat._replace(times=len(part)), *repeats[kept + 1 :]]
        yield from _limit(
            dram + part.start * repeat.dram_step, address + part.start * repeat.step, shorter, kept + 1
        )


def transfers(tensor: DramTensor, buffer: Buffer, box: Box) -> Iterator[dict[str, int]]:
    """The fields of the LOADs or STOREs that move a box. Blocks move whole."""
    if not all(box):
        return
    chip, size = buffer.layout, tensor.element_bytes
    block_step = tensor.shape.columns * tensor.block
    row_step = tensor.blocks * block_step
    first_block, first_place = divmod(box.channels.start, tensor.block)
    length = tensor.block if chip.blocked else len(box.channels)
    blocks = ceil_div(len(box.channels), length)
    row, *repeats = _merge(
        [
            _Repeat(length, 1, 1),
            _Repeat(len(box.columns), box.columns.step * tensor.block, chip.block),
            _Repeat(blocks, block_step, chip.block_step),
            _Repeat(len(box.rows), box.rows.step * row_step, chip.row_step),
        ]
    )
    start = (
        box.rows.start * row_step + first_block * block_step + box.columns.start * tensor.block + first_place
    )
    corner = buffer.locate(box.rows.start, box.columns.start) + buffer.channel_offset(box.channels.start)
    for dram, address, nest in _limit(start, corner, repeats):
        rows, slices = [*nest, *[_Repeat(1, 0, 0)] * 2][:2]
        yield {
            "dram": (tensor.region << OFFSET_BITS) + tensor.offset + dram * size,
            "scratchpad": address,
            "element": Element.BYTE if size == 1 else Element.WORD,
            "length": row.times * size,
            "runs": rows.times,
            "dram_run_step": rows.dram_step * size,
            "run_step": rows.step,
            "sheets": slices.times,
            "dram_sheet_step": slices.dram_step * size,
            "sheet_step": slices.step,
        }
