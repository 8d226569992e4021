"""Conditions, loops and lists, in TensorFlow 2's form and in TensorFlow 1's."""

import contextlib
import itertools

import numpy as np

from tests.differential.draw import call, case, cases, raw, tf


@contextlib.contextmanager
def control_flow(style):
    """`tf.cond`, `tf.while_loop` and `tf.TensorArray` build either form."""
    if style.endswith("v1"):
        tf.compat.v1.disable_control_flow_v2()
    try:
        yield
    finally:
        tf.compat.v1.enable_control_flow_v2()


def count(d, low=0, high=4):
    return d.ints([], low, high, constant=d.chance(0.3))


def program(d, x, depth, variable=None):
    """A drawn nest of loops, conditions and updates, which keeps the shape of `x`."""
    kinds = ["sine", "scale", *["loop", "condition", "scan", "case"] * (depth > 0)]
    for _ in range(d.integer(1, 2)):
        kind = d.choice(*kinds, *["update"] * 2 * (variable is not None))

        def inner(y):
            return program(d, y, depth - 1, variable)

        if kind == "sine":
            x = tf.sin(x)
        elif kind == "scale":
            x = x * float(d.rng.uniform(0.5, 1.2)) + 0.1
        elif kind == "update":
            x = x + variable.assign(variable * 0.5 + tf.reduce_mean(tf.tanh(x)))
        elif kind == "condition":
            x = tf.cond(tf.reduce_sum(x) > 0.3, lambda x=x: inner(x), lambda x=x: inner(-x))
        elif kind == "case":
            index = tf.cast(tf.reduce_sum(x) > 0, tf.int32) * d.integer(-1, 3)
            x = tf.switch_case(index, [lambda x=x, k=k: inner(x + k) for k in range(3)])
        elif kind == "loop":
            limit = d.integer(0, 2) + tf.cast(tf.reduce_sum(x) > 0, tf.int32) * d.integer(0, 1)
            x = tf.while_loop(lambda i, _, n=limit: i < n, lambda i, y: (i + 1, inner(y)), (0, x))[
                1
            ]
        else:
            x = tf.scan(lambda total, row: inner(total * 0.5 + row), x[:, None])[:, 0]
    return x


@cases("nested_v1 nested_v2")
def nested(d, style):
    x = d.floats(d.shape(2), constant=False)
    d.options = {"rnn": d.choice("loop", "loop", "unroll")}
    with control_flow(style):
        return program(d, x, 2)


@case
def nested_with_updates(d):
    d.calls = 3
    variable = tf.Variable(0.25)
    x = d.floats(d.shape(2), constant=False)
    return tf.function(lambda x: [program(d, x, 2, variable), variable + 0], autograph=False)(x)


@cases("growing_tensor_v1 growing_tensor_v2")
def growing_tensor(d, style):
    x, n = d.floats(d.shape(2), constant=False), count(d)
    axis, starts_empty = d.integer(0, 1), d.chance()
    line = tf.reduce_sum(x, axis, True)
    start, n = (tf.gather(x, tf.zeros([0], tf.int32), axis=axis), n + 1) if starts_empty else (x, n)
    with control_flow(style):
        return tf.while_loop(
            lambda i, _: i < n,
            lambda i, y: (i + 1, tf.concat([y * 0.5, line], axis)),
            (0, start),
            shape_invariants=(tf.TensorShape([]), tf.TensorShape([None, None])),
        )[1]


@cases("branch_shapes_v1 branch_shapes_v2")
def branch_shapes(d, style):
    x = d.values(d.shape(2, low=2), d.dtype("float32 int32 int64 bool"), constant=False)
    with control_flow(style):
        return tf.cond(d.bools([]), lambda: [x[1:], x], lambda: [tf.concat([x, x], 1), x])


@case
def branches_alike_at_first(d):
    """Their results have one size in the first calls, and two in the later ones."""
    lengths, flags = itertools.cycle([3, 3, 3, 400, 400, 0]), itertools.cycle([True, False])
    x = d.tensor(lambda: d.rng.random((next(lengths), 4)), "float32", constant=False, dynamic=True)
    flag, d.calls = d.tensor(lambda: next(flags), bool, constant=False), 6
    return tf.cond(flag, lambda: x[:3] * 2, lambda: x + 1)


