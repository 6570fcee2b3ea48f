"""The progress bar of every long job."""

from collections.abc import Iterable
from typing import TypeVar

from tqdm import tqdm

Item = TypeVar("Item")


def with_progress(items: Iterable[Item], total: int, unit: str, label: str | None = None) -> Iterable[Item]:
    """The bar shows only on a terminal, and only once the job has taken a second."""
    return tqdm(items, label, total=total, unit=unit, leave=False, disable=None, delay=1)
