"""Regression testing of the hardware against the reference."""
