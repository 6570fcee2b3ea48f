"""The rules for ONNX's operators. Importing a module registers its rules."""

from cnp.compiler.importer.operators import (  # noqa: F401
    arithmetic,
    convolution,
    functions,
    matrices,
    movement,
    normalisation,
    pooling,
    quantised,
    recurrent,
    resize,
    selection,
    spectra,
)
from cnp.compiler.importer.rules import RULES

__all__ = ["RULES"]
