"""From tiles to commands, weight streams and the micro-program in C."""
