"""`cnp export`: a program as C arrays, with the driver that runs it."""

from cnp.tools.export.sources import c_files

__all__ = ["c_files"]
