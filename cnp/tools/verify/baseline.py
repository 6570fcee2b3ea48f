"""Outputs and cycle counts, saved so that a later run can be compared with them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from cnp.data.arrays import read_arrays
from cnp.data.writing import write_arrays
from cnp.microcode.errors import CnpError
from cnp.tools.verify.results import Result


def save_baseline(path: Path, results: Sequence[Result]) -> None:
    """A .npz with `RUN/cycles`, and `RUN/output N` for the run's outputs in their order."""
    arrays = {}
    for result in results:
        arrays[f"{result.name}/cycles"] = np.array(result.cycles)
        arrays |= {f"{result.name}/output {n}": values for n, values in enumerate(result.outputs.values())}
    write_arrays(path, arrays)


class Baseline:
    def __init__(self, path: Path, names: Sequence[str]) -> None:
        """Refuses a file that lacks one of the runs in `names`."""
        arrays = read_arrays(path)
        self.runs: dict[str, dict[str, np.ndarray]] = defaultdict(dict)
        for key, values in arrays.items() if isinstance(arrays, Mapping) else ():
            run, _, part = key.rpartition("/")
            self.runs[run][part] = np.asarray(values)
        for name in names:
            cycles = self.runs[name].get("cycles")
            if cycles is None or cycles.shape or cycles.dtype.kind != "i" or cycles < 0:
                raise CnpError(
                    f"{path} is not a baseline of {name}; run what it was saved from, or write a new one "
                    "with --save-baseline"
                )

    def cycles(self, name: str) -> int:
        return int(self.runs[name]["cycles"])

    def judge(self, result: Result, tolerance: float = 0) -> Result:
        """Fails a run with other outputs, or with over `tolerance` per cent more cycles."""
        if result.failure:
            return result
        saved, before, changes = self.runs[result.name], self.cycles(result.name), []
        if len(saved) - 1 != len(result.outputs):
            changes.append(f"there are {len(result.outputs)} outputs, and {len(saved) - 1} in the baseline")
        for n, (name, values) in enumerate(result.outputs.items()):
            if change := _change(values, saved.get(f"output {n}", values)):
                changes.append(f"the output {name!r} {change}")
        if result.cycles > before * (1 + tolerance / 100):
            changes.append(
                f"it takes {result.cycles:,} cycles, {result.cycles / before - 1:.2%} more than the "
                f"baseline's {before:,}"
            )
        return replace(result, failure="\n".join(changes))


def _change(now: np.ndarray, before: np.ndarray) -> str:
    if now.shape != before.shape or now.dtype != before.dtype:
        return f"is {now.dtype}{list(now.shape)}, and was {before.dtype}{list(before.shape)} in the baseline"
    changed = (now != before) & ~(np.isnan(now) & np.isnan(before))
    if not changed.any():
        return ""
    largest = np.abs(now[changed].astype(float) - before[changed]).max()
    return f"differs from the baseline in {changed.sum():,} of {now.size:,} values, by up to {largest:.4g}"
