"""The random choices from which test networks are made."""

from typing import Any

import numpy as np


class RandomGenerator:
    def __init__(self, seed: int | tuple[int, ...]) -> None:
        self.rng = np.random.default_rng(seed)

    def pick(self, *choices: Any) -> Any:
        return choices[self.rng.integers(len(choices))]

    def chance(self, share: float) -> bool:
        return bool(self.rng.random() < share)

    def between(self, least: int, most: int) -> int:
        return int(self.rng.integers(least, most + 1))
