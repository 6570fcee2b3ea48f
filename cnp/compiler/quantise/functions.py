"""How each function of post-processing, but for TABLE, relates its arguments to its results."""

import numpy as np

from cnp.compiler.quantise.calibration import Doubles, Interval
from cnp.compiler.quantise.ranges import Sums
from cnp.graph.real import RealLayer
from cnp.microcode.arithmetic import FRACTION_BITS, QUOTIENT_SHIFT, ROOT_SHIFT, Function


def argument_scale(layer: RealLayer, sums: Sums, result_scale: Doubles) -> Doubles:
    if layer.function == Function.ROOT:
        return result_scale**2 * 2**ROOT_SHIFT
    return result_scale * _scale_ratio(layer, sums)


def result_scale(layer: RealLayer, sums: Sums, argument_scale: Doubles) -> Doubles:
    if layer.function == Function.ROOT:
        return np.sqrt(argument_scale / 2**ROOT_SHIFT)
    return argument_scale / _scale_ratio(layer, sums)


def result_bounds(layer: RealLayer, sums: Sums | None) -> Interval:
    """What no input can take the results beyond."""
    if sums is None or layer.function == Function.QUOTIENT:
        corners = np.outer([-np.inf, np.inf], np.ones(layer.geometry.channels))
    else:
        corners = np.array([*sums.bounds, np.clip(0, *sums.bounds)])
        if layer.function == Function.LEAKY and layer.slope is not None:
            corners = np.where(corners < 0, corners * layer.slope, corners)
        elif layer.function == Function.PRODUCT and sums.operand:
            corners = np.concatenate([corners * sums.operand.low, corners * sums.operand.high])
        elif layer.function == Function.ROOT:
            corners = np.sqrt(np.maximum(corners, 0))
    return Interval(corners.min(0), corners.max(0)).clip(layer.low, layer.high)


def usual_result(layer: RealLayer, sums: Sums) -> Doubles:
    if layer.function == Function.PRODUCT and sums.operand:
        return sums.usual * sums.operand.usual
    if layer.function == Function.QUOTIENT and sums.operand:
        return sums.usual / np.maximum(sums.operand.usual, sums.operand.scale)
    return np.sqrt(sums.usual) if layer.function == Function.ROOT else sums.usual


def _scale_ratio(layer: RealLayer, sums: Sums) -> Doubles | float:
    if layer.function == Function.PRODUCT and sums.operand:
        return 1 / (sums.operand.scale * 2**FRACTION_BITS)
    if layer.function == Function.QUOTIENT and sums.operand:
        return sums.operand.scale * 2**QUOTIENT_SHIFT
    return 1.0
