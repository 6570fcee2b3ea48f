"""Outputs that are fed back to inputs: the state of a streaming model, which stays on the device."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise, zip_longest
from types import MappingProxyType

import numpy as np
import onnx

from cnp.compiler.importer.reading import ModelError, ModelInput, declared_shape, model_inputs
from cnp.data.inputs import Sample, shape_text
from cnp.graph.boundary import open_session
from cnp.graph.geometry import Geometry, Shape, View
from cnp.graph.real import RealGraph, RealLayer

Feedback = Mapping[str, str]  # for an output of the model, the input that gets it in the next step
NO_FEEDBACK: Feedback = MappingProxyType({})


def given_inputs(model: onnx.ModelProto, feedback: Feedback) -> list[ModelInput]:
    """Those that the data hold."""
    inputs, states = model_inputs(model), list(feedback.values())
    for role, names, known in (
        ("output", feedback, [each.name for each in model.graph.output]),
        ("input", states, [each.name for each in inputs]),
    ):
        if unknown := [name for name in names if name not in known]:
            raise ModelError(
                f"the feedback, OUTPUT=INPUT, names the {role} {unknown[0]!r}, but the model's are {known}"
            )
    if twice := [name for name in states if states.count(name) > 1]:
        raise ModelError(f"more than one output is fed back to the input {twice[0]!r}")
    if states and len(states) == len(inputs):
        raise ModelError("every input is fed back, so no data are left to drive the model")
    return [each for each in inputs if each.name not in states]


def with_states(model: onnx.ModelProto, samples: Sequence[Sample], feedback: Feedback) -> Sequence[Sample]:
    """Runs the sequence in float, and adds to each sample the state that it starts from."""
    if not feedback:
        return samples
    state = {name: _zeros(model, output, name) for output, name in feedback.items()}
    completed = []
    try:
        session = open_session(model.SerializeToString())
        for sample in samples:
            completed.append(sample | state)
            for (output, name), values in zip(
                feedback.items(), session.run(list(feedback), completed[-1]), strict=True
            ):
                if (values.shape, values.dtype) != (state[name].shape, state[name].dtype):
                    raise ModelError(
                        f"the output {output!r} is {values.dtype} {shape_text(values.shape)}, so it cannot "
                        f"feed {name!r}, which is {state[name].dtype} {shape_text(state[name].shape)}"
                    )
                state[name] = values
    except ModelError:
        raise
    except Exception as error:  # onnxruntime's errors have no base of their own
        raise ModelError(f"onnxruntime cannot run the loop, to calibrate its state: {error}") from None
    return completed


def _zeros(model: onnx.ModelProto, output: str, name: str) -> np.ndarray:
    (state,) = (each for each in model_inputs(model) if each.name == name)
    (result,) = (declared_shape(each.type) or () for each in model.graph.output if each.name == output)
    # A size that both leave open is the batch, which for a recurrent state is not always the first axis.
    sizes = [size or other or 1 for size, other in zip_longest(state.shape or (), result)]
    return np.zeros(sizes if state.shape is None else sizes[: len(state.shape)], state.dtype)


def keep_states(graph: RealGraph) -> RealGraph:
    """Copies each new state over the old one, once no layer needs that."""
    tensors, layers, feedback = dict(graph.tensors), list(graph.layers), {}
    for result, state in graph.feedback.items():
        kept, shape = f"{state}/kept{len(tensors)}", tensors[state]
        tensors[kept], feedback[kept] = shape, state
        # A layer for each part that has writers of its own, since one may need more precision than another.
        writers = [layer.geometry for layer in graph.layers if layer.geometry.target.tensor == result]
        spans = {(each.target.first_channel, each.target.first_channel + each.channels) for each in writers}
        cuts = sorted({end for span in spans for end in span if not any(a < end < b for a, b in spans)})
        layers += [
            _copying(result, kept, first, shape._replace(channels=stop - first), state)
            for first, stop in pairwise(cuts)
        ]
    outputs = [*graph.outputs, *feedback]
    return replace(graph, tensors=tensors, layers=layers, outputs=outputs, feedback=feedback)


def _copying(source: str, target: str, first_channel: int, shape: Shape, name: str) -> RealLayer:
    """Through the operand: a gain has more bits than a weight, whose error would recur in every step."""
    view, ones = View(source, first_channel), np.ones(shape.channels)
    geometry = Geometry.elementwise(shape, view, View(target, first_channel), operand=view)
    return RealLayer(
        name=name, geometry=geometry, weights=np.zeros(geometry.weight_shape), bias=0 * ones, gain=ones
    )