@cases("collected_v1 collected_v2")
def collected(d, style):
    """A loop that writes to an array of a fixed or a growing size."""
    dtype = d.dtype("float32 int32 int64")
    x, n, grows = d.values(d.shape((0, 2)), dtype, constant=False), count(d, 1), d.chance()
    made_inside = d.chance(0.3) and x.shape.rank

    def step(i, y, array):
        item = tf.concat([y, y], 0)[1:] if made_inside else y
        return i + 1, y + y, array.write(i, item)

    with control_flow(style):
        array = tf.TensorArray(dtype, 0 if grows else n, dynamic_size=grows, clear_after_read=False)
        array = tf.while_loop(lambda i, *_: i < n, step, (0, x, array))[2]
        readers = [array.stack, lambda: array.stack()[-1], lambda: array.read(n - 1)]
        return [array.size(), d.choice(*readers, lambda: array.gather([0, 0]))()]


@cases("filtered_v1 filtered_v2")
def filtered(d, style):
    """Only a branch of the loop's body writes."""
    x = d.floats(d.shape(2), constant=False)

    def step(i, kept, array):
        keeps = (x[i, 0] > 0) | tf.equal(i, 0)
        return i + 1, *tf.cond(
            keeps, lambda: (kept + 1, array.write(kept, x[i])), lambda: (kept, array)
        )

    with control_flow(style):
        array = tf.TensorArray(tf.float32, 0, dynamic_size=True)
        return tf.while_loop(lambda i, *_: i < tf.shape(x)[0], step, (0, 0, array))[2].stack()


@cases("array_v1 array_v2")
def array(d, style):
    x = d.floats([3, *d.shape(2)], dynamic=[1])
    with control_flow(style):
        options = {"size": 3, "clear_after_read": False, "infer_shape": False}
        rows = tf.TensorArray(tf.float32, **options).scatter(d.parameter(d.rng.permutation(3)), x)
        parts = tf.TensorArray(tf.float32, **options).split(x, [1, 0, 2])
        results = [rows.read(d.ints([], 0, 2)), rows.concat(), parts.concat(), parts.read(2)]
        with tf.control_dependencies(results), tf.control_dependencies([rows.close()]):
            return [tf.identity(result) for result in results]


@case
def list_as_stack(d):
    shape = d.shape((0, 2))
    x, y, d.is_resizable = d.floats([2, *shape]), d.floats(shape), False
    typed = {"element_dtype": tf.float32, "element_shape": tf.constant(shape, tf.int32)}
    rows = raw.TensorListFromTensor(tensor=x, element_shape=-1)
    rows = raw.TensorListPushBack(input_handle=rows, tensor=y)
    shorter, last = raw.TensorListPopBack(input_handle=rows, **typed)
    resized = raw.TensorListResize(input_handle=shorter, size=count(d, 1))
    fresh = raw.EmptyTensorList(max_num_elements=-1, **typed)
    return [
        last,
        raw.TensorListStack(input_handle=resized, **typed),
        raw.TensorListLength(input_handle=rows),
        raw.TensorListElementShape(input_handle=fresh, shape_type=tf.int32),
        raw.TensorListStack(
            input_handle=raw.TensorListPushBack(input_handle=fresh, tensor=y), **typed
        ),
    ]


@case
def list_scatter(d):
    x, indices = d.floats([2, 3, 2]), d.parameter(d.rng.permutation(4)[:2])
    typed = {"element_dtype": tf.float32, "element_shape": [3, 2]}
    first = raw.TensorListScatter(tensor=x, indices=indices, element_shape=[3, 2])
    second = raw.TensorListScatterV2(
        tensor=x, indices=indices, element_shape=[3, 2], num_elements=5
    )
    whole = raw.TensorListFromTensor(tensor=x, element_shape=-1)
    stacks = [raw.TensorListStack(input_handle=rows, **typed) for rows in (first, second)]
    return [*stacks, *raw.TensorListConcat(input_handle=whole, **typed)]


@cases("gradient_of_condition gradient_of_loop")
def gradient(d, kind):
    x, n = d.floats(d.shape(2), constant=False, dynamic=False), count(d, 1, 3)
    if kind.endswith("loop"):
        y = tf.while_loop(lambda i, _: i < n, lambda i, y: (i + 1, tf.sin(y) * x), (0, x))[1]
    else:
        y = tf.cond(n > 1, lambda: tf.sin(x * x), lambda: tf.exp(x) * x)
    return tf.gradients(tf.reduce_sum(y), x)


