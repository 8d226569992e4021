"""Diagonals, linear algebra, signals and TensorFlow's quantization ops."""

import numpy as np

from tests.differential.cases.layers_dense import allow_removed_ops
from tests.differential.draw import call, case, cases, tf

ELEMENTS = "float32 int32 int64 bool"


def band(d, op):
    """The shape of matrices, that of their packed diagonals, k, and the alignment."""
    batch, (rows, columns) = d.shape((0, 2)), d.shape(2, high=5)
    if op[-1] not in "23":
        return [*batch, rows, columns], [*batch, min(rows, columns)], None, {}
    low, high = sorted(d.integer(1 - rows, columns - 1) for _ in "ab")
    longest = min(rows + min(high, 0), columns - max(low, 0))
    packed = [*batch, *([high - low + 1] if high > low else []), longest]
    align = "_".join(d.choice("LEFT", "RIGHT") for _ in "ab")
    k = low if low == high and d.chance() else [low, high]
    return [*batch, rows, columns], packed, k, {"align": align} if op.endswith("3") else {}


@cases("MatrixDiag MatrixDiagV2 MatrixDiagV3")
def matrix_diag(d, op):
    (shape, packed, k, options), dtype = band(d, op), d.dtype(ELEMENTS)
    sizes = [d.choice(size, -1) for size in shape[-2:]]
    rest = [] if k is None else [k, *sizes, d.values([], dtype)]
    return call(op, d.values(packed, dtype), *rest, **options)


@cases("MatrixDiagPart MatrixDiagPartV2 MatrixDiagPartV3")
def matrix_diag_part(d, op):
    (shape, _, k, options), dtype = band(d, op), d.dtype(ELEMENTS)
    rest = [] if k is None else [k, d.values([], dtype)]
    return call(op, d.values(shape, dtype), *rest, **options)


@cases("MatrixSetDiag MatrixSetDiagV2 MatrixSetDiagV3")
def matrix_set_diag(d, op):
    (shape, packed, k, options), dtype = band(d, op), d.dtype(ELEMENTS)
    rest = [] if k is None else [k]
    return call(op, d.values(shape, dtype), d.values(packed, dtype), *rest, **options)


@cases("Diag DiagPart")
def tensor_diag(d, op):
    shape = d.shape((1, 3), high=3) * (2 if op == "DiagPart" else 1)
    return call(op, d.values(shape, d.dtype("float32 int32")))


@case
def band_part(d):
    shape, index = d.shape((2, 4), empty=0.1), d.dtype("int64 int32")
    counts = [d.parameter(d.integer(-1, size), index) for size in shape[-2:]]
    return call("MatrixBandPart", d.values(shape, d.dtype(ELEMENTS)), *counts)


@case
def cross(d):
    shape, dtype = [*d.shape((0, 3)), 3], d.dtype("float32 int32")
    return tf.linalg.cross(d.values(shape, dtype), d.values(shape, dtype))


def well_conditioned(d, batch, size, shuffled=True):
    """Matrices with one large element in each row and column."""
    d.may_grow = False

    def sample():
        matrices = d.rng.uniform(-1, 1, [*batch, size, size]) + (size + 1) * np.eye(size)
        return d.rng.permutation(matrices, axis=-2) if shuffled else matrices

    return d.tensor(sample, "float32")


@cases("MatrixInverse MatrixSolve MatrixDeterminant LogMatrixDeterminant")
def elimination(d, op):
    batch, size = d.shape((0, 2)), d.integer(1, 7)
    operands = [well_conditioned(d, batch, size)]
    if op == "MatrixSolve":
        operands.append(d.floats([*batch, size, d.integer(1, 3)]))
    return call(op, *operands, **({} if "Determinant" in op else {"adjoint": d.chance()}))


@case
def determinant_of_singular_matrices(d):
    d.floor = 1
    return tf.linalg.det(d.tensor(lambda: d.rng.integers(0, 2, [6, 3, 3]), "float32"))


@case
def triangular_solve(d):
    batch, size = d.shape((0, 2)), d.integer(1, 7)
    x = well_conditioned(d, d.broadcastable(batch), size, shuffled=False)
    right = d.floats([*d.broadcastable(batch), size, d.integer(1, 3)])
    return tf.linalg.triangular_solve(x, right, lower=d.chance(), adjoint=d.chance())


@case
def cholesky(d):
    return tf.linalg.cholesky(well_conditioned(d, d.shape((0, 2)), d.integer(1, 7), shuffled=False))


def lengths(d, op):
    if op.endswith("D"):
        return [d.choice(1, 2, 3, 4, 6, 8) for _ in range(int(op[-2]))]
    return [d.choice(1, 2, 3, 7, 8, 30, 64, 400, 1024, 1031, 1200)]


@cases("FFT FFT2D FFT3D IFFT IFFT2D IFFT3D")
def complex_transform(d, op):
    return call(op, d.floats([*d.shape((0, 2), high=2), *lengths(d, op)], dtype="complex64"))


