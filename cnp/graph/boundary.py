"""The host's part of a network: reordering inputs and outputs, and a subgraph such as a Softmax."""

import io
import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cnp.graph.geometry import Shape
from cnp.microcode.errors import CnpError

Array = NDArray[Any]
Indices = NDArray[np.int32]
Coordinates = tuple[Indices, Indices, Indices]
BEYOND_ALL = 2.0**200  # a step to which every value rounds to zero


@dataclass(frozen=True)
class Port:
    """An input or output of the model. A size is -1 where it depends on the data."""

    name: str
    shape: tuple[int, ...]  # of one sample, with the model's own batch axis
    dtype: np.dtype


@dataclass(frozen=True, eq=False)
class Placement:
    """Where the elements of one of the model's arrays lie in the device's tensors."""

    port: Port
    tensors: dict[str, Shape]
    # Row, column and channel, each of which broadcasts to the port's shape. Channels are numbered
    # through all the tensors in turn.
    coordinates: Coordinates
    centres: tuple[float, ...] = ()  # of an input: if any, what the host subtracts from each channel
    # Of an input that has several tensors: this one gets the input rounded to its own steps, less the
    # input rounded to the next one's. Both are for each channel, and 0 rounds nothing.
    steps: tuple[list[float], ...] = ()
    floor: float | None = None  # of an input that masks a Softmax: a lower value hides no more

    @cached_property
    def offsets(self) -> NDArray[np.intp]:
        """Of each element, in the tensors flattened and joined."""
        rows, columns, channels = np.array(list(self.tensors.values()), np.intp).T
        sizes = rows * columns * channels
        starts = np.cumsum(sizes) - sizes - (np.cumsum(channels) - channels)
        row, column, channel = self.coordinates
        owner = np.repeat(np.arange(len(channels)), channels)[channel]
        offsets = starts[owner] + channel + (row * columns[owner] + column) * channels[owner]
        return np.broadcast_to(offsets, self.port.shape)

    def scatter(self, array: Array) -> dict[str, Array]:
        ((name, shape),) = self.tensors.items()
        tensor = np.empty(shape, np.float64 if self.centres else np.float32)
        tensor.reshape(-1)[self.offsets] = np.reshape(array, self.port.shape)
        if self.floor is not None:
            np.maximum(tensor, np.float32(self.floor), out=tensor)
        if self.centres:
            tensor -= self.centres
        if self.steps:
            own, coarser = np.array(self.steps)
            return {name: _rounded(tensor, own) - _rounded(tensor, coarser)}
        return {name: tensor}

    def elements(self, tensors: Mapping[str, Array]) -> Array:
        return np.asarray(np.concatenate([np.ravel(tensors[name]) for name in self.tensors])[self.offsets])

    def gather(self, tensors: Mapping[str, Array]) -> Array:
        reals = self.elements(tensors)
        if self.port.dtype.kind in "iu":
            limits = np.iinfo(self.port.dtype)
            reals = np.clip(np.rint(reals), limits.min, limits.max)
        return np.asarray(reals, self.port.dtype)