@case
def gradient_of_nested_conditions(d):
    x, n = d.floats(d.shape(2), constant=False), d.ints([], 0, 2, constant=False)

    def inner():
        y = tf.sin(x)
        return tf.cond(n > 1, lambda: tf.exp(y) * y, lambda: y)

    return tf.gradients(tf.cond(n > 0, inner, lambda: x * x), x)


@cases("grown_from_nothing_v1 grown_from_nothing_v2")
def grown_from_nothing(d, style):
    """The first iteration adds the first row, and only later ones read the last."""
    x, n, reads = d.floats([1, 3], dynamic=False), count(d, 1), d.chance()

    def step(i, rows):
        row = tf.cond(i > 0, lambda: x + rows[-1], lambda: x) if reads else x
        return i + 1, tf.concat([rows, row], 0)

    with control_flow(style):
        shapes = (tf.TensorShape([]), tf.TensorShape([None, 3]))
        return tf.while_loop(lambda i, _: i < n, step, (0, tf.zeros([0, 3])), shapes)[1]


@case
def constant_branches(d):
    return tf.cond(d.bools([]), lambda: ["a", 1, 2.0], lambda: ["bc", 3, 2.0])


@case
def optional(d):
    x = d.floats(d.shape())
    value = tf.cond(d.bools([]), lambda: raw.OptionalFromValue(components=[x]), raw.OptionalNone)
    return raw.OptionalHasValue(optional=value)


@case
def passed_on(d):
    x = d.floats(d.shape(), dynamic=False)
    checks = [
        tf.debugging.Assert(tf.size(x) >= 0, [x]),
        tf.print(tf.as_string(x), output_stream="file:///dev/null"),
    ]
    with tf.control_dependencies([*checks, tf.no_op(), raw.ControlTrigger()]):
        y = raw.CheckNumericsV2(tensor=raw.CheckNumerics(tensor=x, message=""), message="")
    y = raw.Print(input=raw.EnsureShape(input=y, shape=x.shape), data=[x], first_n=0)
    y = raw.PreventGradient(input=raw.StopGradient(input=raw.Snapshot(input=y)))
    y = raw.GuaranteeConst(input=raw.DeepCopy(x=tf.compat.v1.placeholder_with_default(y, None)))
    return [*tf.identity_n([y, x]), raw.DeviceIndex(device_names=["GPU", "CPU"])]


@case
def truth(d):
    return raw.ToBool(input=d.values(d.shape((0, 2), empty=0.3), d.dtype("int32 float32 bool")))


@case
def calls(d):
    x = d.floats(d.shape())
    variable = tf.Variable(np.float32(2))
    return [tf.function(lambda x: x * 2)(x), tf.function(lambda x: x * variable)(x)]


@cases("stateless_case stateful_case")
def plain_case(d, kind):
    x, index = d.floats(d.shape()), d.ints([], -1, 3, constant=False)
    scale = tf.Variable(2.0) if kind == "stateful_case" else 2.0
    chosen = tf.switch_case(index, [lambda: x * scale, lambda: -x, lambda: x + scale])
    chosen = tf.cond(index > 1, lambda: chosen * scale, lambda: chosen)
    return tf.while_loop(lambda i, _: i < index, lambda i, y: (i + 1, y * scale), (0, chosen))[1]


@cases("ragged_v1 ragged_v2")
def ragged(d, style):
    """Elements of several shapes, written ahead of a loop and by a branch in it."""
    x = d.values(d.shape(2, low=3), d.dtype("float32 int32 bool"), constant=False)
    n, grows = count(d, 2), d.chance()

    def step(i, array):
        rows = tf.cond(i > 1, lambda: array.write(i, x[: 4 - i]), lambda: array.write(i, x[1:]))
        return i + 1, rows

    with control_flow(style):
        options = {"dynamic_size": grows, "infer_shape": False, "clear_after_read": False}
        array = tf.TensorArray(x.dtype, 0 if grows else n, **options).write(0, x[:1])
        array = tf.while_loop(lambda i, _: i < n, step, (1, array))[1]
        return [array.concat(), array.read(n - 1), array.read(0), array.gather([1, 1])]


