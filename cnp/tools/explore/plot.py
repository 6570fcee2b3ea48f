"""Draws a sweep."""

from collections import defaultdict

from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator, NullFormatter

from cnp.tools.explore.sweep import Point, Sweep

DASHES = ("-", "--", ":", "-.")


def plot_sweep(sweep: Sweep) -> Figure:
    """Cycles against area: a line for each scratchpad and memory, along which the convolvers grow."""
    points = [point for point in sweep.points if point.cycles]
    lines: dict[tuple[int, int, int], list[Point]] = defaultdict(list)
    for point in points:
        lines[point.machine.scratchpad_words, point.machine.bus_bits, point.beat_interval].append(point)
    scratchpads, memories = sorted({key[0] for key in lines}), sorted({key[1:] for key in lines})
    synthesised = any("lut" in point.area for point in points)
    panels = {"dsp": "DSP slices", "lut": "LUTs"} if synthesised else {"dsp": "DSP slices, at least"}

    figure = Figure(figsize=(4.5 + 4 * len(panels), 4.5), dpi=120, layout="constrained")
    all_axes = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    for axes, (resource, title) in zip(all_axes, panels.items(), strict=True):
        for (words, bits, interval), line in lines.items():
            axes.plot(
                [point.area[resource] for point in line],
                [point.cycles or 0 for point in line],
                marker="o",
                color=f"C{scratchpads.index(words)}",
                linestyle=DASHES[memories.index((bits, interval)) % len(DASHES)],
                label=f"{words // 1024} Ki words, {bits} bits every {interval} clock(s)",
            )
        limit = dict(sweep.target.chip)[resource]
        axes.axvline(limit, color="grey", linewidth=1, label="all of the chip")
        axes.set(xscale="log", yscale="log", xlabel=title)
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(LogLocator(subs=(1, 2, 3, 5, 7)))
            axis.set_major_formatter(EngFormatter())
            axis.set_minor_formatter(NullFormatter())
        axes.grid(alpha=0.3)
    how = "measured" if sweep.points[0].measured else "predicted"
    all_axes[0].set_ylabel(f"Cycles a sample, {how}")
    figure.legend(*all_axes[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    return figure
