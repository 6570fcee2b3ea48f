"""The other files that a model's file names."""

import tomllib
from collections.abc import Iterator
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError, Message


def named_files(model: Path) -> list[Path]:
    """A description's weights and class names, or an ONNX file's external weights; none if it is damaged."""
    try:
        if model.suffix.lower() == ".toml":
            names = list(map(tomllib.loads(model.read_text("utf-8-sig")).get, ("weights", "classes")))
        else:
            names = list(set(_locations(onnx.load(model, format="protobuf", load_external_data=False))))
    except (DecodeError, RecursionError, ValueError):
        return []
    return [model.parent / name for name in names if isinstance(name, str)]


def _locations(message: Message) -> Iterator[str]:
    """Tensors lie in attributes, subgraphs and functions too, so this walks everything."""
    if isinstance(message, onnx.TensorProto):
        yield from (entry.value for entry in message.external_data if entry.key == "location")
        return
    for field, value in message.ListFields():
        if field.message_type:
            for part in [value] if isinstance(value, Message) else value:
                yield from _locations(part)