@dataclass(frozen=True, eq=False)
class Boundary:
    inputs: list[Port]
    outputs: list[Port]
    feeds: list[Placement]  # the inputs that the device reads
    results: list[Placement]  # what the device gives: outputs, and the host subgraph's inputs
    host_ops: list[str] = field(default_factory=list)  # the host subgraph's operator types, each once
    host_nodes: list[str] = field(default_factory=list)  # its nodes, for people
    host_subgraph: bytes = b""  # an ONNX model
    feedback: dict[str, str] = field(default_factory=dict)  # for an output, the input that it feeds

    def to_device(self, sample: Mapping[str, Array]) -> dict[str, Array]:
        """From one sample of each model input, the real value of each input tensor."""
        tensors: dict[str, Array] = {}
        for feed in self.feeds:
            tensors |= feed.scatter(sample[feed.port.name])
        return tensors

    def from_device(
        self, tensors: Mapping[str, Array], sample: Mapping[str, Array] | None = None
    ) -> dict[str, Array]:
        """From the real value of each output tensor, the model's outputs.

        `sample` is what `to_device` was given. The host subgraph may read it, as when it scales boxes by
        an input that holds the image's size.
        """
        arrays = {
            port.name: np.asarray(sample[port.name], port.dtype).reshape(port.shape)
            for port in self.inputs
            if self.host_subgraph and sample is not None
        }
        arrays |= {result.port.name: result.gather(tensors) for result in self.results}
        if self.host_subgraph:
            names = [output.name for output in self._session.get_outputs()]
            feed = {wanted.name: arrays[wanted.name] for wanted in self._session.get_inputs()}
            arrays |= zip(names, self._session.run(names, feed), strict=True)
        return {port.name: arrays[port.name] for port in self.outputs}

    def without_host_subgraph(self) -> "Boundary":
        """Its outputs are the device's results."""
        outputs = [result.port for result in self.results] if self.host_subgraph else self.outputs
        return Boundary(self.inputs, outputs, self.feeds, self.results, feedback=self.feedback)

    def without_states(self) -> "Boundary":
        """Once the loop is closed, the host has nothing to do with the inputs that are fed back."""
        states = self.feedback.values()
        return replace(
            self,
            inputs=[port for port in self.inputs if port.name not in states],
            feeds=[feed for feed in self.feeds if feed.port.name not in states],
        )

    @cached_property
    def _session(self) -> Any:
        try:
            return open_session(self.host_subgraph)
        except ImportError:
            raise CnpError(
                f"the program leaves {', '.join(self.host_ops)} to the host, which needs onnxruntime, and "
                "that is not installed (32-bit Arm has none); give --no-tail to get what the core gives"
            ) from None

    def __getstate__(self) -> dict[str, Any]:
        """For worker processes. A session cannot be pickled, and is opened again when it is needed."""
        return {name: value for name, value in vars(self).items() if name != "_session"}

    def to_bytes(self) -> bytes:
        """An .npz archive of plain arrays."""
        placements = [*self.feeds, *self.results]
        header = {
            "inputs": [_port_fields(port) for port in self.inputs],
            "outputs": [_port_fields(port) for port in self.outputs],
            "placements": [(_port_fields(each.port), each.tensors) for each in placements],
            "feeds": len(self.feeds),
            "shaping": [(each.centres, each.steps, each.floor) for each in placements],
            "host_ops": self.host_ops,
            "host_nodes": self.host_nodes,
            "feedback": self.feedback,
        }
        blobs = [np.frombuffer(blob, np.uint8) for blob in (json.dumps(header).encode(), self.host_subgraph)]
        stream = io.BytesIO()
        np.savez_compressed(stream, *blobs, *(axis for each in placements for axis in each.coordinates))
        return stream.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> "Boundary":
        arrays = iter(np.load(io.BytesIO(data), allow_pickle=False).values())
        header, host_subgraph = json.loads(next(arrays).tobytes()), next(arrays).tobytes()
        shaping = header.get("shaping") or repeat(((), (), None))  # not in format 1
        placements = [
            Placement(
                _port(*port),
                {name: Shape(*shape) for name, shape in tensors.items()},
                (next(arrays), next(arrays), next(arrays)),
                tuple(centres),
                tuple(steps),
                floor,
            )
            for (port, tensors), (centres, steps, floor) in zip(header["placements"], shaping, strict=False)
        ]
        return cls(
            inputs=[_port(*port) for port in header["inputs"]],
            outputs=[_port(*port) for port in header["outputs"]],
            feeds=placements[: header["feeds"]],
            results=placements[header["feeds"] :],
            host_ops=header["host_ops"],
            host_nodes=header["host_nodes"],
            host_subgraph=host_subgraph,
            feedback=header.get("feedback", {}),
        )


def open_session(model: bytes) -> Any:
    """A silent onnxruntime session on one thread, for a graph that is small or runs once."""
    import onnxruntime  # slow to load, and most runs have no use for it

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    options.enable_cpu_mem_arena = False  # any result would keep all of it
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def _rounded(values: Array, steps: Array) -> Array:
    return np.where(steps > 0, np.rint(values / np.where(steps > 0, steps, 1)) * steps, values)


def _port_fields(port: Port) -> tuple[str, tuple[int, ...], str]:
    return port.name, port.shape, port.dtype.name


def _port(name: str, shape: list[int], dtype: str) -> Port:
    return Port(name, tuple(shape), np.dtype(dtype))
