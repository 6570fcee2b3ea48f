"""Merges an elementwise layer's arithmetic into the post-processing of the layer before it."""

from dataclasses import replace
from functools import partial

import numpy as np

from cnp.compiler.importer.values import Curve, compose
from cnp.graph.boundary import Array
from cnp.graph.geometry import Subsample
from cnp.graph.real import RealLayer
from cnp.microcode.arithmetic import Function

_SPAN = np.geomspace(1e-4, 1e6, 2000)
_PROBES = np.concatenate([-_SPAN[::-1], _SPAN])


def clips(layer: RealLayer) -> bool:
    return layer.low > -np.inf or layer.high < np.inf


def is_linear(layer: RealLayer) -> bool:
    return layer.function == Function.IDENTITY and not clips(layer) and not layer.rounds


def subsamples(layer: RealLayer) -> bool:
    return layer.geometry.subsample.size != Subsample().size


def merged(first: RealLayer, second: RealLayer) -> RealLayer | None:
    """One layer that does the sums of both, if there is one. It keeps the geometry of the first."""
    if not _commutes_with_subsampling(first, second):
        return None
    if first.rounds and not _only_clips_levels(second):
        return None
    if second.rounds and (first.function != Function.IDENTITY or subsamples(first)):
        return None
    layer = _then_affine(first, second.weights.ravel(), second.bias)
    if layer is None:
        return None
    if second.geometry.operand:
        if first.geometry.operand or not is_linear(layer):
            return None
        layer = replace(layer, gain=second.gain)
    if is_linear(layer):
        layer = replace(layer, function=second.function, slope=second.slope, curve=second.curve)
    elif second.function != Function.IDENTITY:
        if layer.function != Function.TABLE or not (later := _as_curve(second)):
            return None
        clipped = compose(_curve(layer), partial(np.clip, a_min=layer.low, a_max=layer.high))
        layer = replace(layer, curve=compose(clipped, later), low=-np.inf, high=np.inf)
    low, high = np.clip([layer.low, layer.high], second.low, second.high).tolist()
    return replace(layer, low=low, high=high, rounds=first.rounds or second.rounds)


def _only_clips_levels(layer: RealLayer) -> bool:
    copies = (layer.weights == 1).all() and not (layer.bias.any() or layer.geometry.operand)
    whole = np.array_equal(np.rint([layer.low, layer.high]), [layer.low, layer.high])
    return bool(copies and whole and layer.function == Function.IDENTITY)


def _commutes_with_subsampling(first: RealLayer, second: RealLayer) -> bool:
    if not subsamples(first):
        return True
    if second.geometry.operand:
        return False
    if not first.geometry.subsample.by_max:
        return is_linear(second)
    return bool((second.weights >= 0).all()) and _rises(second)


def _rises(layer: RealLayer) -> bool:
    if layer.function == Function.TABLE:
        with np.errstate(all="ignore"):
            values = _curve(layer)(_PROBES)
        return bool((values[1:] >= values[:-1] - 1e-12).all())
    return layer.slope is None or bool((layer.slope >= 0).all())


def _then_affine(layer: RealLayer, scale: Array, offset: Array) -> RealLayer | None:
    """The layer, followed by a scale and an offset for each channel."""
    if (scale == 1).all() and not offset.any():
        return layer
    uniform = not np.ptp(scale) and not np.ptp(offset)
    a, b = float(scale[0]), float(offset[0])
    if clips(layer):
        if uniform and a:
            low, high = sorted([a * layer.low + b, a * layer.high + b])
            layer = replace(layer, low=low, high=high)
        elif offset.any() or (scale <= 0).any() or not {abs(layer.low), abs(layer.high)} <= {0, np.inf}:
            return None
    match layer.function:
        case Function.IDENTITY:
            return _with_argument(layer, scale, offset)
        case Function.TABLE if uniform:
            curve = _curve(layer)
            return replace(layer, curve=lambda x: a * curve(x) + b)
        case Function.PRODUCT | Function.QUOTIENT if not offset.any():
            return _with_argument(layer, scale, offset)
        case Function.LEAKY | Function.ROOT if not offset.any() and (scale > 0).all():
            return _with_argument(layer, scale**2 if layer.function == Function.ROOT else scale, offset)
    return None


def _with_argument(layer: RealLayer, scale: Array, offset: Array) -> RealLayer:
    return replace(
        layer,
        weights=layer.weights if (scale == 1).all() else layer.weights * scale[:, None, None, None],
        bias=layer.bias * scale + offset,
        gain=None if layer.gain is None else layer.gain * scale,
    )


def _curve(layer: RealLayer) -> Curve:
    assert layer.curve
    return layer.curve


def _as_curve(layer: RealLayer) -> Curve | None:
    if layer.slope is not None and not np.ptp(layer.slope):
        slope = float(layer.slope[0])
        return lambda a: np.where(a < 0, slope * a, a)
    return layer.curve
