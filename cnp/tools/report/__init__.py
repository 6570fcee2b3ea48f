"""Shows what the machine does with a program: its commands, a timeline from the RTL, and one HTML page."""
