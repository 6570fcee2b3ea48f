"""Long jobs that explore a design: accuracy on labelled data, and sweeps of the hardware."""
