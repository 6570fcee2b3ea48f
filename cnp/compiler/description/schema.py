"""The tables and keys of a description."""

from fractions import Fraction
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from cnp.microcode.errors import CnpError

MAX_SIZE = 1 << 20

ACTIVATIONS = {
    "abs": "Abs",
    "elu": "Elu",
    "hardswish": "HardSwish",
    "leaky_relu": "LeakyRelu",
    "relu": "Relu",
    "sigmoid": "Sigmoid",
    "softmax": "Softmax",
    "tanh": "Tanh",
}


class DescriptionError(CnpError):
    """A mistake in a description or in its weights."""


class KeyMistake(DescriptionError):
    def __init__(self, key: str, cause: str) -> None:
        super().__init__(f"`{key}` {cause}")


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def _as_pair(value: Any) -> Any:
    return value if isinstance(value, list) else [value, value]


def _as_number(value: Any) -> Any:
    try:
        return float(Fraction(value)) if isinstance(value, str) and "e" not in value.lower() else value
    except (ValueError, ZeroDivisionError, OverflowError):
        raise ValueError('it should be a number, or a fraction such as "1/255"') from None


Size = Annotated[int, Field(gt=0, le=MAX_SIZE)]
Index = Annotated[int, Field(ge=0, le=MAX_SIZE)]
Sizes = Annotated[list[Size], BeforeValidator(_as_pair), Field(min_length=2, max_length=2)]
Margins = Annotated[list[Index], BeforeValidator(_as_pair), Field(min_length=2, max_length=2)]
Number = Annotated[float, BeforeValidator(_as_number)]
Numbers = Annotated[list[Number], BeforeValidator(_as_list)]
Positive = Annotated[Number, Field(gt=0)]
Name = Annotated[str, Field(min_length=1)]


class Table(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid", frozen=True, allow_inf_nan=False)


class Document(Table):
    input: dict[str, Any]
    layer: Annotated[list[dict[str, Any]], Field(min_length=1)]
    weights: Name | None = None
    seed: Annotated[int, Field(ge=0)] | None = None
    classes: Any = None
    preprocessing: dict[str, Any] | None = None


class Input(Table):
    name: Name = "input"
    planes: Size
    rows: Size
    columns: Size


class ImageSteps(Table):
    scale: Number = 1.0
    mean: Numbers = [0.0]
    std: Numbers = [1.0]
    bgr: bool = False
    fit: str = "stretch"


class Layer(Table):
    name: Name
    type: str
    activation: Annotated[list[str], BeforeValidator(_as_list)] = []


class Convolution(Layer):
    planes: Size
    kernel: Sizes
    stride: Sizes = [1, 1]
    padding: Margins = [0, 0]
    dilation: Sizes = [1, 1]
    groups: Size = 1
    table: list[list[Index]] | None = None
    connections: Size | None = None
    bias: bool = True


class Subsample(Layer):
    size: Sizes
    stride: Sizes | None = None
    mode: Literal["average", "max"] = "average"
    trainable: bool = False


class Dense(Layer):
    planes: Size
    bias: bool = True


class Contrast(Layer):
    kernel: Sizes
    sigma: Positive | None = None
    floor: Positive | None = None
    divide: bool = True


T = TypeVar("T", bound=Table)


def validate(table: type[T], keys: dict[str, Any]) -> T:
    """Raises an error that names every wrong key."""
    try:
        return table.model_validate(keys)
    except ValidationError as error:
        causes = {
            str(mistake["loc"][0]): mistake["msg"].removeprefix("Value error, ") for mistake in error.errors()
        }
    for key, cause in causes.items():
        if key not in table.model_fields:
            causes[key] = f"is not one of the keys {', '.join(table.model_fields)}"
        else:
            causes[key] = f"is wrong: {cause[0].lower()}{cause[1:]}" if key in keys else "is missing"
    raise DescriptionError("; ".join(f"`{key}` {cause}" for key, cause in causes.items()))
