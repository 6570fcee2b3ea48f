from cnp.tools.explore.plot import plot_sweep as plot_sweep
