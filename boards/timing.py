"""The slowest paths of a timed netlist, between names from the source."""

from collections import Counter
from dataclasses import dataclass

from cnp.boards.netlist import Cell, Net, Netlist


@dataclass(frozen=True)
class TimingPath:
    ns: float  # the end's set-up time included
    start: str
    end: str
    through: dict[str, int]  # cells, by primitive

    def __str__(self) -> str:
        cells = ", ".join(f"{count} {primitive}" for primitive, count in self.through.items())
        return f"{self.ns:.3f} ns  {self.start} -> {self.end}  via {cells or 'a wire'}"


def slowest_paths(netlist: Netlist) -> list[TimingPath]:
    """The slowest path into each register, memory and multiplier; the worst comes first."""
    ends = [
        (netlist.arrivals[net] + cell.model.setups[pin], _label(cell), net)
        for cell in netlist.cells
        for pin, net in cell.inputs.items()
        if pin in cell.model.setups and net in netlist.arrivals
    ]
    ends += [
        (netlist.arrivals[net], port, net) for net, port in netlist.ports.items() if netlist.arrivals.get(net)
    ]
    paths: dict[str, TimingPath] = {}
    for picoseconds, end, net in sorted(ends, key=lambda end: -end[0]):
        if end not in paths:
            start, through = _trace_back(netlist, net)
            paths[end] = TimingPath(picoseconds / 1000, start, end, through)
    return list(paths.values())


def _trace_back(netlist: Netlist, net: Net) -> tuple[str, dict[str, int]]:
    passed: list[str] = []
    start = None
    while start is None:
        if net not in netlist.drivers:
            start = netlist.ports[net]
            continue
        cell, output = netlist.drivers[net]
        inputs = ((cell.inputs.get(pin, "x"), delay) for pin, delay in cell.model.delays.get(output, ()))
        on_time = (
            source
            for source, delay in inputs
            if netlist.arrivals.get(source) == netlist.arrivals[net] - delay
        )
        if (source := next(on_time, None)) is None:
            start = _label(cell)
        else:
            passed.append(cell.model.primitive)
            net = source
    return start, dict(Counter(reversed(passed)))


def _label(cell: Cell) -> str:
    return f"{cell.name or f'a cell of {cell.module}'} ({cell.model.primitive})"
