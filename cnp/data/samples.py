"""DATA, in any of its forms, as checked samples."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial, reduce
from os import PathLike
from pathlib import Path

import numpy as np

from cnp.data import arrays, images
from cnp.data.blocks import array_blocks, file_blocks
from cnp.data.inputs import DataError, ModelInput, Ranges, Sample, shape_text, widened
from cnp.data.lazy import Block, Samples
from cnp.data.preprocessing import Preprocessing

File = str | PathLike[str]
Data = File | Sequence[File] | arrays.Arrays | Samples


def read_samples(
    data: Data, inputs: Sequence[ModelInput], preprocessing: Preprocessing | None = None
) -> Samples:
    """At least one sample; all have the same shapes. Only images are preprocessed."""
    if isinstance(data, Samples):  # read for these inputs already
        return data
    if not inputs:
        raise DataError("the model has no inputs, so there is nothing to compute")
    if preprocessing and (layout := images.image_layout(inputs[0])):
        preprocessing.check_channels(
            layout.channels
        )  # even for arrays, so that a program never stores a misfit
    if files := image_files(data):
        if len(inputs) > 1:
            names = [model_input.name for model_input in inputs]
            raise DataError(f"the model has the inputs {names}; give a .npz of arrays, not images")
        if preprocessing is None:
            raise DataError(
                "images need the model's preprocessing, and none was given at compile time; compile with "
                "--scale, --mean, --std or --bgr (--scale 1/255 for inputs from 0 to 1, --scale 1 for 0 to "
                "255), or give a .npy array"
            )
        return images.read_images(files, inputs[0], preprocessing)
    if paths := _paths(data):
        return Samples(_alike_blocks(paths, inputs), "block")
    given = (
        {name: np.asarray(each) for name, each in data.items()}
        if isinstance(data, Mapping)
        else np.asarray(data)
    )
    return Samples(array_blocks(lambda: given, inputs, "the data"), "block")


def _alike_blocks(paths: Sequence[Path], inputs: Sequence[ModelInput]) -> Iterator[Block]:
    shapes: dict[str, tuple[int, ...]] = {}
    for path in paths:
        blocks = file_blocks(path, inputs)
        for name, column in blocks[0]().items():
            if (shape := column.shape[1:]) != shapes.setdefault(name, shape):
                raise DataError(
                    f"{path} gives {name!r} the shape {shape_text(shape)}, and {paths[0]} "
                    f"{shape_text(shapes[name])}; a program is compiled for one size"
                )
        yield from blocks


def image_files(data: Data) -> list[Path]:
    """The images that the data name, in the order of their samples; none if the data are arrays."""
    paths = _paths(data)
    for path in paths:
        path.stat()  # so that a mistyped name is reported as missing, whatever its suffix
    others = [path for path in paths if path.suffix.lower() not in arrays.SUFFIXES or path.is_dir()]
    files = [file for path in others for file in images.find_images(path)]
    if others and len(others) < len(paths):
        raise DataError("give either arrays or images, not both")
    return files


def require_images(data: Data) -> list[Path]:
    if not (files := image_files(data)):
        raise DataError("this takes image files or folders of them, not arrays")
    return files


def pick(samples: Sequence[Sample], indices: Iterable[int]) -> Samples:
    """Some of the samples, as data of their own."""

    def read(index: int) -> dict[str, np.ndarray]:
        return {name: values[np.newaxis].copy() for name, values in samples[index].items()}

    return Samples((partial(read, index) for index in indices), "sample")


def value_ranges(samples: Sequence[Sample]) -> Ranges:
    return samples.ranges if isinstance(samples, Samples) else reduce(widened, samples, Ranges())


def _paths(data: Data) -> list[Path]:
    items = data if isinstance(data, list | tuple) else [data]
    return [Path(item) for item in items if isinstance(item, str | PathLike)]
