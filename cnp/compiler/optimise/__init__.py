"""Passes over the real graph, which remove layers and work."""
