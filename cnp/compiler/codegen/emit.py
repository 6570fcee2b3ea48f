"""Turns the chosen stages into commands."""

from itertools import product

import numpy as np

from cnp.compiler.codegen.commands import Access, Command, Part
from cnp.compiler.codegen.convolve import Buffers, Convolves, TileSpan
from cnp.compiler.codegen.image import ConstantData
from cnp.compiler.codegen.streams import table_bytes
from cnp.compiler.mapping.layouts import Blocks
from cnp.compiler.mapping.pieces import Piece
from cnp.compiler.mapping.planner import Planner, Tile
from cnp.compiler.tiling.buffers import Box, Buffer, transfers
from cnp.compiler.tiling.fusion_groups import Reach, Span, held_planes, mean_tile, target_planes, written
from cnp.compiler.tiling.search import Arrangement, Placed
from cnp.graph.fixed import FixedLayer
from cnp.graph.geometry import Pair, Shape
from cnp.microcode.arithmetic import TABLE_SEGMENTS
from cnp.microcode.commands import Element, Opcode
from cnp.microcode.machine import TABLES
from cnp.program.executable import DramTensor


def _whole(shape: Shape) -> Box:
    return Box(*map(range, shape))


class Emitter:
    def __init__(
        self,
        arrangement: Arrangement,
        blocks: Blocks,
        dram: dict[str, DramTensor],
        data: ConstantData,
        planner: Planner,
    ) -> None:
        self.arrangement, self.blocks, self.dram, self.data = arrangement, blocks, dram, data
        self.convolves = Convolves(planner)
        self._tables: dict[bytes, int] = {}  # the slot of each loaded table, least recently used first
        self._commands: list[Command] = []

    def stage(self, placed: Placed) -> list[Command]:
        tiling, stage = placed.tiling, placed.tiling.stage
        tensors, rounds = stage.uses.graph.tensors, stage.rounds(tiling.split)
        spans = [stage.spans(axis, size) for axis, size in enumerate(tiling.size)]
        reaches = [[stage.reaches(pieces, axis, spans[axis]) for axis in (0, 1)] for pieces in rounds]
        planes = [held_planes(pieces, self.blocks) for pieces in rounds]
        typical = {
            layer: Tile(
                mean_tile((spans[0][layer], spans[1][layer])), tiling.warm, tiling.column_counts[layer]
            )
            for layer in stage.layers
        }
        buffers = {
            name: Buffer(*self.arrangement.residents[name], _whole(tensors[name].shape))
            for name in stage.resident
        }
        turns = dict.fromkeys(stage.tiled, 0)
        self._commands = []

        def hold(
            name: str, tile: Pair, reach: list[dict[str, Reach]], held: dict[str, range], label: str
        ) -> None:
            """Moves on to the tensor's other buffer, unless this one has the right box already."""
            box = Box(reach[0][name].at(tile[0]), reach[1][name].at(tile[1]), held[name])
            if name in buffers and buffers[name].box == box and all(box):
                return
            addresses = placed.addresses[name]
            buffers[name] = Buffer(addresses[turns[name] % len(addresses)], tiling.frames[name], box)
            turns[name] += 1
            if name in stage.loaded:
                self._transfer(Opcode.LOAD, label, name, buffers[name], box)

        last = stage.layers[-1]
        for tile in product(range(len(spans[0][last].stop)), range(len(spans[1][last].stop))):
            for pieces, reach, held in zip(rounds, reaches, planes, strict=True):
                for name in stage.tiled:
                    if name in held:
                        hold(name, tile, reach, held, pieces[0].layer.name)
                for piece in pieces:
                    span = (spans[0][piece.layer], spans[1][piece.layer])
                    self._piece(piece, span, tile, typical[piece.layer], buffers, stage.stored)
        return self._commands

    def _piece(
        self,
        piece: Piece,
        spans: tuple[Span, Span],
        tile: Pair,
        typical: Tile,
        held: dict[str, Buffer],
        stored: set[str],
    ) -> None:
        layer, geometry = piece.layer, piece.layer.geometry
        rows, columns = (
            TileSpan(*(int(edges[at]) for edges in span)) for span, at in zip(spans, tile, strict=True)
        )
        if rows.start == rows.stop or columns.start == columns.stop:
            return
        operand = held[geometry.operand.tensor] if geometry.operand and piece.last else None
        buffers = Buffers(held[geometry.source.tensor], operand, held[geometry.target.tensor])
        self._commands += self.convolves.commands(piece, buffers, rows, columns, typical, self._table(layer))
        if piece.last and geometry.target.tensor in stored:
            down, across = (written(layer, axis, span.fresh, span.stop) for axis, span in enumerate(spans))
            box = Box(down.at(tile[0]), across.at(tile[1]), target_planes(piece))
            self._transfer(Opcode.STORE, layer.name, geometry.target.tensor, buffers.target, box)

    def _transfer(self, opcode: Opcode, label: str, name: str, buffer: Buffer, box: Box) -> None:
        for fields in transfers(self.dram[name], buffer, box):
            extent = np.dot(
                [fields["runs"] - 1, fields["sheets"] - 1, 1],
                [fields["dram_run_step"], fields["dram_sheet_step"], fields["length"]],
            )
            ends: list[list[Access]] = [
                [("dram", range(fields["dram"], fields["dram"] + int(extent)))],
                [("scratchpad", buffer.words(box.rows[0], box.rows[-1]))],
            ]
            reads, writes = ends if opcode == Opcode.LOAD else ends[::-1]
            self._commands.append(Command(opcode, label, fields, reads, writes))
        if all(box):
            self._commands[-1].part = Part(name, buffer, box)

    def _table(self, layer: FixedLayer) -> int | None:
        """The slot of the layer's table, which is loaded if it is not there."""
        if layer.knots is None:
            return None
        content = table_bytes(layer.knots)
        slot = self._tables.pop(content, None)
        if slot is None:
            slot = (
                len(self._tables)
                if len(self._tables) < TABLES
                else self._tables.pop(next(iter(self._tables)))
            )
            fields = {
                "dram": self.data.add(content),
                "scratchpad": slot * TABLE_SEGMENTS,
                "element": Element.TABLE,
            }
            fields |= {"length": len(content), "runs": 1, "sheets": 1}
            self._commands.append(
                Command(Opcode.LOAD, layer.name, fields, [], [("tables", range(slot, slot + 1))])
            )
        self._tables[content] = slot
        return slot
