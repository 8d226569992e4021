"""Arithmetic, comparisons, casts, bits and special functions."""

import numpy as np

from tests.differential.draw import call, case, cases, raw, tf

# XNNPACK's kernels do not all pass NaN on, so only some cases draw it.
SPECIAL = (0.0, -0.0, 1.0, -1.0, np.inf, -np.inf)
FLOATS = "float32 float16 float64"
SIGNED = f"{FLOATS} int32 int64 int8 int16"
NUMBERS = f"{SIGNED} uint8 uint32"
INTEGERS = "int32 int64 int8 int16 uint8 uint16 uint32 uint64"


def _shapes(d):
    shape = d.shape((0, 6), high=3, empty=0.05)
    return d.choice((shape, d.broadcastable(shape)), (d.broadcastable(shape), shape))


def _divisors(d, shape, dtype):
    options = [1, 2, 3, 7] + [-1, -2, -5] * (dtype.kind != "u") + [0.75, -1.5] * (dtype.kind == "f")
    return d.tensor(lambda: d.rng.choice(options, shape), dtype)


def _any_bits(d, shape, dtype):
    return d.ints(shape, np.iinfo(dtype).min, min(np.iinfo(dtype).max, 2**63 - 1), dtype)


@cases("Abs Neg Square Sign")
def of_any_sign(d, op):
    return call(op, d.values(d.shape((0, 6), high=3, empty=0.05), d.dtype(SIGNED)))


@cases("Floor Ceil Round Rint IsNan IsInf IsFinite")
def exact(d, op):
    special = (*SPECIAL, np.nan, 0.5, 1.5, -2.5)
    return call(op, d.floats(d.shape(), -9, 9, d.dtype(FLOATS), special=special))


@cases("Exp Sin Cos Tanh Sigmoid Reciprocal Inv")
def smooth(d, op):
    return call(op, d.floats(d.shape(empty=0.05), -4, 4, d.dtype(FLOATS), special=SPECIAL))


@cases("Log Sqrt Rsqrt")
def of_positives(d, op):
    special = (1, -1) if op == "Rsqrt" else (0, 1, -1, np.inf)
    return call(op, d.floats(d.shape(), 0.1, 9, d.dtype(FLOATS), special=special))


@cases("Log1p Expm1 Tan Asin Acos Atan Sinh Cosh Asinh Acosh Atanh Erf Erfc BesselI0e BesselI1e")
def accurate_at_every_scale(d, op):
    d.tolerance, d.floor = 2e-5, 1e-30
    largest = {"Tan": 0, "Erfc": 0.7}.get(op, d.choice(0.5, 1.5, 30))
    sizes = 10 ** d.rng.uniform(d.choice(-1, -3, -20), largest, 40)
    values = np.append(sizes * d.rng.choice([-1, 1], 40), SPECIAL)
    return call(op, d.tensor(values, "float32"))


@cases("Lgamma Digamma BesselI0 BesselI1")
def special(d, op):
    d.floor = 0.5
    # TensorFlow's releases disagree about digamma at zero.
    pole = -1 if op == "Digamma" else 0
    return call(op, d.floats([50], -7, d.choice(3, 60), special=(pole, 1, 2, -3, 1e-6)))


@cases("Igamma Igammac")
def incomplete_gamma(d, op):
    most, shape, d.floor = d.choice(2, 40), d.shape((0, 2), high=7), 0.1
    x = d.floats(shape, 0, most, special=[0, -1, 1e-6, 300])
    return call(op, d.floats(d.broadcastable(shape), 0.05, most, special=[1, 3]), x)


@case
def incomplete_beta(d):
    most, shape, d.floor = d.choice(2, 30), d.shape((0, 2), high=7), 0.3
    parameters = (d.floats(d.choice(shape, []), 0.05, most, special=[1, 3]) for _ in range(2))
    return call("Betainc", *parameters, d.floats(shape, 0, 1, special=[0, 1, 2, 1e-6]))


@cases("Zeta Polygamma")
def zeta(d, op):
    d.floor = 1e-3
    first = d.floats([20], 1.1, 12) if op == "Zeta" else tf.floor(d.floats([20], 0, 6))
    return call(op, first, d.floats([20], 0.1, d.choice(1.2, 50)))


@case
def lgamma_at_extremes(d):
    d.floor = 0.5
    return tf.math.lgamma(d.tensor([*SPECIAL, 1e30, 1e-30, -1e-9], "float32"))


@cases("Erfinv Ndtri")
def quantile(d, op):
    d.floor = 1e-3
    ends = (0, 1, 1 - 2**-20, 1e-3, 1e-12, 1e-30)
    return call(op, d.floats([50], -1 if op == "Erfinv" else 0, 1, special=ends))


@cases("Add AddV2 Sub Mul Maximum Minimum SquaredDifference Less LessEqual Greater GreaterEqual")
def binary(d, op):
    dtype = d.dtype(NUMBERS)
    return call(op, *(d.values(shape, dtype) for shape in _shapes(d)))


@cases("Equal NotEqual")
def equality(d, op):
    dtype = d.dtype(f"int32 {NUMBERS} bool object complex64")
    return call(op, *(d.values(shape, dtype) for shape in _shapes(d)))


@case
def equality_of_incompatible_shapes(d):
    x, y = d.ints([2, 3], dynamic=False), d.ints([d.choice(2, 3)], dynamic=False)
    return [call(op, x, y, incompatible_shape_error=False) for op in ("Equal", "NotEqual")]


