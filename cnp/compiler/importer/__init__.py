"""The ONNX front end: a model becomes layers for the device and a boundary for the host.

`folding` gives nodes with known shapes, `partition` shares them between device and host, and `lowering`
applies the rules in `operators`, which make simple layers of each node.
"""

from cnp.compiler.importer.partition import UnsupportedModel
from cnp.compiler.importer.reading import ModelError, ModelInput, model_inputs, read_onnx

__all__ = ["ModelError", "ModelInput", "UnsupportedModel", "model_inputs", "read_onnx"]
