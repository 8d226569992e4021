"""jax.numpy: arithmetic, reductions, layouts, indexing and searching."""

import jax.numpy as jnp
import numpy as np

from tests.differential.jax_judge import jax_case, jax_cases, with_formulas

NP = "jax.numpy"
NUMBERS = "float32 int32 int8 uint8 int16 uint32 int64 float16"
INTEGERS = "int32 int8 uint8 int16 uint16 uint32 int64 uint64"
ANY = f"{NUMBERS} bool complex64"
TIES = 0, 0.5, -0.5, 1.5, 1


@jax_cases(
    NP,
    "sin cos tan sinh cosh tanh arctan arcsinh exp exp2 expm1 square reciprocal sinc angle "
    "conjugate real imag sqrt log log1p log2 log10 arcsin arccos arctanh arccosh",
)
def real_or_complex_function(d, function):
    dtype = d.dtype("float32 complex64 float64")
    ranges = {jnp.arccosh: (1, 9), jnp.tan: (-1.4, 1.4)}
    ranges |= dict.fromkeys([jnp.arcsin, jnp.arccos, jnp.arctanh], (-0.95, 0.95))
    ranges |= dict.fromkeys([jnp.sqrt, jnp.log, jnp.log1p, jnp.log2, jnp.log10], (0.01, 9))
    return function(d.floats(d.shape(), *ranges.get(function, (-2, 2)), dtype))


@jax_cases(
    NP,
    "cbrt ceil floor rint trunc round fabs signbit isfinite isinf isnan isposinf deg2rad i0 frexp "
    "modf nan_to_num spacing",
)
def real_function(d, function):
    return function(d.floats(d.shape(), -5, 5, special=TIES))


@jax_cases(NP, "abs negative sign logical_not")
def function_of_any_number(d, function):
    return function(d.values(d.shape(), d.dtype(f"{NUMBERS} complex64")))


def _pair(d, dtype):
    shape = d.shape()
    return d.values(shape, dtype), d.values(d.broadcastable(shape), dtype)


@jax_cases(NP, "add subtract multiply equal not_equal logical_and logical_xor isclose")
def binary_of_any(d, function):
    return function(*_pair(d, d.dtype(ANY)))


@jax_cases(NP, "maximum minimum fmax fmin less greater_equal heaviside")
def binary_of_ordered(d, function):
    return function(*_pair(d, d.dtype(f"{NUMBERS} bool")))


@jax_cases(NP, "floor_divide remainder fmod divmod")
def division(d, function):
    d.may_be_unstable = True
    return function(*_pair(d, d.dtype(f"float32 {INTEGERS}")))


@jax_cases(NP, "divide arctan2 hypot logaddexp logaddexp2 copysign nextafter")
def binary_of_floats(d, function):
    return function(*_pair(d, "float32"))


@jax_cases(NP, "bitwise_and bitwise_or bitwise_xor left_shift right_shift gcd lcm")
def binary_of_integers(d, function):
    return function(*_pair(d, d.dtype(INTEGERS)))


@jax_cases(NP, "invert bitwise_count")
def function_of_bits(d, function):
    return function(d.ints(d.shape(), -120, 120, d.dtype(INTEGERS)))


@jax_case
def powers(d):
    shape = d.shape()
    x, n = d.floats(shape, 0.2, 3), d.ints(shape, 0, 5)
    return x ** d.floats(shape), (-x) ** n, n**n, x ** d.integer(-4, 5), jnp.ldexp(x, n - 2)


@jax_case
def astype(d):
    x = d.values(d.shape(), d.dtype(ANY))
    return x.astype(d.choice(*ANY.split()))


@jax_case
def view(d):
    x = d.ints([*d.shape((0, 2)), 4], -100, 100, d.dtype("int32 uint8 int16 uint32"))
    return x.view(d.choice("int32", "uint8", "int8", "uint16", "uint32"))


@jax_cases(NP, "sum prod max min mean var std any all ptp count_nonzero nansum nanmax nanmean")
def reduction(d, function):
    x = d.values(d.shape(), d.dtype("float32 int32 uint8 bool int64"))
    return function(x, axis=tuple(d.axes(x.ndim)), keepdims=d.chance())


