"""Reads a description, and says where in it any mistake is."""

import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import onnx

from cnp.compiler.description import schema
from cnp.compiler.description.schema import DescriptionError, KeyMistake
from cnp.compiler.description.weights import SeededWeights, StoredWeights, Weights
from cnp.data.classes import read_classes
from cnp.data.preprocessing import Preprocessing
from cnp.microcode.errors import CnpError

MAX_FILE_BYTES = 1 << 22


@dataclass(frozen=True)
class Description:
    model: onnx.ModelProto
    preprocessing: Preprocessing | None
    classes: tuple[str, ...]


def read_description(path: str | PathLike[str]) -> Description:
    """The files that it names are relative to its own folder."""
    # These load onnx_ir, which takes half a second that an ONNX file need not wait.
    from cnp.compiler.description.builder import Builder
    from cnp.compiler.description.layers import add_layer

    path = Path(path)
    with _within(str(path)):
        document = schema.validate(schema.Document, _parse(path))
        weights = _weights(document, path.parent)
        with _within("[input]"):
            source = schema.validate(schema.Input, document.input)
            builder = Builder(source, weights)
        names = {source.name}
        for number, keys in enumerate(document.layer, 1):
            with _within(f"layer {number}" + (f" ({keys['name']!r})" if "name" in keys else "")):
                add_layer(builder, {"name": f"layer{number}"} | keys)
                if builder.layer in names:
                    raise KeyMistake("name", "is taken by the input or an earlier layer")
                names.add(builder.layer)
        weights.check_all_taken()
        preprocessing = _preprocessing(document.preprocessing, source.planes)
        classes = _classes(document.classes, path.parent, builder.shape[0])
        return Description(builder.model(), preprocessing, classes)


@contextmanager
def _within(place: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DescriptionError(f"{place}: cannot read {error.filename}: {error.strerror}") from error
    except CnpError as error:
        raise DescriptionError(f"{place}: {error}") from error


def _parse(path: Path) -> dict[str, Any]:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise DescriptionError(f"a description has at most {MAX_FILE_BYTES >> 20} MiB, and this is larger")
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise DescriptionError("it is not UTF-8 text; save it as UTF-8") from error
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise DescriptionError(f"it is not valid TOML: {error}") from error


def _weights(document: schema.Document, folder: Path) -> Weights:
    if document.weights is not None and document.seed is None:
        return StoredWeights(folder / document.weights)
    if document.seed is not None and document.weights is None:
        return SeededWeights(document.seed)
    raise DescriptionError(
        "give either `weights`, a .npz or .safetensors file, or `seed` for random ones, above the first table"
    )


def _preprocessing(keys: dict[str, Any] | None, channels: int) -> Preprocessing | None:
    if keys is None:
        return None
    with _within("[preprocessing]"):
        steps = schema.validate(schema.ImageSteps, keys)
    preprocessing = Preprocessing(steps.scale, tuple(steps.mean), tuple(steps.std), steps.bgr, steps.fit)
    preprocessing.check_channels(channels)
    return preprocessing


def _classes(given: object, folder: Path, channels: int) -> tuple[str, ...]:
    if given is None:
        return ()
    if isinstance(given, str):
        names = read_classes(folder / given)
    elif isinstance(given, list) and all(type(name) in (str, int) for name in given):
        names = tuple(map(str, given))
    else:
        raise KeyMistake("classes", "must be a list of names, or the path of a file with one on each line")
    if len(names) != channels:
        raise KeyMistake("classes", f"has {len(names)} names, and the last layer has {channels} channels")
    return names
