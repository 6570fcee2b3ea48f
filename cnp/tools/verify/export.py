"""A trial as a testbench for any Verilog simulator."""

import numpy as np

from cnp.microcode.commands import Region
from cnp.reference import evaluate
from cnp.sim.testbench import Vectors, testbench_files
from cnp.tools.verify.results import written
from cnp.tools.verify.trial import Trial


def vectors(trial: Trial) -> Vectors:
    """The expected bytes are the reference's, so the RTL has no say in them."""
    executable, sizes = trial.executable, trial.executable.region_sizes
    outputs, saturated = evaluate(trial.graph, trial.inputs)
    masks = {name: -written(trial.graph, name).astype(np.int16) for name in outputs}

    def region(which: Region, tensors: dict[str, np.ndarray]) -> bytes:
        content = bytearray(sizes[which])
        for name, activations in tensors.items():
            port = executable.ports[name]
            if port.region == which:
                content[port.offset : port.offset + port.size] = port.pack(activations)
        return bytes(content)

    return Vectors(
        sizes=sizes,
        program=executable.image,
        input=region(Region.INPUT, dict(trial.inputs)),
        state=region(Region.WORK, dict(trial.inputs)) if trial.graph.feedback else b"",
        output=region(Region.OUTPUT, outputs),
        mask=region(Region.OUTPUT, masks),
        saturated=saturated,
        predicted_cycles=executable.predicted_cycles,
    )


def export_testbench(trial: Trial) -> dict[str, bytes]:
    return testbench_files(trial.machine, vectors(trial))
