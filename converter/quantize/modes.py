"""The precisions that one op can have."""

from converter.ir.types import I8, I16
from converter.options import QUANTIZE_MODES, Options
from converter.targets import Target

FLOAT32 = "float32"
FLOAT16 = "float16"
DYNAMIC = "dynamic"
INT8 = "int8"
# Only in recipes: layers multiply in static int8, and all else is float.
INT8_PRODUCTS = "int8-products"
INT16X8 = "int16x8"
WEIGHTS_INT8 = "weights-int8"
WEIGHTS_INT4 = "weights-int4"

MODES = (FLOAT32, *QUANTIZE_MODES, INT8_PRODUCTS)
# The modes that compute in integers, and the type of their activations.
ACTIVATION_TYPES = {INT8: I8, INT16X8: I16}
# The next more precise mode. Each step keeps as much of the saving as it can.
MORE_PRECISE = {
    INT8: DYNAMIC,
    INT8_PRODUCTS: DYNAMIC,
    INT16X8: WEIGHTS_INT8,
    WEIGHTS_INT4: DYNAMIC,
    DYNAMIC: WEIGHTS_INT8,
    WEIGHTS_INT8: FLOAT16,
    FLOAT16: FLOAT32,
}


def needs_integers(target: Target, options: Options) -> bool:
    """Whether the file is for hardware on which a float op is no way out."""
    has_float_ends = options.input_type == options.output_type == FLOAT32
    return options.all_integer or DYNAMIC not in target.modes or not has_float_ends
