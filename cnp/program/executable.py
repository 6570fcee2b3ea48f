"""What the scheduler makes for one machine: a memory image, and where the tensors lie."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from cnp.graph.fixed import Activations
from cnp.graph.geometry import Shape
from cnp.microcode.commands import Region
from cnp.microcode.registers import aligned


@dataclass(frozen=True)
class DramTensor:
    """Stored as [rows][blocks][columns][block], where a block is so many neighbouring channels."""

    region: Region
    offset: int  # bytes
    shape: Shape
    block: int
    element_bytes: int

    @property
    def blocks(self) -> int:
        return -(-self.shape.channels // self.block)

    @property
    def size(self) -> int:
        return self.shape.rows * self.blocks * self.shape.columns * self.block * self.element_bytes

    def pack(self, activations: Activations) -> bytes:
        rows, columns, channels = self.shape
        padded = np.pad(activations, [(0, 0), (0, 0), (0, self.blocks * self.block - channels)])
        blocked = padded.reshape(rows, columns, self.blocks, self.block).swapaxes(1, 2)
        return blocked.astype(f"<i{self.element_bytes}").tobytes()

    def unpack(self, stored: bytes) -> Activations:
        return self.unblocked(np.frombuffer(stored, f"<i{self.element_bytes}")).astype(np.int16)

    def unblocked(self, elements: np.ndarray) -> np.ndarray:
        """From the stored order to [rows, columns, channels]."""
        rows, columns, channels = self.shape
        blocked = elements.reshape(rows, -1, columns, self.block)
        return blocked.swapaxes(1, 2).reshape(rows, columns, -1)[..., :channels]


@dataclass(frozen=True)
class Executable:
    image: bytes  # the PROGRAM region: the sequencer's code, then weights, tables and constants
    source: str  # the micro-program, in C
    region_sizes: dict[Region, int]  # bytes, each a multiple of REGION_ALIGNMENT
    ports: dict[str, DramTensor]  # the graph's inputs and outputs
    predicted_cycles: int


def region_sizes(image: bytes, tensors: Iterable[DramTensor]) -> dict[Region, int]:
    sizes = dict.fromkeys(Region, 0)
    for tensor in tensors:
        sizes[tensor.region] = max(sizes[tensor.region], aligned(tensor.offset + tensor.size))
    return sizes | {Region.PROGRAM: len(image)}