@cases("split_at_run_time_v1 split_at_run_time_v2")
def split_at_run_time(d, style):
    x, first = d.floats([4, *d.shape((0, 2))]), d.ints([], 0, 4, constant=False)
    with control_flow(style):
        array = tf.TensorArray(tf.float32, 2, infer_shape=False, clear_after_read=False)
        array = array.split(x, tf.stack([first, 4 - first]))
        return [array.read(0), array.read(d.ints([], 0, 1)), array.concat()]


@cases("no_iterations_v1 no_iterations_v2")
def no_iterations(d, style):
    x = d.floats([0, 3], constant=False, dynamic=True)
    x.set_shape([None, 3])
    d.options = {"no_optimize": d.chance(0.3)}
    with control_flow(style):
        array = tf.TensorArray(tf.float32, tf.shape(x)[0], element_shape=[2])
        return tf.while_loop(
            lambda i, _: i < tf.shape(x)[0],
            lambda i, array: (i + 1, array.write(i, tf.reshape(x[i, :2], [2]))),
            (0, array),
        )[1].stack()


@case
def gradient_of_scan(d):
    """The lists that the forward loop keeps have elements of a size known only at run time."""
    x = d.floats(d.shape(3), constant=False, dynamic=True)
    return tf.gradients(tf.scan(lambda h, row: tf.tanh(h * row), x, tf.ones_like(x[0])), x)


@case
def gradient_of_list_read_twice(d):
    x = d.floats([3, *d.shape((0, 2))], constant=False)
    array = tf.TensorArray(tf.float32, 3).unstack(x * x)
    return tf.gradients(array.read(d.ints([], 0, 2)) * array.read(1), x)


@cases("shapeless_flag_v1 shapeless_flag_v2")
def shapeless_flag(d, style):
    x, flag = d.floats(d.shape()), tf.compat.v1.placeholder(tf.bool, name="flag")
    d.inputs[flag] = lambda: np.array(d.chance())
    with control_flow(style):
        return tf.cond(flag, lambda: x + 1, lambda: -x)


@case
def ensured_rank(d):
    x = tf.compat.v1.placeholder(tf.float32, name="shapeless")
    d.inputs[x] = lambda: d.rng.random((d.integer(1, 3), 3), np.float32)
    return tf.ensure_shape(x, [None, 3])[:, 1:] @ np.ones((2, 2), np.float32)


@case
def reference_in_array(d):
    made = tf.compat.v1.Variable([1.0, 2.0], use_resource=False)
    with control_flow("v1"):
        return tf.TensorArray(tf.float32, 2).write(0, made).write(1, d.floats([2])).stack()


@cases("branch_for_size_v1 branch_for_size_v2")
def branch_for_size(d, style):
    """Each branch would fail on the sizes that the other is for."""
    x = tf.compat.v1.placeholder(tf.float32, [2, None], "x")
    d.inputs[x], d.calls = lambda: d.rng.random((2, d.choice(1, 3)), np.float32), 4
    weights = d.rng.random((6, 3), np.float32)
    with control_flow(style):
        return tf.cond(
            tf.equal(tf.shape(x)[1], 1),
            lambda: tf.concat([tf.reshape(x, [1, 2]), [[1.0]]], 1),
            lambda: tf.tanh(tf.reshape(x, [1, 6]) @ weights),
        )


@case
def frames_in_function(d):
    """A TensorFlow 1 model that was loaded into TensorFlow 2, and is called twice."""

    def old(x):
        with control_flow("v1"):
            return tf.scan(
                lambda total, row: tf.cond(row[0] > 0, lambda: total + row, lambda: row), x
            )

    x = d.floats(d.shape(2), constant=False)
    wrapped = tf.compat.v1.wrap_function(old, [tf.TensorSpec(x.shape)])
    return wrapped(tf.sin(wrapped(x)))


@case
def scan_over_nothing(d):
    """The loop's test reads the length, which the list of results has too."""
    x = d.floats([0, 3], constant=False, dynamic=True)
    x.set_shape([None, 3])
    return tf.function(lambda: tf.scan(lambda total, row: tf.tanh(total + row), x, tf.zeros([3])))()


@case
def function_that_a_server_batches(d):
    x, offset = d.floats([2, 3], constant=False), d.floats([3], constant=False)
    function = tf.function(lambda rows: tf.tanh(rows + offset)).get_concrete_function(x)
    sizes = {"num_batch_threads": 1, "max_batch_size": 8, "batch_timeout_micros": 1}
    return call("BatchFunction", [x], function.captured_inputs, function, **sizes, Tout=[x.dtype])
