"""An open ConvNet processor for Xilinx FPGAs, with its compiler and simulator."""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

__all__ = [
    "Board",
    "CnpError",
    "Detector",
    "MemoryTiming",
    "Network",
    "Preprocessing",
    "Result",
    "Setup",
    "compile",
    "evaluate",
    "label_regions",
    "load",
    "make_report",
    "read_digits",
    "sweep",
]

__path__.append(str(Path(__file__).with_name("documented")))

if TYPE_CHECKING:
    from cnp.api import Board, CnpError, Network, Preprocessing, Result, compile, load
    from cnp.apps.detection import Detector
    from cnp.apps.handwriting import read_digits
    from cnp.apps.regions import label_regions
    from cnp.apps.setup import Setup
    from cnp.sim import MemoryTiming
    from cnp.tools.explore.evaluation import evaluate
    from cnp.tools.explore.sweep import sweep
    from cnp.tools.report.page import make_report
else:
    _HOMES = {  # of the names that are not in cnp.api
        "Detector": "apps.detection",
        "MemoryTiming": "sim",
        "Setup": "apps.setup",
        "evaluate": "tools.explore.evaluation",
        "label_regions": "apps.regions",
        "make_report": "tools.report.page",
        "read_digits": "apps.handwriting",
        "sweep": "tools.explore.sweep",
    }

    def __getattr__(name: str) -> object:
        """Loads the API at its first use, so that the command line starts at once."""
        if name == "description":
            return import_module("cnp.description")
        if name not in __all__:
            raise AttributeError(f"module 'cnp' has no attribute {name!r}")
        return getattr(import_module(f"cnp.{_HOMES.get(name, 'api')}"), name)

    def __dir__() -> list[str]:
        return __all__
