"""Cuts arrays into samples, which are read and checked a block at a time."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from cnp.data.arrays import Arrays, DiskArray, open_arrays
from cnp.data.inputs import DataError, ModelInput, sample_shape, shape_text
from cnp.data.lazy import Block

BLOCK_BYTES = 1 << 20
Prepare = Callable[[np.ndarray], np.ndarray]  # makes a new array from some of the samples


def file_blocks(path: Path, inputs: Sequence[ModelInput]) -> list[Block]:
    arrays, origin = open_arrays(path), str(path)
    if any(isinstance(each, DiskArray) for each in _by_input(arrays, inputs, origin)):
        return array_blocks(lambda: arrays, inputs, origin)
    # One of many small files, perhaps, so it is not kept.
    return [partial(_read_block, partial(open_arrays, path), inputs, origin, np.asarray, slice(0, None))]


def array_blocks(
    load: Callable[[], Arrays], inputs: Sequence[ModelInput], origin: str, prepare: Prepare = np.array
) -> list[Block]:
    """`load` is called for each block. `origin` names the arrays in messages."""
    columns = _columns(load(), inputs, origin).values()
    step = max(BLOCK_BYTES // sum(column[0].nbytes for column in columns), 1)
    parts = (slice(first, first + step) for first in range(0, max(map(len, columns)), step))
    return [partial(_read_block, load, inputs, origin, prepare, part) for part in parts]


def _read_block(
    load: Callable[[], Arrays], inputs: Sequence[ModelInput], origin: str, prepare: Prepare, part: slice
) -> dict[str, np.ndarray]:
    columns = _columns(load(), inputs, origin)
    return {
        each.name: convert(prepare(columns[each.name][part]), each, origin, part.start) for each in inputs
    }


def _columns(arrays: Arrays, inputs: Sequence[ModelInput], origin: str) -> dict[str, np.ndarray]:
    """For each input, a view [sample, ...] of its array. No value is read."""
    columns = {}
    for model_input, given in zip(inputs, _by_input(arrays, inputs, origin), strict=True):
        array, subject = np.asarray(given), f"{origin}, input {model_input.name!r}"
        columns[model_input.name] = _stack(array, sample_shape(model_input, array.ndim), subject)
    counts = {name: len(column) for name, column in columns.items()}
    if len(set(counts.values())) > 1:
        raise DataError(f"{origin}: every input needs the same number of samples, but they have {counts}")
    return columns


def _by_input(arrays: Arrays, inputs: Sequence[ModelInput], origin: str) -> list[ArrayLike]:
    names = [model_input.name for model_input in inputs]
    if not isinstance(arrays, Mapping):
        if len(names) > 1:
            raise DataError(f"{origin}: the model has the inputs {names}; give a .npz with an array for each")
        return [arrays]
    if len(names) == len(arrays) == 1:
        return list(arrays.values())
    if missing := [name for name in names if name not in arrays]:
        raise DataError(
            f"{origin} holds the arrays {list(arrays)}, but none for {missing}; "
            "name the arrays after the model's inputs"
        )
    return [arrays[name] for name in names]


def _matches(actual: tuple[int, ...], wanted: tuple[int | None, ...]) -> bool:
    return len(actual) == len(wanted) and all(b in (a, None) for a, b in zip(actual, wanted, strict=True))


def _stack(array: np.ndarray, shape: tuple[int | None, ...], subject: str) -> np.ndarray:
    """Gives the samples an axis of their own, in front."""
    if array.dtype.kind not in "biuf":
        raise DataError(f"{subject}: expected real numbers, not values of type {array.dtype}")
    if array.size == 0:
        raise DataError(f"{subject}: the array of shape {shape_text(array.shape)} is empty; give a sample")
    if _matches(array.shape[1:], shape) and array.ndim:
        return array
    if not shape:
        if array.ndim == 0:
            return array[None]
        raise DataError(f"{subject}: expected one number for each sample, not {shape_text(array.shape)}")
    batch, rest = shape[0] or 1, shape[1:]
    if array.ndim and _matches(array.shape[1:], rest):
        require_whole_batches(len(array), batch, subject)
        return array.reshape(-1, batch, *array.shape[1:])
    if batch == 1 and _matches(array.shape, rest):
        return array[None, None]
    raise DataError(
        f"{subject}: expected the shape {shape_text(('N', *rest))}, not {shape_text(array.shape)}; "
        f"{_cure(array, rest)}"
    )


def require_whole_batches(count: int, batch: int, subject: str) -> None:
    if count % batch:
        raise DataError(
            f"{subject}: the model takes batches of {batch}, and {count} is no multiple of that; "
            "give whole batches, or export the model with a batch of 1"
        )


def _cure(array: np.ndarray, rest: tuple[int | None, ...]) -> str:
    if array.ndim > 2:
        middle = range(2, array.ndim - 1)
        for layout, order in (("last", (0, array.ndim - 1, 1, *middle)), ("first", (0, *middle, -1, 1))):
            if _matches(array.transpose(order).shape[1:], rest):
                axes = tuple(axis % array.ndim for axis in order)
                return f"its layout seems to be channels-{layout}, so save array.transpose{axes}"
    if None not in rest and array.ndim and np.prod(array.shape[1:]) == np.prod(np.array(rest)):
        return f"if its values are in the model's order, save array.reshape{(-1, *rest)}"
    return "give samples of the model's size and layout, joined along the first axis"


def convert(stacked: np.ndarray, model_input: ModelInput, origin: str, first: int) -> np.ndarray:
    """To the input's type. `first` is the number of the first of these samples."""
    dtype, subject = np.dtype(model_input.dtype), f"{origin}, input {model_input.name!r}"

    def demand(holds: np.ndarray, cure: str) -> None:
        if not holds.all():
            position = np.unravel_index(holds.argmin(), holds.shape)
            raise DataError(f"{subject}: sample {first + position[0]} holds {stacked[position]}, {cure}")

    demand(np.isfinite(stacked), "and NaN and infinite values have no fixed-point form; remove them")
    with np.errstate(over="ignore", invalid="ignore"):
        converted = stacked.astype(dtype, order="C", copy=False)
    kept = converted == stacked if dtype.kind in "biu" else np.isfinite(converted)
    demand(kept, f"which the input's type, {dtype}, cannot hold; give the values that the model itself takes")
    return converted
