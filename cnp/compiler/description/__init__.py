"""Network descriptions: a short TOML file that becomes an ONNX model. docs/descriptions.md has the keys."""

from cnp.compiler.description.reading import Description, read_description
from cnp.compiler.description.schema import DescriptionError

__all__ = ["Description", "DescriptionError", "read_description"]
