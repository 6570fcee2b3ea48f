"""How far the commands can count, and so how far one may reach into its source.

The address generator adds the offset of a tile, of a pixel in it and of a tap. Each has a share of the
counters, so that no sum wraps round into the source.
"""

from cnp.microcode.commands import LAYER, PASS, TILE

MOST_ROWS = TILE["height"].values[-1] // 2  # of a buffer
MOST_TILE_ROWS = MOST_ROWS // 2  # of the source, that the pixels of one command step over
MOST_KERNEL_ROWS = PASS["top"].values[-1]  # from a kernel's first row to its last
MOST_STRIDE = LAYER["stride"].values[-1]  # with a longer one, MOST_TILE_ROWS leaves a command one row
MOST_WORDS = -TILE["left"].values[0] // 2  # along a row: for a command's pixels, and again for its kernel
