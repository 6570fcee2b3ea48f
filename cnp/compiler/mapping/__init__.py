"""How one layer runs on the convolvers: its layout, its passes and their cost."""