@jax_cases(
    NP,
    "argmax argmin nanargmax cumsum cumprod nancumsum sort argsort median nanmedian diff flip "
    "gradient unwrap trapezoid average",
)
def along_an_axis(d, function):
    shape, dtype = d.shape((1, 3), 2, 6), d.dtype("float32 int32 uint8 uint32 int64")
    x = d.floats(shape, special=TIES) if dtype.kind == "f" else d.ints(shape, -3, 3, dtype)
    return function(x, axis=d.axis(x.ndim))


@with_formulas(
    reshape=lambda x: (x.reshape(-1), x.reshape(x.shape[0], -1), x.T.reshape(-1, 1, x.shape[0])),
    permute=lambda x: (x.T, jnp.moveaxis(x, 0, -1), jnp.rot90(x), x[:, None].swapaxes(1, 2)),
    tile=lambda x: (jnp.tile(x, (2, 1)), jnp.repeat(x, 2, 1), jnp.broadcast_to(x, (2, *x.shape))),
    roll=lambda x: (jnp.roll(x, 1, 0), jnp.roll(x, (-1, 2), (0, 1))),
    join=lambda x: (jnp.concatenate([x, x[:1]]), jnp.stack([x, x[::-1]], -1), jnp.hstack([x, x])),
    split=lambda x: (jnp.split(x, [1], 1), jnp.unstack(x), jnp.array_split(x, 2)),
    slices=lambda x: (x[1:], x[:, :-1], x[::2, ::-1], x[-1], x[..., 0], x[1::-1], x[:0]),
    triangles=lambda x: (jnp.tril(x), jnp.triu(x, 1), jnp.diagonal(x), jnp.diag(x.ravel(), -1)),
    insert=lambda x: (jnp.insert(x, 1, x[0], 0), jnp.delete(x, 1, 1), jnp.resize(x, (3, 5))),
    assign=lambda x: (x.at[0].set(x[1]), x.at[:, 1:].set(x[:, :-1]), x.at[::2, 0].set(x[0, 0])),
)
def layout(d, formula):
    return formula(d.values(d.shape((2, 4), 2), d.dtype(ANY)))


@jax_case
def pad(d):
    x = d.values(d.shape((1, 3), 2), d.dtype("float32 int32"))
    widths = [(d.integer(0, 3), d.integer(0, 3)) for _ in x.shape]
    modes = "constant edge reflect symmetric wrap maximum linear_ramp"
    return [jnp.pad(x, widths, mode) for mode in modes.split()]


@with_formulas(
    index_rows=lambda x, i: (x[i], x[:, i], x[i, i % 2], x[i, ..., i], x[1:, i][::-1]),
    take=lambda x, i: [jnp.take(x, i, 1, mode=mode) for mode in ("fill", "clip", "wrap")],
    get_or_fill=lambda x, i: x.at[i, :, None].get(mode="fill", fill_value=1),
    take_along_axis=lambda x, i: jnp.take_along_axis(x[:, :, None], jnp.argsort(x[:, :, None]), 1),
    index_by_scalar=lambda x, i: (x[i.sum()], x[:, i.max()], jnp.roll(x, i.min(), 1)),
    scatter_set=lambda x, i: (x.at[i].set(x[0]), x.at[:, i].set(1), x.at[i.sum()].set(x[1])),
    scatter_add=lambda x, i: (x.at[i].add(x[i]), x.at[i, i].add(1), x.at[:, i].subtract(1)),
    scatter_extremes=lambda x, i: (x.at[i].max(x[i - 1]), x.at[:, i].min(x[:, i + 1])),
    scatter_multiply=lambda x, i: (x.at[i].multiply(x[i]), x.at[i].apply(lambda y: y + y)),
)
def indexed(d, formula):
    x = d.values(d.shape((2, 3), 2), d.dtype("float32 int32 uint8 int64 int16"))
    return formula(x, d.ints(d.shape((0, 2)), -5, 5, d.dtype("int32 int8 uint8 int64")))


