"""From real numbers to the machine's integers, guided by calibration samples."""

from cnp.compiler.quantise.graph import quantise

__all__ = ["quantise"]
