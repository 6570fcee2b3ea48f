"""Finds the layers that lose precision, and computes those more exactly."""
