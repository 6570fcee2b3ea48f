"""The accuracy check: says whether a quantised network is good, doubtful or too far off to hand over."""

from dataclasses import dataclass
from typing import NamedTuple

from cnp.compiler.quantise.accuracy import EXACT_DB, LayerAccuracy, OutputAccuracy
from cnp.microcode.errors import CnpError


class Threshold(NamedTuple):
    """What an output must reach: decibels, or for labels the share that is equal."""

    decibels: float
    agreement: float

    def passes(self, output: OutputAccuracy) -> bool:
        if output.agreement is None:
            return output.decibels >= self.decibels
        return output.agreement >= self.agreement

    def demand(self, output: OutputAccuracy) -> str:
        return f"{self.decibels:g} dB" if output.agreement is None else f"{self.agreement:.0%}"


# By the fewest bits of an activation on either side.
GOOD = {16: Threshold(40, 0.99), 8: Threshold(20, 0.95)}
USABLE = {16: Threshold(20, 0.9), 8: Threshold(10, 0.8)}
LAYER_MARGIN = 10  # decibels above GOOD at which a layer is not to blame


class AccuracyError(CnpError):
    """Fixed point is too far from the model."""


@dataclass(frozen=True)
class Accuracy:
    """Fixed point against the source model in onnxruntime, on calibration samples."""

    outputs: list[OutputAccuracy]
    layers: list[LayerAccuracy]
    samples: int  # that were compared
    saturated: int
    activation_bits: int
    model_rounds: bool  # it is an int8 model, whose own rounding is part of the difference
    doubts: list[str]  # what the figures cannot show

    @property
    def bits(self) -> int:
        return 8 if self.model_rounds else self.activation_bits

    @property
    def decibels(self) -> float:
        """Of the worst output. The last layer stands in for labels."""
        figures = [output.decibels for output in self.outputs if output.agreement is None]
        if len(figures) < len(self.outputs):
            figures += [layer.decibels for layer in self.layers[-1:]]
        return min(figures, default=EXACT_DB)

    @property
    def worst_layer(self) -> LayerAccuracy | None:
        """The one that adds the most error."""
        return max(self.layers, key=lambda layer: layer.added_error, default=None)

    @property
    def warning(self) -> str | None:
        shortfall = self._shortfall(GOOD[self.bits], "is not close to")
        return "; also, ".join(filter(None, [shortfall, *self.doubts])) or None

    def describe(self) -> str:
        parts = [figure(output) for output in self.outputs]
        if worst := self.worst_layer:
            parts.append(f"worst layer {worst.name!r} ({worst.decibels:.1f} dB)")
        return f"{'; '.join(parts)}; on {self.samples} calibration sample{'s' * (self.samples != 1)}"

    def require_usable(self) -> None:
        if shortfall := self._shortfall(USABLE[self.bits], "is too far from"):
            raise AccuracyError(shortfall)

    def _shortfall(self, threshold: Threshold, distance: str) -> str | None:
        short = [
            f"{figure(each)}, under {threshold.demand(each)}"
            for each in self.outputs
            if not threshold.passes(each)
        ]
        if not short:
            return None
        worst = self.worst_layer
        if worst and min(layer.decibels for layer in self.layers) < GOOD[self.bits].decibels + LAYER_MARGIN:
            cause = f"Layer {worst.name!r} adds the most error, and has {worst.decibels:.1f} dB"
        else:
            cause = "No layer rounds badly, so the host magnifies the error or the import is at fault"
        cure = "Calibrate on real inputs, preprocessed as in training and without outliers"
        if self.activation_bits == 8:
            cure += ", or use 16-bit activations"
        return f"fixed point {distance} the model: {'; '.join(short)}. {cause}. {cure}"


def figure(output: OutputAccuracy) -> str:
    if output.agreement is None:
        return f"{output.name!r} {output.decibels:.1f} dB"
    return f"{output.name!r} {output.agreement:.2%} equal"
