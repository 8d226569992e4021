"""jax.lax: StableHLO's general ops with drawn dimension numbers, and control flow."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import Primitive
from jax.extend.mlir.dialects import stablehlo as hlo
from jax.interpreters import mlir

from tests.differential.jax_judge import jax_case, jax_cases, with_formulas


def _subset(d, count, size):
    return sorted(map(int, d.rng.permutation(count)[:size]))


def _paddings(d, count, least=0):
    return [(d.integer(least, 2), d.integer(least, 2)) for _ in range(count)]


def _steps(d, count, chance=0.3):
    return [d.integer(1, 3) for _ in range(count)] if d.chance(chance) else [1] * count


@jax_case
def conv_general_dilated(d):
    rank, dtype = d.choice(2, 2, 1, 3, 0), d.dtype("float32 float32 float32 int32 complex64")
    groups, batch_groups = d.choice((1, 1), (1, 1), (2, 1), (3, 1), (1, 2))
    inputs, outputs = d.integer(1, 3), d.integer(1, 2) * groups * batch_groups
    space = "XYZ"[:rank]
    layouts = [f"N{space}C", f"{space}IO", f"N{space}C"]
    if d.chance(0.4):
        layouts = ["".join(d.rng.permutation(list(layout))) for layout in layouts]
    sizes = dict(zip(space, d.shape(rank, 4, 8), strict=True))
    sizes |= {"N": d.integer(1, 2) * batch_groups, "C": inputs * groups}
    window = dict(zip(space, d.shape(rank, 1, 3), strict=True)) | {"I": inputs, "O": outputs}
    x = d.values([sizes[axis] for axis in layouts[0]], dtype)
    filters = d.values([window[axis] for axis in layouts[1]], dtype, constant=d.chance(0.7))
    spacings = _steps(d, rank)
    padding = _paddings(d, rank, -1)
    if set(spacings) <= {1}:
        padding = d.choice("SAME", "VALID", "SAME_LOWER", padding)
    steps = _steps(d, rank, 0.5), padding, spacings, _steps(d, rank)
    return lax.conv_general_dilated(x, filters, *steps, tuple(layouts), groups, batch_groups)


@jax_case
def conv_transpose(d):
    rank = d.choice(2, 1, 3)
    x = d.floats([d.integer(1, 2), *d.shape(rank, 2), 3], dynamic=range(rank + 1))
    filters = d.floats([*d.shape(rank), 3, 2], constant=True)
    return lax.conv_transpose(x, filters, _steps(d, rank, 0.9), d.choice("SAME", "VALID"))


@jax_case
def patches(d):
    x = d.floats([2, 3, *d.shape(2, 3, 6)])
    return lax.conv_general_dilated_patches(x, d.shape(2, 1, 3), _steps(d, 2), "SAME")


def _windows(d):
    """The shapes and dimension numbers that a gather and a scatter share."""
    shape = d.shape((1, 4), 2, 5)
    axes = [int(axis) for axis in d.rng.permutation(len(shape))]
    batched = sorted(axes[: d.chance(0.3) * (len(shape) > 1)])
    indexed = axes[len(batched) :][: d.integer(1, len(shape))]
    dropped = sorted(axis for axis in axes[len(batched) :] if d.chance())
    sizes = [d.choice(n, d.integer(1, n)) for n in shape]
    sizes = [1 if axis in batched + dropped else n for axis, n in enumerate(sizes)]
    places = [*(shape[axis] for axis in batched), *d.shape((0, 2))]
    kept = [n for axis, n in enumerate(sizes) if axis not in batched + dropped]
    offsets = _subset(d, len(places) + len(kept), len(kept))
    whole = list(places)
    for at, size in zip(offsets, kept, strict=True):
        whole.insert(at, size)
    indices = d.ints([*places, len(indexed)], -1, 4, d.dtype("int32 uint8 int64"))
    numbers = offsets, dropped, indexed, batched, range(len(batched))
    return shape, sizes, whole, indices, [tuple(each) for each in numbers]


@jax_case
def gather(d):
    shape, sizes, _, indices, numbers = _windows(d)
    x = d.values(shape, d.dtype("float32 int32 bool complex64 uint32"))
    numbers = lax.GatherDimensionNumbers(*numbers)
    return lax.gather(x, indices, numbers, sizes, mode=d.choice("clip", "fill"))


@jax_cases("jax.lax", "scatter scatter_add scatter_mul scatter_min scatter_max scatter_sub")
def scatter(d, function):
    shape, _, whole, indices, numbers = _windows(d)
    dtype = d.dtype("float32 int32 uint8 int64 complex64 uint32")
    x, updates = d.values(shape, dtype), d.values(whole, dtype)
    if function is lax.scatter:
        # Which of two writes to one place wins is not defined.
        updates = jnp.full_like(updates, updates.ravel()[0])
    numbers = lax.ScatterDimensionNumbers(*numbers)
    return function(x, indices, updates, numbers, mode=d.choice("clip", "drop"))


@jax_case
def dynamic_slices(d):
    shape, dtype = d.shape((1, 4), 2, 5), d.dtype("float32 int32 bool uint8 complex64 int64")
    x, sizes = d.values(shape, dtype), [d.choice(n, d.integer(1, n)) for n in shape]
    starts = [d.ints([], -3, 6, constant=d.chance()) for _ in shape]
    update = d.values(sizes, dtype)
    return lax.dynamic_slice(x, starts, sizes), lax.dynamic_update_slice(x, update, starts)


@jax_case
def interior_pad(d):
    dtype = d.dtype("float32 int32 bool uint8 complex64")
    x = d.values(d.shape((1, 4), 2), dtype)
    widths = [(*pair, d.integer(0, 2)) for pair in _paddings(d, x.ndim, -1)]
    return lax.pad(x, d.values([], dtype), widths)


def _window(d, rank):
    busy = _subset(d, rank, d.integer(1, 2))
    sizes = [d.integer(1, 3) if axis in busy else 1 for axis in range(rank)]
    strides = [d.integer(1, 3) if axis in busy else 1 for axis in range(rank)]
    return sizes, strides, d.choice("SAME", "VALID", _paddings(d, rank))


@jax_case
def reduce_window(d):
    x = d.values(d.shape((1, 5), 3, 6), d.dtype("float32 int32 uint8"))
    limits = (-np.inf, np.inf) if x.dtype.kind == "f" else (0, 9)
    bodies = (0, lax.add), (limits[0], lax.max), (limits[1], lax.min), (1, lax.mul)
    start, body = d.choice(*bodies, (0, lambda a, b: lax.max(abs(a), abs(b))))
    dilations = _steps(d, x.ndim, 0.15), _steps(d, x.ndim, 0.15)
    return lax.reduce_window(x, np.array(start, x.dtype), body, *_window(d, x.ndim), *dilations)


@jax_case
def pool_gradients(d):
    x = d.floats(d.shape((2, 4), 3, 6))
    window, (start, body) = _window(d, x.ndim), d.choice((-np.inf, lax.max), (0.0, lax.add))

    def pooled(x):
        return jnp.tanh(lax.reduce_window(x, start, body, *window))

    return jax.grad(lambda x: pooled(x).sum())(x), jax.jvp(pooled, [x], [x])[1]


@jax_case
def reduce_with_any_body(d):
    shape = d.shape((1, 3), 1, 7)
    x, n, axes = d.floats(shape), d.ints(shape), _subset(d, len(shape), d.integer(1, 2))
    pair = lax.reduce(
        (abs(x), n), (0.0, 0), lambda a, b: (jnp.hypot(a[0], b[0]), a[1] ^ b[1]), axes
    )
    return pair, lax.reduce(n, -1, lax.bitwise_and, axes)


@jax_cases("jax.lax", "cumsum cumprod cummax cummin cumlogsumexp")
def cumulative(d, function):
    x = d.values(d.shape((1, 3), 1, 7), d.dtype("float32 int32 uint8 complex64"))
    return function(x, d.integer(0, x.ndim - 1), d.chance())


@jax_case
def complex_scan_from_infinity(d):
    return lax.cumlogsumexp(
        d.floats(d.shape(2, 2, 6), -1, 1, "complex64"), d.axis(2) % 2, d.chance()
    )


@jax_case
def sort_by_several_keys(d):
    shape = d.shape((1, 3), 1, 7)
    dtypes = [d.dtype("int32 float32 bool uint32 int64 float16 complex64") for _ in range(3)]
    keys = [d.ints(shape, -2, 2).astype(dtype) for dtype in dtypes]
    return lax.sort(keys, d.axis(len(shape)), True, d.integer(1, 3))


@jax_cases("jax.lax", "top_k approx_max_k approx_min_k")
def largest(d, function):
    """Only the exact search says which of equal elements comes first."""
    dtype = d.dtype("float32 int32 uint8 uint32") if function is lax.top_k else "float32"
    x = d.values(d.shape((1, 3), 3, 7), dtype)
    values, places = function(x, d.integer(1, 3))
    return values, places if function is lax.top_k else jnp.take_along_axis(x, places, -1)


@jax_cases("jax.lax", "div rem shift_left shift_right_logical shift_right_arithmetic")
def on_any_integers(d, function):
    shape, dtype = d.shape(), d.dtype("int32 int8 uint8 int16 uint32 int64 uint64")
    return function(d.ints(shape, -99, 99, dtype), d.ints(shape, -2, 34, dtype))


@with_formulas(
    round_away=lambda x: lax.round(x),
    reduce_precision=lambda x: (lax.reduce_precision(x, 5, 10), lax.reduce_precision(x, 8, 2)),
    leading_zeros=lambda x: lax.clz(lax.bitcast_convert_type(x, "uint32") >> 9),
    select_n=lambda x: lax.select_n(jnp.clip(x.astype(int), 0, 2), x, -x, x * x),
    barrier=lambda x: lax.optimization_barrier((lax.stop_gradient(x), x + 1)),
    through_bfloat16=lambda x: x.astype(jnp.bfloat16).astype(x.dtype),
    through_float16=lambda x: x.astype(jnp.float16).astype(x.dtype),
    through_int4=lambda x: x.astype(jnp.int4).astype(x.dtype),
    composite=lambda x: lax.composite(lambda x, by: jnp.tanh(x) * by, "my.tanh")(x, by=2.0),
    by_platform=lambda x: lax.platform_dependent(x, cpu=jnp.sin, default=jnp.cos),
    checkpoint=lambda x: jax.grad(jax.checkpoint(lambda x: jnp.sin(x * x).sum()))(x),
)
def of_floats(d, formula):
    return formula(d.floats(d.shape(), -7, 7, special=(0.5, -1.5, 2.5)))


@jax_cases(
    "jax.numpy",
    "float8_e4m3fn float8_e5m2 float8_e4m3fnuz float8_e5m2fnuz float8_e4m3b11fnuz float8_e4m3 "
    "float8_e3m4",
)
def small_floats(d, dtype):
    x, d.floor = d.floats([32]) * 2.0 ** np.arange(-16, 16), 0
    stored = np.arange(256, dtype=np.uint8).view(dtype)
    codes = lax.bitcast_convert_type(d.ints([32], 0, 255, "uint8"), dtype)
    return [jnp.asarray(each).astype("float32") for each in (x.astype(dtype), stored, codes)]


def _emitted(emit, like, *operands):
    """The results, shaped `like` these, of an op that JAX has no function for."""
    primitive = Primitive("emitted")
    primitive.multiple_results = True
    primitive.def_abstract_eval(lambda *_: [jax.typeof(x) for x in like])
    mlir.register_lowering(primitive, lambda _, *values: emit(*values).results)
    return primitive.bind(*operands)


@jax_case
def batch_norm(d):
    shape = d.shape((2, 4), 2)
    axis, x = d.integer(0, len(shape) - 1), d.floats(shape, dynamic=False)
    vectors = [d.floats([shape[axis]], 0.5, 2, dynamic=False) for _ in range(4)]
    return [
        _emitted(lambda *v: hlo.BatchNormInferenceOp(*v, 0.01, axis), [x], x, *vectors),
        _emitted(
            lambda *v: hlo.BatchNormTrainingOp(*v, 0.01, axis), [x, *vectors[:2]], x, *vectors[:2]
        ),
    ]


def _step(state, row):
    return jnp.tanh(state + row), state * row


@with_formulas(
    scan=lambda x, n: lax.scan(_step, x[0], x),
    scan_backwards=lambda x, n: lax.scan(_step, x[0], x, reverse=True, unroll=2),
    scan_gradient=lambda x, n: jax.grad(lambda x: lax.scan(_step, x[0], x)[1].sum())(x),
    associative_scan=lambda x, n: lax.associative_scan(jnp.add, x),
    map_rows=lambda x, n: (lax.map(jnp.cumsum, x), lax.map(jnp.sin, x, batch_size=2)),
    fori_loop=lambda x, n: lax.fori_loop(0, n, lambda i, y: y.at[i].add(y[i - 1]), x),
    nested_loops=lambda x, n: lax.fori_loop(0, 3, lambda _, y: lax.scan(_step, y[0], y)[1], x),
    while_loop=lambda x, n: lax.while_loop(lambda y: y.sum() < 99, lambda y: y * y + 1, x),
    batched_while=lambda x, n: jax.vmap(
        lambda row: lax.while_loop(lambda y: y.max() < 5, lambda y: y + 1, row)
    )(x),
    cond=lambda x, n: lax.cond(n > 2, lambda: (x, n), lambda: (x[::-1] * 2, 0)),
    switch=lambda x, n: lax.switch(n - 1, [jnp.sin, lambda y: y, jnp.zeros_like, jnp.cos], x),
    cond_in_scan=lambda x, n: lax.scan(
        lambda state, row: lax.cond(row.sum() > 0, _step, lambda *pair: pair, state, row), x[0], x
    ),
    swap_in_loop=lambda x, n: lax.fori_loop(0, n, lambda _, pair: pair[::-1], (x, x * 0)),
    jacobians=lambda x, n: (jax.jacfwd(jnp.cumprod)(x[0]), jax.hessian(jax.nn.logsumexp)(x[0])),
)
def flow(d, formula):
    d.may_be_unstable = True
    x = d.floats([d.integer(1, 8), *d.shape((1, 2))], constant=False)
    return formula(x, d.ints([], 0, 7))


@jax_cases("jax.ops", "segment_sum segment_max segment_min segment_prod")
def segments(d, function):
    shape = d.shape((1, 3), 2, 6)
    return function(d.values(shape, d.dtype("float32 int32")), d.ints(shape[:1], -1, 4), 4)


@jax_case
def ragged_dot(d):
    return lax.ragged_dot(d.floats([6, 3]), d.floats([2, 3, 4]), d.ints([2], 0, 3))
