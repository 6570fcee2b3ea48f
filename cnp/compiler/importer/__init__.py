"""The ONNX front end: a model becomes layers for the device and a boundary for the host.

`folding` gives nodes with known shapes, `partition` shares them between device and host, the rules
in `operators` lower each to simple layers, and `fusion` merges those.
"""

from cnp.compiler.importer.lowering import import_model
from cnp.compiler.importer.partition import UnsupportedModel
from cnp.compiler.importer.reading import ModelError, ModelInput, model_inputs, read_onnx

__all__ = ["ModelError", "ModelInput", "UnsupportedModel", "import_model", "model_inputs", "read_onnx"]
