"""Passes over the fixed-point graph, for one machine. None changes a bit of any output."""