@cases("Div RealDiv FloorDiv TruncateDiv FloorMod Mod TruncateMod")
def division(d, op):
    dtype = d.dtype(
        "float32 float64" if op == "RealDiv" else "int32 float32 float64 int64 int8 uint8"
    )
    above, below = _shapes(d)
    if dtype == np.int64:
        return call(op, d.ints(above, -(2**60), 2**60, dtype), _divisors(d, below, dtype))
    return call(op, d.values(above, dtype), _divisors(d, below, dtype))


@case
def floor_of_a_quotient_that_rounds_up(d):
    return d.tensor([1, 0.7], "float32", constant=False) // d.tensor(0.1, "float32")


@cases("DivNoNan MulNoNan Xdivy Xlogy Xlog1py Atan2")
def guarded(d, op):
    dtype = d.dtype("float32 float64")
    return call(op, *(d.floats(shape, dtype=dtype, special=(0, 0, 1)) for shape in _shapes(d)))


@case
def power(d):
    bases, exponents = _shapes(d)
    if d.chance():
        return tf.pow(d.floats(bases, 0.1, 3), d.floats(exponents, special=(0, 2, 0.5)))
    dtype = d.dtype("float32 int32 int64")
    return tf.pow(d.ints(bases, -3, 3, dtype), d.ints(exponents, 0, 5, dtype))


@case
def add_n(d):
    shape, dtype = d.shape(), d.dtype("float32 int32 int64 complex64")
    return raw.AddN(inputs=[d.values(shape, dtype) for _ in range(d.integer(1, 4))])


@case
def clip_by_value(d):
    shape, dtype = d.shape(), d.dtype("float32 int32 int64")
    bounds = d.choice([], shape)
    low, high = d.ints(bounds, -3, 0, dtype), d.ints(bounds, 0, 3, dtype)
    return call("ClipByValue", d.values(shape, dtype), low, high)


@case
def approximate_equal(d):
    shape = d.shape()
    return call(
        "ApproximateEqual",
        d.ints(shape, dtype="float32"),
        d.ints(shape, dtype="float32"),
        tolerance=d.choice(1e-5, 3.0),
    )


@case
def logic(d):
    x, y = (d.bools(shape) for shape in _shapes(d))
    return [x & y, x | y, ~x]


@case
def select(d):
    shape, dtype = d.shape(), d.dtype(f"{NUMBERS} bool")
    condition = d.bools(d.choice([], shape[:1], shape))
    return call("Select", condition, d.values(shape, dtype), d.values(shape, dtype))


@case
def select_v2(d):
    shape, dtype = d.shape((0, 5), high=3, empty=0.05), d.dtype(f"{NUMBERS} bool object complex64")
    options = [d.values(d.broadcastable(shape), dtype) for _ in range(2)]
    return tf.where(d.bools(d.broadcastable(shape)), *options)


@cases("TanhGrad SigmoidGrad SqrtGrad RsqrtGrad ReciprocalGrad InvGrad")
def gradient(d, op):
    d.is_resizable = False
    shape, dtype = d.shape(), d.dtype(f"{FLOATS} complex64")
    return call(op, d.floats(shape, 0.1, 2, dtype), d.floats(shape, dtype=dtype))


@case
def cast(d):
    names = f"{NUMBERS} uint16 uint64 bool complex64".split()
    source = np.dtype(d.choice(*names))
    # Casting a negative float to an unsigned type is undefined.
    x = (
        d.floats([12], 0, 99, source, special=[0])
        if source.kind in "fc"
        else d.values([12], source)
    )
    return [tf.cast(x, d.choice(*names)) for _ in range(4)]


@case
def cast_through_bfloat16(d):
    d.tolerance = 0
    x = d.floats([40], special=(*SPECIAL, np.nan, 1 + 2**-8, 1 + 3 * 2**-8))
    return tf.cast(raw.Cast(x=x, DstT=tf.bfloat16, Truncate=d.chance()), tf.float32)


@case
def cast_that_truncates(d):
    d.refusal = "truncates float32 to float16"
    return raw.Cast(x=d.floats([3]), DstT=tf.float16, Truncate=True)


@case
def bitcast(d):
    source, target = d.dtype(f"float32 {INTEGERS}"), d.dtype(INTEGERS)
    last = [target.itemsize // source.itemsize] * (target.itemsize > source.itemsize)
    shape = d.shape((0, 3))
    return tf.bitcast(d.values(shape + last, source, dynamic=range(len(shape))), target)


@cases("BitwiseAnd BitwiseOr BitwiseXor")
def bitwise(d, op):
    dtype = d.dtype(INTEGERS)
    return call(op, *(_any_bits(d, shape, dtype) for shape in _shapes(d)))


@cases("Invert PopulationCount")
def of_bits(d, op):
    return call(op, _any_bits(d, d.shape(), d.dtype(INTEGERS)))


@cases("LeftShift RightShift")
def shift(d, op):
    dtype, (values, counts) = d.dtype(INTEGERS), _shapes(d)
    return call(op, _any_bits(d, values, dtype), d.ints(counts, -2, 8 * dtype.itemsize + 2, dtype))


@cases("Real Imag ComplexAbs Angle Conj")
def of_complex(d, op):
    return call(op, d.floats(d.shape(), dtype="complex64"))


@case
def complex_arithmetic(d):
    dtype = d.dtype("float32 float64")
    z = tf.complex(*(d.floats(shape, dtype=dtype) for shape in _shapes(d)))
    gradients = [call(op, z, z * z) for op in ("SqrtGrad", "RsqrtGrad", "ReciprocalGrad")]
    results = [z, tf.exp(z), z * z - z, 1 / z, -z, tf.math.squared_difference(z, z * z), *gradients]
    return [tf.cast(each, tf.complex64) for each in results]


@case
def complex_operand_of_real_formula(d):
    d.refusal = "complex operand"
    return tf.math.log1p(d.floats([3], dtype="complex64"))
