"""Reads an ONNX file, and says what inputs it takes."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.inliner
from google.protobuf.message import DecodeError

from cnp.microcode.errors import CnpError

OLDEST_OPSET = 7
MISTAKEN_FILES = {
    ".cnp": "is a compiled program; give the ONNX model or the description that it came from",
    **dict.fromkeys((".pt", ".pth"), "is a PyTorch file; make an ONNX model with torch.onnx.export"),
    **dict.fromkeys((".h5", ".keras", ".tflite"), "is a TensorFlow file; make an ONNX model with tf2onnx"),
}


class ModelError(CnpError):
    """The model is damaged, or asks for what the processor cannot do."""


@dataclass(frozen=True)
class ModelInput:
    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | None, ...] | None  # None for a dynamic size, or if not even the rank is declared


def read_onnx(path: str | PathLike[str]) -> onnx.ModelProto:
    """The model, with any weights that it keeps in other files."""
    if mistake := MISTAKEN_FILES.get(Path(path).suffix.lower()):
        raise ModelError(f"{path} {mistake}")
    try:
        model = onnx.load(path, format="protobuf")
    except DecodeError as error:
        raise ModelError(f"{path} is not an ONNX model, or is cut short; export or copy it again") from error
    except OSError as error:
        raise ModelError(f"cannot read {error.filename or path}: {error.strerror}") from error
    except (onnx.checker.ValidationError, ValueError) as error:
        raise ModelError(
            f"cannot read the weights that {path} keeps in another file; put that file beside it ({error})"
        ) from error
    if not model.graph.output or not model.opset_import:
        raise ModelError(f"{path} holds no complete ONNX graph; export or copy it again")
    if any(isinstance(name, bytes) for name in _names(model.graph)):  # how protobuf gives bad UTF-8
        raise ModelError(f"{path} is damaged: a name in it is not text; export or copy it again")
    return model


def _names(graph: onnx.GraphProto) -> Iterator[str]:
    yield from (each.name for each in (*graph.input, *graph.output, *graph.initializer))
    for node in graph.node:
        yield from (node.name, node.op_type, node.domain, *node.input, *node.output)


def model_inputs(model: onnx.ModelProto) -> list[ModelInput]:
    """The inputs that a user must give. Old exporters list the weights as inputs too."""
    weights = {tensor.name for tensor in model.graph.initializer}
    return [_model_input(info) for info in model.graph.input if info.name not in weights]


def _model_input(info: onnx.ValueInfoProto) -> ModelInput:
    element = info.type.tensor_type.elem_type
    known = element in onnx.helper.get_all_tensor_dtypes()
    if not known or (dtype := onnx.helper.tensor_dtype_to_np_dtype(element)).kind not in "fiub":
        raise ModelError(f"input {info.name!r} is not a tensor of plain numbers; export it as float32")
    shape = declared_shape(info.type)
    return ModelInput(info.name, dtype, shape and tuple(size or None for size in shape))


def declared_shape(kind: onnx.TypeProto) -> tuple[int | None, ...] | None:
    if not kind.tensor_type.HasField("shape"):
        return None
    sizes = kind.tensor_type.shape.dim
    return tuple(max(size.dim_value, 0) if size.HasField("dim_value") else None for size in sizes)


def opsets(model: onnx.ModelProto) -> dict[str, int]:
    return {standard_domain(entry.domain): entry.version for entry in model.opset_import}


def standard_domain(domain: str) -> str:
    return "" if domain == "ai.onnx" else domain


def without_functions(model: onnx.ModelProto) -> onnx.ModelProto:
    """The model with its own functions written out, once its opset is known to be readable."""
    opset, newest = opsets(model).get("", 0), onnx.defs.onnx_opset_version()
    if not OLDEST_OPSET <= opset <= newest:
        raise ModelError(f"the model has opset {opset}; export it with one from {OLDEST_OPSET} to {newest}")
    return onnx.inliner.inline_local_functions(model, convert_version=True) if model.functions else model


def model_digest(model: onnx.ModelProto) -> str:
    """Of all that decides what it computes. Its metadata, and where its weights were stored, do not."""
    graph, digest = model.graph, hashlib.sha256()
    for part in (*model.opset_import, *model.functions, *graph.node, *graph.sparse_initializer):
        digest.update(part.SerializeToString())
    for tensor in graph.initializer:
        digest.update(repr((tensor.name, tensor.data_type, list(tensor.dims))).encode())
        digest.update(tensor.raw_data or tensor.SerializeToString())
    return digest.hexdigest()
