"""Sequences that are read as they are used, so that a long job needs no more memory than a short one."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any, TypeVar, overload

import numpy as np

from cnp.data.inputs import Ranges, Sample, widened
from cnp.data.progress import with_progress

KEPT_BYTES = 32 << 20  # of the first blocks, so that a short job reads its files only once

Item = TypeVar("Item")
Block = Callable[[], dict[str, np.ndarray]]  # reads and checks a few samples: by input, [sample, ...]


class Lazy(Sequence[Item]):
    """`make(key)` for each of the keys, whenever it is asked for. A slice is lazy too."""

    def __init__(self, make: Callable[[Any], Item], keys: Sequence[Any]) -> None:
        self._make, self._keys = make, keys

    def __len__(self) -> int:
        return len(self._keys)

    def __iter__(self) -> Iterator[Item]:
        return map(self._make, self._keys)

    @overload
    def __getitem__(self, index: int) -> Item: ...

    @overload
    def __getitem__(self, index: slice) -> "Lazy[Item]": ...

    def __getitem__(self, index: int | slice) -> "Item | Lazy[Item]":
        chosen = self._keys[index]
        return Lazy(self._make, chosen) if isinstance(index, slice) else self._make(chosen)


class Samples(Lazy[Sample]):
    """Reads every block once at the start, so that a bad file stops a job before its work and not within."""

    def __init__(self, blocks: Iterable[Block], unit: str) -> None:
        readers, starts, kept, size = list(blocks), [0], [], 0
        read = lru_cache(1)(lambda number: readers[number]())
        self.ranges: Ranges = {}
        for number in with_progress(range(len(readers)), len(readers), unit, "Checking"):
            columns = read(number)
            self.ranges = widened(self.ranges, columns)
            starts.append(starts[-1] + max(map(len, columns.values())))
            if (size := size + sum(column.nbytes for column in columns.values())) <= KEPT_BYTES:
                kept.append(columns)

        def sample(index: int) -> Sample:
            number = bisect_right(starts, index) - 1
            columns = kept[number] if number < len(kept) else read(number)
            return {name: column[index - starts[number], ...] for name, column in columns.items()}

        super().__init__(sample, range(starts[-1]))
