"""A flat netlist as Yosys writes it in JSON, with each cell traced back to a module and a name."""

import re
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

REGISTER_MARK = "cnp_register"
TOP_LEVEL = "(top)"
NUMBERED = re.compile(r"(.*\.)?(_(ta?)?\d+_|(port)?\$.*)")  # names that the tools made up
LOGIC = re.compile(r"LUT\d|INV|MUXF\d|CARRY\d|MUXCY|XORCY|MULT_AND|BUFG")  # cells that hold no state

Json = dict[str, Any]
Net = int | str  # a number, or a constant such as "0"
Pin = tuple[str, int]  # a port and a bit of it


@dataclass(frozen=True)
class Model:
    """One kind of cell with one set of parameters. Times are in picoseconds."""

    primitive: str
    parameters: dict[str, str]
    delays: dict[Pin, list[tuple[Pin, int]]]  # to an output from the inputs that it follows without a clock
    setups: dict[Pin, int]
    timed: bool


@dataclass(eq=False)
class Cell:
    model: Model
    inputs: dict[Pin, Net]
    outputs: dict[Pin, Net]
    name: str = ""  # of the register, memory or multiplier in the source; logic has none
    module: str = ""


class Netlist:
    def __init__(self, design: Json, top: str) -> None:
        models = {name: _model(name, module) for name, module in design["modules"].items() if name != top}
        flat = design["modules"][top]
        self.arrivals: dict[Net, int] = {}
        self.ports = {net: name for name, port in flat["ports"].items() for net in port["bits"]}
        self._names: dict[Net, list[tuple[bool, int, str]]] = defaultdict(list)
        self._modules: set[str] = set()
        for name, wire in flat["netnames"].items():
            self._read_wire(name, wire)
        self.cells = [self._cell(name, cell, models[cell["type"]]) for name, cell in flat["cells"].items()]
        self.drivers = {net: (cell, pin) for cell in self.cells for pin, net in cell.outputs.items()}
        self._spread_modules()
        for cell in self.cells:  # those that feed only ports
            cell.module = cell.module or (cell.name and self._module_of(cell.name))
        self._spread_modules()
        for cell in self.cells:
            cell.module = cell.module or TOP_LEVEL

    def _read_wire(self, name: str, wire: Json) -> None:
        attributes = wire["attributes"]
        path = attributes.get("hdlname", name).split()
        self._modules.add(".".join(path[:-1]))
        times = map(int, attributes.get("sta_arrival", "").split())
        self.arrivals |= {net: time for net, time in zip(wire["bits"], times, strict=False) if time >= 0}
        if not NUMBERED.fullmatch(name):
            # A net has many names, and loses some. The register's own is best, then the deepest.
            for net in wire["bits"]:
                self._names[net].append((REGISTER_MARK in attributes, len(path), name))

    def _cell(self, instance: str, record: Json, model: Model) -> Cell:
        pins: dict[str, dict[Pin, Net]] = {"input": {}, "output": {}}
        for port, nets in record["connections"].items():
            pins[record["port_directions"][port]] |= {(port, bit): net for bit, net in enumerate(nets)}
        cell = Cell(model, pins["input"], pins["output"])
        if not LOGIC.fullmatch(model.primitive):
            names = [name for net in cell.outputs.values() for name in self._names[net]]
            is_own, _, cell.name = max(names, default=(False, 0, ""))
            if not NUMBERED.fullmatch(instance):
                is_own, cell.name = True, re.sub(r"(\.\d+)+$", "", instance)
            cell.module = self._module_of(cell.name) if is_own else ""
        return cell

    def _module_of(self, name: str) -> str:
        while name not in self._modules:
            name = name.rpartition(".")[0]
        return name or TOP_LEVEL

    def _spread_modules(self) -> None:
        """A cell that lost its module in synthesis is counted with the nearest one that it feeds."""
        queue = deque(cell for cell in self.cells if cell.module)
        while queue:
            cell = queue.popleft()
            for net in cell.inputs.values():
                if net in self.drivers and not (driver := self.drivers[net][0]).module:
                    driver.module = cell.module
                    queue.append(driver)


def _model(name: str, module: Json) -> Model:
    pins = {
        net: (port, bit) for port, wire in module["ports"].items() for bit, net in enumerate(wire["bits"])
    }
    delays = defaultdict(list)
    setups: dict[Pin, int] = {}
    timed = False
    for rule in module["cells"].values():
        timed |= rule["type"].startswith("$spec")
        for source in _pins(rule, "SRC", pins):
            if rule["type"] == "$specify2":
                for target in _pins(rule, "DST", pins):
                    delays[target].append((source, _time(rule, "T_RISE_MAX")))
            elif rule["parameters"].get("TYPE") == "$setup":
                setups[source] = max(setups.get(source, 0), _time(rule, "T_LIMIT_MAX"))
    primitive = module["attributes"].get("hdlname", name)
    return Model(primitive, module.get("parameter_default_values", {}), dict(delays), setups, timed)


def _pins(rule: Json, end: str, pins: dict[Net, Pin]) -> Iterator[Pin]:
    return (pins[net] for net in rule["connections"].get(end, ()) if net in pins)


def _time(rule: Json, parameter: str) -> int:
    """The models leave the time undefined for a port that is not in use."""
    return int(rule["parameters"][parameter].replace("x", "0"), 2)
