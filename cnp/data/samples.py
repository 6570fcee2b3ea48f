"""DATA, in any of its forms, as checked samples."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from cnp.data import arrays, images
from cnp.data.inputs import DataError, ModelInput, Sample, shape_text
from cnp.data.preprocessing import Preprocessing

File = str | PathLike[str]
Data = File | Sequence[File] | arrays.Arrays


def read_samples(
    data: Data, inputs: Sequence[ModelInput], preprocessing: Preprocessing | None = None
) -> list[Sample]:
    """At least one sample; all have the same shapes. Only images are preprocessed."""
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
        stacked = images.read_images(files, inputs[0], preprocessing)
        return arrays.split_samples(stacked, inputs, "the preprocessed images")
    if not (paths := _paths(data)):
        return arrays.split_samples(data, inputs, "the data")  # type: ignore[arg-type]
    samples: list[Sample] = []
    for path in paths:
        samples += arrays.split_samples(arrays.read_arrays(path), inputs, str(path))
        for name, first in samples[0].items():
            if (shape := samples[-1][name].shape) != first.shape:
                raise DataError(
                    f"{path} gives {name!r} the shape {shape_text(shape)}, and {paths[0]} "
                    f"{shape_text(first.shape)}; a program is compiled for one size"
                )
    return samples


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


def value_ranges(samples: Sequence[Sample]) -> dict[str, tuple[float, float]]:
    """The least and the greatest value of each input."""
    return {
        name: (
            min(float(sample[name].min()) for sample in samples),
            max(float(sample[name].max()) for sample in samples),
        )
        for name in samples[0]
    }


def _paths(data: Data) -> list[Path]:
    items = data if isinstance(data, list | tuple) else [data]
    return [Path(item) for item in items if isinstance(item, str | PathLike)]
