"""A trained LeNet and some handwritten digits, from the description to the RTL."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

import cnp

DATA = Path(__file__).parent / "data"


@dataclass(frozen=True, eq=False)
class Demo:
    network: cnp.Network
    digits: np.ndarray  # as the network takes them
    labels: np.ndarray


def compile_demo(target: str | None = None) -> Demo:
    with np.load(DATA / "digits.npz") as digits:
        network = cnp.compile(DATA / "lenet.toml", digits["calibration"], target=target)
        return Demo(network, digits["x"], digits["y"])
