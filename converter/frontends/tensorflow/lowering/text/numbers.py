"""Numbers to and from text."""

from __future__ import annotations

from converter.compose.layout import flatten
from converter.compose.rows import longest
from converter.compose.sizes import as_size
from converter.compose.text.joining import concatenated
from converter.compose.text.parsing import parsed_floats, parsed_integers
from converter.compose.text.printing import MOST_DECIMALS, Style, printed_floats, printed_integers
from converter.compose.text.spans import Text, constant, picked, repeated, shortened, to_padded
from converter.compose.text.strings import shaped_like
from converter.errors import ConverterError
from converter.frontends.tensorflow.lowering.registry import lowers
from converter.frontends.tensorflow.lowering.scope import Scope
from converter.frontends.tensorflow.lowering.text.operands import as_bytes, returned, taken
from converter.ir import DType, Value
from converter.ir.types import BOOL, F64, I32, STRING

_DEFAULT_DECIMALS = 6
_FIXED_POINT = f"Floats only in fixed-point form, of at most 32 bits and {MOST_DECIMALS} decimals."


@lowers("AsString", limits=_FIXED_POINT)
def as_string(b: Scope, x: Value, *, precision: int, width: int, fill: str) -> Value:
    style = Style(max(width, 0), fill.strip("#"))
    if x.constant and x.dtype.kind in "iu" and style == Style():
        # An estimator's class names, which may be too many to fold.
        return b.const(x.array().astype(bytes), STRING)
    if x.dtype.kind != "f":
        return returned(b, printed(b, x, style), x)
    if x.dtype == F64 or precision > MOST_DECIMALS or (fill, precision) == ("#", 0):
        raise ConverterError(f"it prints {x.dtype} as %{fill}.{precision}f", _FIXED_POINT)
    decimals = _DEFAULT_DECIMALS if precision < 0 else precision
    return returned(b, printed_floats(b, flatten(b, x), decimals, style), x)


def printed(b: Scope, x: Value, style: Style) -> Text:
    """Anything but floats."""
    if x.dtype == BOOL:
        return picked(b, constant(b, [b"false", b"true"]), b.cast(flatten(b, x), I32))
    if x.dtype.kind in "iu":
        return printed_integers(b, flatten(b, x), style)
    if x.dtype != STRING:
        raise ConverterError(f"it prints {x.dtype}", "Print real numbers.")
    text = taken(b, x)
    if not style.width:
        return text
    blanks = repeated(b, b" " * style.width, b.dim(text.lengths, 0))
    parts = [shortened(blanks, b.MAXIMUM(b.SUB(style.width, text.lengths), 0)), text]
    return concatenated(b, parts[::-1] if style.flag == "-" else parts)


@lowers("StringFormat", limits="Only of scalar integers.", ignores="summarize")
def format_(b: Scope, *scalars: Value, template: str, placeholder: str) -> Value:
    if any(x.rank or x.dtype.kind not in "iu" for x in scalars):
        raise ConverterError(
            "it formats more than scalar integers", "Use tf.strings.as_string and join."
        )
    first, *others = (constant(b, [as_bytes(part)]) for part in template.split(placeholder))
    pairs = zip((printed(b, x, Style()) for x in scalars), others, strict=True)
    return b.reshape(
        returned(b, concatenated(b, [first, *(x for pair in pairs for x in pair)])), []
    )


@lowers(
    "StringToNumber", limits="Decimal only. A float is a normal float32, and one step off at most."
)
def to_number(b: Scope, x: Value, *, out_type: DType) -> Value:
    return shaped_like(b, parsed(b, taken(b, x), out_type), x)


def parsed(b: Scope, text: Text, dtype: DType) -> Value:
    if dtype.kind == "f":
        return b.cast(parsed_floats(b, text), dtype)
    return parsed_integers(b, text, dtype)


@lowers("DecodeRaw", "DecodePaddedRaw", limits="Little-endian, and any length must be constant.")
def decode_raw(b: Scope, x: Value, *length: Value, out_type: DType) -> Value:
    text = taken(b, x)
    width = length[0].ints("the length")[0] if length else longest(b, text.lengths)
    count = as_size(b, b.FLOOR_DIV(width, out_type.itemsize))
    rows = to_padded(b, text, width)
    if out_type.itemsize > 1:
        rows = b.reshape(rows, [b.dim(rows, 0), count, out_type.itemsize])
    numbers = b.cast(rows, BOOL) if out_type == BOOL else b.bitcast(rows, out_type)
    return b.reshape(numbers, [*b.dims(x), count])
