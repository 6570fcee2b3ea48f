"""The accuracy check: says whether a quantised network is good, doubtful or too far off to hand over."""

from dataclasses import dataclass
from typing import NamedTuple

from cnp.compiler.quantise.accuracy import EXACT_DB, OutputAccuracy
from cnp.compiler.quantise.layer_errors import LayerAccuracy
from cnp.graph.real import RealLayer
from cnp.microcode.arithmetic import Function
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
USABLE = {16: Threshold(30, 0.9), 8: Threshold(10, 0.8)}
UNEXPLAINED_DB = 10  # by which all the rounding together falls short of explaining an error
REASONS = {
    Function.TABLE: "its curve spans more than its tables can follow",
    Function.QUOTIENT: "it divides by values that are tiny beside the divisor's largest",
    Function.ROOT: "its arguments span too wide a range",
    Function.PRODUCT: "its products span too wide a range",
}
CANCELS = "what follows needs small differences between its results, which are lost beside their size"


class Cause(NamedTuple):
    """Whose rounding does the most harm: a layer's, an input tensor's, or nobody's."""

    culprit: RealLayer | str | None
    decibels: float  # that its rounding alone would leave
    together: float  # that all the rounding would

    def explain(self, reached: float) -> str:
        if self.culprit is None or self.together > reached + UNEXPLAINED_DB:
            return "Rounding does not explain it, so the model was imported wrongly or rounds by itself"
        alone = f"whose rounding alone leaves {max(self.decibels, reached):.1f} dB"
        if isinstance(self.culprit, str):
            return f"The cause is the input {self.culprit!r}, {alone}: its detail is tiny beside its peak"
        return (
            f"The cause is node {self.culprit.name!r}, {alone}: {REASONS.get(self.culprit.function, CANCELS)}"
        )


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
    cause: Cause | None = None  # of a shortfall
    raised: str = ""  # what was done for more precision, and what that costs

    @property
    def bits(self) -> int:
        return 8 if self.model_rounds else self.activation_bits

    @property
    def decibels(self) -> float:
        """Of the worst part or sample."""
        return min((output.decibels for output in self.outputs), default=EXACT_DB)

    @property
    def overall(self) -> float:
        """Of the worst output as a whole."""
        return min((output.overall for output in self.outputs), default=EXACT_DB)

    @property
    def good(self) -> bool:
        return all(map(GOOD[self.bits].passes, self.outputs))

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
        parts.append(f"on {self.samples} calibration sample{'s' * (self.samples != 1)}")
        return "; ".join(filter(None, [*parts, self.raised]))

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
        sentences = [f"fixed point {distance} the model: {'; '.join(short)}"]
        if self.cause:
            sentences.append(self.cause.explain(self.decibels))
        if self.activation_bits == 8:
            sentences.append("Use 16-bit activations")
        return ". ".join(sentences)


def figure(output: OutputAccuracy) -> str:
    if output.agreement is None:
        where = f" in {output.worst} ({output.overall:.1f} overall)" * bool(output.worst)
        return f"{output.name!r} {output.decibels:.1f} dB{where}"
    return f"{output.name!r} {output.agreement:.2%} equal"
