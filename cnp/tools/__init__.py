"""The users' tools around a program: benchmarks, sweeps, C export, reports and verification."""