@cases("RFFT RFFT2D RFFT3D IRFFT IRFFT2D IRFFT3D")
def real_transform(d, op):
    wanted, is_inverse = lengths(d, op), op.startswith("I")
    needed = [*wanted[:-1], wanted[-1] // 2 + 1] if is_inverse else wanted
    shape = [*d.shape((0, 2), high=2), *(size + d.choice(0, 0, 2) for size in needed)]
    x = d.floats(shape, dtype="complex64" if is_inverse else "float32")
    return call(op, x, d.parameter(wanted))


@case
def short_time_round_trip(d):
    size = d.choice(16, 20)
    spectra = tf.signal.stft(d.floats([2, d.integer(40, 60)]), size, 5, d.choice(size, 32))
    return tf.abs(spectra), tf.signal.inverse_stft(spectra, size, 5)


@case
def speech_front_end(d):
    size = d.choice(30, 64, 100)
    samples = d.floats([size + d.integer(0, 90), d.integer(1, 2)])
    options = {"window_size": size, "stride": d.integer(9, 40), "magnitude_squared": d.chance()}
    spectrogram = call("AudioSpectrogram", samples, **options)
    return spectrogram, call(
        "Mfcc",
        spectrogram,
        d.choice(8000, 16000),
        lower_frequency_limit=d.choice(20.0, 300.0),
        upper_frequency_limit=d.choice(3000.0, 4000.0),
        filterbank_channel_count=d.choice(8, 40),
        dct_coefficient_count=d.integer(1, 8),
    )


@cases(
    " ".join(
        f"FakeQuantWithMinMax{kind}{suffix}"
        for kind in ("Args", "Vars", "VarsPerChannel")
        for suffix in ("", "Gradient")
    )
)
def fake_quant(d, op):
    shape = d.shape((1, 4))
    operands = [d.floats(shape) for _ in range(1 + op.endswith("Gradient"))]
    options = {"num_bits": d.choice(8, 8, 2, 4), "narrow_range": d.chance()}
    if "Args" in op:
        return call(op, *operands, min=d.choice(-1.0, -0.3, 0.0, 0.2), max=1.5, **options)
    limits, constant = shape[-1:] if "Channel" in op else [], d.chance(0.7)
    low = d.floats(limits, -2, 0, special=[0], constant=constant)
    high = d.floats(limits, 0, 2, special=[0], constant=constant)
    return call(op, *operands, low, high, **options)


def ranges(d):
    """A tensor, its range, and the axis that has one range for each index."""
    shape = d.shape((1, 4), low=2)
    axis = d.choice(-1, d.integer(0, len(shape) - 1))
    limits = [] if axis == -1 else [shape[axis]]
    return shape, d.floats(limits, -2, -0.1), d.floats(limits, 0.1, 2), axis


@cases(" ".join(f"QuantizeAndDequantize{version}" for version in ("", "V2", "V3", "V4")))
def quantize_and_dequantize(d, op):
    options = {"signed_input": d.chance(0.7), "range_given": d.chance()}
    # Without a sign or a range, negative values overflow in TensorFlow.
    bits, least = d.choice(8, 4), -2 if any(options.values()) else 0
    if "V" not in op:
        allow_removed_ops()
        x = d.floats(d.shape((1, 4)), least)
        return call(op, x, num_bits=bits, input_min=-1.0, input_max=1.5, **options)
    shape, low, high, axis = ranges(d)
    options |= {"narrow_range": d.chance(), "axis": axis}
    if op.endswith("V3"):
        return call(op, d.floats(shape, least), low, high, bits, **options)
    mode = d.choice("HALF_TO_EVEN", "HALF_UP")
    return call(op, d.floats(shape, least), low, high, num_bits=bits, round_mode=mode, **options)


@cases("QuantizeV2 Dequantize")
def quantized_types(d, op):
    shape, low, high, axis = ranges(d)
    # It returns the range of a single channel as scalars.
    d.is_resizable = axis == -1
    kind = d.choice("int8", "uint8", *(["int16", "uint16", "int32"] if op == "Dequantize" else []))
    mode = d.choice("SCALED", "MIN_COMBINED", *(["MIN_FIRST"] if axis == -1 else []))
    options = {"mode": mode, "narrow_range": d.chance(), "axis": axis}
    if op == "Dequantize":
        x = d.ints(shape, np.iinfo(kind).min, np.iinfo(kind).max, kind)
        return call(op, tf.bitcast(x, tf.as_dtype(f"q{kind}")), low, high, **options)
    if mode == "SCALED":
        options["round_mode"] = d.choice("HALF_TO_EVEN", "HALF_AWAY_FROM_ZERO")
    options |= {"T": tf.as_dtype(f"q{kind}"), "ensure_minimum_range": d.choice(0.01, 2.0)}
    steps, *limits = call(op, d.floats(shape), low, high, **options)
    return tf.bitcast(steps, kind), *limits


@case
def tridiagonal_product(d):
    *batch, rows, columns = d.shape((2, 4))
    diagonals = [d.floats([*batch, 1, rows]) for _ in range(3)]
    return call("TridiagonalMatMul", *diagonals, d.floats([*batch, rows, columns]))
