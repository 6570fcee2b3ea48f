"""Places in DRAM: the constant data that follows the code, and the tensors that leave the chip."""

from cnp.compiler.mapping.layouts import Blocks
from cnp.compiler.tiling.allocate import Arena
from cnp.compiler.tiling.fusion_groups import FusionGroup
from cnp.graph.uses import Uses
from cnp.microcode.commands import OFFSET_BITS, Region
from cnp.microcode.errors import CnpError
from cnp.microcode.registers import aligned
from cnp.program.executable import DramTensor

REGION_BYTES = 1 << OFFSET_BITS


def too_large(region: Region) -> CnpError:
    return CnpError(
        f"the network needs more than the {REGION_BYTES >> 20} MiB that its {region.name} memory can have"
    )


class ConstantData:
    """Weight streams, tables and constant tensors, each stored once."""

    def __init__(self) -> None:
        self._offsets: dict[bytes, int] = {}
        self.size = 0

    def add(self, content: bytes) -> int:
        if content not in self._offsets:
            self._offsets[content] = self.size
            self.size += aligned(len(content))
            if self.size >= REGION_BYTES:
                raise too_large(Region.PROGRAM)
        return self._offsets[content]

    def content(self) -> bytes:
        return b"".join(
            each for part in self._offsets for each in (part, bytes(aligned(len(part)) - len(part)))
        )


def place_tensors(
    uses: Uses, blocks: Blocks, fusion_groups: list[FusionGroup], data: ConstantData
) -> dict[str, DramTensor]:
    graph = uses.graph
    lives: dict[str, range] = {}
    for index, fused in enumerate(fusion_groups):
        for name in [*fused.loaded, *sorted(fused.stored)]:
            lives[name] = range(lives.get(name, range(index, index)).start, index + 1)
    regions = dict.fromkeys(graph.outputs, Region.OUTPUT) | dict.fromkeys(graph.inputs, Region.INPUT)
    states = graph.feedback.values()
    regions |= dict.fromkeys(states, Region.WORK)
    lives |= dict.fromkeys(states, range(len(fusion_groups)))  # and on, from run to run
    arenas = {region: Arena(REGION_BYTES) for region in Region}

    placed = {}
    for name in regions | lives:
        if name in graph.feedback:
            continue
        tensor = graph.tensors[name]
        region = regions.get(name, Region.PROGRAM if name in graph.constants else Region.WORK)
        form = (tensor.shape, blocks[name] or tensor.shape.channels, tensor.bits // 8)
        stored = DramTensor(region, 0, *form)
        if region == Region.PROGRAM:
            offset = data.add(stored.pack(graph.constants[name]))
        elif arenas[region].place(
            name, aligned(stored.size), lives[name] if region == Region.WORK else range(1)
        ):
            offset = arenas[region].places[name].start
        else:
            raise too_large(region)
        placed[name] = DramTensor(region, offset, *form)
    return placed | {kept: placed[state] for kept, state in graph.feedback.items()}
