"""First-fit placement of things that live for a while."""

from collections import defaultdict
from collections.abc import Iterable


class Arena:
    """A memory in time. A time is an index, of a layer or of a fusion group."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.places: dict[str, range] = {}
        self._live: dict[int, list[str]] = defaultdict(list)

    def live(self, times: range) -> set[str]:
        return {name for time in times for name in self._live[time]}

    def gaps(self, times: range) -> list[range]:
        gaps, start = [], 0
        for place in sorted((self.places[name] for name in self.live(times)), key=lambda place: place.start):
            if place.start > start:
                gaps.append(range(start, place.start))
            start = max(start, place.stop)
        return [*gaps, range(start, self.size)]

    def place(self, name: str, size: int, times: range, clear: range | None = None) -> bool:
        """Finds room that is free during `clear`, or else just during `times`, if there is any."""
        for wanted in (clear or times, times):
            gap = next((gap for gap in self.gaps(wanted) if len(gap) >= size), None)
            if gap is not None:
                self.places[name] = gap[:size]
                for time in times:
                    self._live[time].append(name)
                return True
        return False


def pack(sizes: Iterable[int], gaps: list[range], from_top: bool = False) -> list[int] | None:
    """An address for each size, or None if they do not all fit."""
    sizes, gaps = list(sizes), list(gaps)
    addresses = [0] * len(sizes)
    for index in sorted(range(len(sizes)), key=lambda index: -sizes[index]):
        size = sizes[index]
        roomy = [place for place, gap in enumerate(gaps) if len(gap) >= size]
        if not roomy:
            return None
        best = min(roomy, key=lambda place: len(gaps[place]))
        start, stop = gaps[best].start, gaps[best].stop
        addresses[index] = stop - size if from_top else start
        gaps[best] = range(start, stop - size) if from_top else range(start + size, stop)
    return addresses
