"""Samples with their right answers: a .npz, or a folder of images for each class."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from cnp.data.arrays import open_arrays
from cnp.data.blocks import Prepare, array_blocks
from cnp.data.images import find_images, image_layout, preprocess
from cnp.data.inputs import DataError, ModelInput, Sample, shape_text
from cnp.data.lazy import Samples
from cnp.data.preprocessing import Preprocessing
from cnp.data.samples import File, read_samples

LABEL_KEYS = ("y", "labels", "label")


class Labelled(NamedTuple):
    samples: Sequence[Sample]
    labels: np.ndarray  # a class number for each row of each sample's batch
    classes: tuple[str, ...]
    preprocessed: bool  # the samples were pixels: images, or an array of bytes


def read_labelled(
    data: File | Mapping[str, np.ndarray],
    inputs: Sequence[ModelInput],
    preprocessing: Preprocessing | None,
    classes: Sequence[str] = (),
) -> Labelled:
    if isinstance(data, Mapping):
        given = {name: np.asarray(values) for name, values in data.items()}
        return _from_arrays(given, inputs, preprocessing, classes, "the data")
    if (path := Path(data)).is_dir():
        files, labels, names = _from_folders(path, classes)
        return Labelled(read_samples(files, inputs, preprocessing), labels, names, preprocessed=True)
    arrays = open_arrays(path)
    if not isinstance(arrays, Mapping):
        raise DataError(f"{path} has no labels; save it with numpy.savez(path, x=samples, y=labels)")
    return _from_arrays(arrays, inputs, preprocessing, classes, str(path))


def _from_arrays(
    arrays: Mapping,
    inputs: Sequence[ModelInput],
    preprocessing: Preprocessing | None,
    classes: Sequence[str],
    origin: str,
) -> Labelled:
    key = next(
        (key for key in LABEL_KEYS if key in arrays and all(key != each.name for each in inputs)), None
    )
    if key is None:
        raise DataError(f"{origin} holds the arrays {list(arrays)}; name the labels `y`, and the samples `x`")
    given = {name: values for name, values in arrays.items() if name != key}
    only = next((name for name in (inputs[0].name, "x") if name in given), None) if len(inputs) == 1 else None
    given = {only: given[only]} if only else given
    if len(inputs) == len(given) == 1:
        (values,) = given.values()
        view = partial(_as_input, values, inputs[0], preprocessing)
        prepare = view()[1]
        blocks = array_blocks(lambda: view()[0], inputs, origin, prepare or np.array)
    else:
        prepare, blocks = None, array_blocks(lambda: given, inputs, origin)
    labels = _class_numbers(np.asarray(arrays[key]), f"{origin}, {key!r}")
    return Labelled(Samples(blocks, "block"), labels, tuple(classes), preprocessed=prepare is not None)


def _as_input(
    given: ArrayLike, model_input: ModelInput, preprocessing: Preprocessing | None
) -> tuple[np.ndarray, Prepare | None]:
    """A view in the input's layout, and its preprocessing if it holds pixels.

    Data sets keep pictures as bytes, with any channels last. With preprocessing, those are pixels.
    """
    values, layout = np.asarray(given), image_layout(model_input)
    if not layout or values.ndim not in (3, 4):
        return values, None
    if values.ndim == 3 and layout.channels == 1:
        values = values[:, np.newaxis] if layout.channels_first else values[..., np.newaxis]
    if not preprocessing or values.dtype != np.uint8 or values.ndim == 3:
        return values, None
    preprocessing.check_channels(layout.channels)
    if layout.channels not in (values.shape[1], values.shape[-1]):
        raise DataError(f"the pictures do not have the model's {layout.channels} channel(s), first or last")
    axis = -1 if values.shape[-1] == layout.channels else 1
    pixels = np.moveaxis(values, axis, 1 if layout.channels_first else -1)
    return pixels, partial(preprocess, model_input=model_input, preprocessing=preprocessing)


def _class_numbers(labels: np.ndarray, subject: str) -> np.ndarray:
    if labels.dtype.kind in "biuf" and labels.size:
        if labels.ndim == 2 and labels.shape[1] == 1:
            labels = labels[:, 0]
        if labels.ndim == 2 and np.isin(labels, (0, 1)).all() and (labels.sum(axis=1) == 1).all():
            return labels.argmax(axis=1)
        if labels.ndim == 1 and np.isin(labels, np.arange(1 << 20)).all():
            return labels.astype(np.int64)
    raise DataError(
        f"{subject} is {labels.dtype} {shape_text(labels.shape)}; give a class number from 0, or a "
        "one-hot row, for each sample"
    )


def _from_folders(path: Path, classes: Sequence[str]) -> tuple[list[Path], np.ndarray, tuple[str, ...]]:
    files = find_images(path)
    if loose := [file for file in files if file.parent == path]:
        raise DataError(f"{loose[0]} is in no class's folder; give a folder that has a folder for each class")
    owners = [file.relative_to(path).parts[0] for file in files]
    names = sorted(set(owners))
    if classes and set(names) <= set(classes):
        numbers = {name: number for number, name in enumerate(classes)}
    elif all(name.isdecimal() for name in names):
        numbers = {name: int(name) for name in names}
    elif classes:
        unknown = next(name for name in names if name not in classes)
        raise DataError(f"the folder {path / unknown} is named after no class; rename it, or give --classes")
    else:
        classes, numbers = names, {name: number for number, name in enumerate(names)}
    return files, np.array([numbers[owner] for owner in owners]), tuple(classes)
