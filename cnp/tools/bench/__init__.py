"""Benchmarks: seeded networks, and the cycles and times that they take."""