@with_formulas(
    unique=lambda x, y: jnp.unique(x, True, True, True, size=5, fill_value=-1),
    nonzero=lambda x, y: (jnp.nonzero(x, size=4), jnp.argwhere(x > y[0], size=3)),
    isin=lambda x, y: (jnp.isin(x, y), jnp.setdiff1d(x, y, size=3), jnp.union1d(x, y, size=6)),
    bincount=lambda x, y: jnp.bincount(x, x * 0.5, length=4),
    histogram=lambda x, y: jnp.histogram(x, 3, (-4.5, 4.5)),
    searchsorted=lambda x, y: [
        jnp.searchsorted(jnp.sort(x), y, "right", method=method)
        for method in ("scan", "sort", "compare_all")
    ],
    lexsort=lambda x, y: jnp.lexsort([x[::-1], x % 2]),
    partition=lambda x, y: (jnp.partition(x, 1), jnp.argpartition(x, 1)),
    compress=lambda x, y: (jnp.compress(x > 0, x, size=3), jnp.place(x, x > 0, y, inplace=False)),
    repeat_by_counts=lambda x, y: jnp.repeat(x, abs(x), total_repeat_length=7),
    packbits=lambda x, y: (jnp.packbits(x > 0), jnp.unpackbits(y.astype("uint8"))),
    unravel=lambda x, y: (jnp.unravel_index(x, (2, 3)), jnp.meshgrid(x, y)),
    choose=lambda x, y: (jnp.choose(x, [x, -x], mode="clip"), jnp.select([x > 1, x < 0], [x, 7])),
    accumulate=lambda x, y: (jnp.maximum.accumulate(x), jnp.bitwise_or.reduce(y)),
)
def of_integer_vectors(d, formula):
    return formula(*(d.ints(d.shape(1, 3, 9), -4, 4) for _ in range(2)))


@with_formulas(
    interp=lambda x, y: jnp.interp(y, jnp.sort(x), x * x),
    quantile=lambda x, y: (jnp.quantile(x, np.array([0.1, 0.5])), jnp.percentile(y, 80)),
    convolve=lambda x, y: (jnp.convolve(x, y), jnp.correlate(x, y, "same")),
    polynomials=lambda x, y: (jnp.polyval(x, y), jnp.polymul(x, y), jnp.vander(x, 3)),
    outer=lambda x, y: (jnp.outer(x, y), jnp.kron(x, y), jnp.cross(x[:3], y[:3]), jnp.vdot(x, x)),
    covariance=lambda x, y: (jnp.cov(x, x * x), jnp.corrcoef(x, x * x)),
    ranges=lambda x, y: (jnp.linspace(x, y[0], 4), jnp.arange(x.shape[0]), jnp.eye(y.shape[0])),
    piecewise=lambda x, y: jnp.piecewise(x, [x < 0, x > 1], [jnp.sin, 2.0, jnp.exp]),
    clip=lambda x, y: (jnp.clip(x, -1, y[0]), jnp.clip(x, 0, 6), jnp.where(x > 0, x, 0.1 * x)),
)
def of_float_vectors(d, formula):
    d.may_be_unstable = True
    return formula(*(d.floats(d.shape(1, 3, 9)) for _ in range(2)))


@jax_case
def einsum(d):
    sizes = dict(zip("abcdef", d.shape(6), strict=True))
    terms = ["".join(d.rng.permutation(list(sizes))[: d.integer(1, 4)]) for _ in range(2)]
    kept = [axis for axis in d.rng.permutation(sorted(set("".join(terms)))) if d.chance(0.6)]
    dtype = d.dtype("float32 int32 complex64 int8 bool")
    operands = [d.values([sizes[axis] for axis in term], dtype) for term in terms]
    return jnp.einsum(f"{','.join(terms)}->{''.join(kept)}", *operands)


@jax_cases(f"{NP}.fft", "fft ifft rfft irfft hfft ihfft fft2 ifft2 rfft2 irfft2 fftn irfftn")
def fourier(d, function):
    is_real = function.__name__.startswith(("r", "ih")) or d.chance(0.3)
    shape = [*d.shape((1, 2), 2), d.choice(4, 8, 5, 6, 9)]
    return function(d.floats(shape, dtype="float32" if is_real else "complex64"))
