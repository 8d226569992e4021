"""Variables, optimizers and lookup tables."""

import numpy as np

from converter.frontends.tensorflow.lowering.registry import all_lowerings
from tests.differential.draw import TESTED_ELSEWHERE, call, case, cases, raw, tf

KINDS = ("Update", "Add", "Sub", "Min", "Max")
ROW_KINDS = (*KINDS, "Mul", "Div")
# For each optimizer: how many variables it updates, and its other inputs.
OPTIMIZERS = {
    "GradientDescent": (1, "0.1 gradient"),
    "Momentum": (2, "0.1 gradient 0.9"),
    "KerasMomentum": (2, "0.1 gradient 0.9"),
    "Adam": (3, "0.8 0.9 0.1 0.9 0.99 1e-7 gradient"),
    "AdagradV2": (2, "0.1 1e-7 gradient"),
    "RMSProp": (3, "0.1 0.9 0.5 1e-7 gradient"),
    "CenteredRMSProp": (4, "0.1 0.9 0.5 99 gradient"),
    "Adagrad": (2, "0.1 gradient"),
    "Adadelta": (3, "0.1 0.9 1e-7 gradient"),
    "AdaMax": (3, "0.8 0.1 0.9 0.99 1e-7 gradient"),
    "AdamWithAmsgrad": (4, "0.8 0.9 0.1 0.9 0.99 1e-7 gradient"),
    "Ftrl": (3, "gradient 0.1 2 0.3 -0.5"),
}


def variable(d, shape, op, dtype="float32"):
    """A resource variable or a reference, as the op needs, and the tensor that it takes."""
    is_resource = op.startswith("Resource") or op.endswith("VariableOp")
    values = d.rng.uniform(1, 9, shape).astype(dtype)
    made = tf.compat.v1.Variable(values, use_resource=is_resource)
    d.calls = 3
    return made, made.handle if is_resource else made._ref()


def after(update, *variables):
    with tf.control_dependencies([update]):
        return [each.read_value() * 1 for each in variables]


@cases("AssignVariableOp AssignAddVariableOp AssignSubVariableOp Assign AssignAdd AssignSub")
def assignment(d, op):
    shape, dtype = d.shape(), d.dtype("float32 int32 int64")
    made, handle = variable(d, shape, op, dtype)
    return after(call(op, handle, d.values(shape, dtype, dynamic=False)), made)


@case
def growing_variable(d):
    inner, dtype = d.shape((0, 2)), d.dtype("float32 int32")
    first = np.ones([d.integer(0, 2), *inner], dtype)
    made, d.calls = tf.Variable(first, shape=[None, *inner]), 4
    grown = tf.concat([made, d.values([d.integer(1, 3), *inner], dtype)], 0)
    (held,) = after(made.assign(grown), made)
    return tf.reduce_sum(held, 0) if d.chance() else held


@cases(" ".join(f"{prefix}Scatter{kind}" for prefix in ("", "Resource") for kind in ROW_KINDS))
def scatter_rows(d, op):
    shape, count = d.shape((1, 3), low=3), d.integer(1, 3)
    made, handle = variable(d, shape, op)
    indices = d.tensor(lambda: d.rng.choice(3, count, replace=not op.endswith("Update")), "int32")
    return after(
        call(op, handle, indices, d.floats(d.choice([count, *shape[1:]], []), high=9)), made
    )


@cases(" ".join(f"{prefix}ScatterNd{kind}" for prefix in ("", "Resource") for kind in KINDS))
def scatter_slices(d, op):
    shape = d.shape((2, 3), low=2)
    made, handle = variable(d, shape, op)
    indices = d.parameter([[1, 0], [0, d.integer(0, 1)]])
    return after(call(op, handle, indices, d.floats([2, *shape[2:]], high=9)), made)


@cases("StridedSliceAssign ResourceStridedSliceAssign")
def slice_assignment(d, op):
    made, handle = variable(d, [4, 3], op)
    update = call(op, handle, [0, 1], [0, 2], [2, 1], d.floats([2]), end_mask=1, shrink_axis_mask=2)
    return after(update, made)


@cases(" ".join(op for op in all_lowerings() if op.partition("Apply")[2] in OPTIMIZERS))
def optimizer(d, op):
    name, row = op.partition("Apply")[2], d.shape((0, 2))
    count, others = OPTIMIZERS[name]
    made, handles = zip(*(variable(d, [4, *row], op) for _ in range(count)), strict=True)
    if "Sparse" in op:
        gradient = [d.floats([2, *row]), d.tensor(lambda: d.rng.permutation(4)[:2], "int32")]
    else:
        gradient = [d.floats([4, *row])]
    inputs = [
        x for word in others.split() for x in (gradient if word == "gradient" else [float(word)])
    ]
    options = {"use_nesterov": d.chance()} if "Momentum" in name or name == "Adam" else {}
    return after(call(op, *handles, *inputs, **options), *made)


@case
def interleaved_accesses(d):
    """Values that were read before a write, and are used after it."""
    variables = [tf.Variable(d.rng.random(3, np.float32)) for _ in range(2)]
    d.calls, d.options = 3, {"no_optimize": d.chance()}

    def run(x, flag):
        values = [x]
        for _ in range(10):
            made, value = d.choice(*variables), d.choice(*values)
            d.choice(
                lambda made, value: values.append(made.read_value()),
                lambda made, value: values.append(tf.tanh(made + value)),
                lambda made, value: made.assign(value),
                lambda made, value: made.assign_sub(value),
                lambda made, value: tf.cond(flag, lambda: made.assign_add(value), lambda: value),
            )(made, value)
        return [d.choice(value, value + x) for value in values]

    return tf.function(run, autograph=False)(d.floats([3], dynamic=False), d.bools([]))


@case
def variable_of_changing_size(d):
    dtype, d.calls = d.dtype("float32 int32"), 3
    made = tf.Variable(
        np.ones((d.integer(0, 1), 3), dtype), shape=d.choice([None, 3], tf.TensorShape(None))
    )
    before = made.read_value()
    with tf.control_dependencies([before]):
        update = made.assign(
            tf.concat([tf.ensure_shape(before, [None, 3]), d.values([2, 3], dtype)], 0)
        )
    return [before * 1, *after(update, made)]


@case
def frozen_reads(d):
    made, handle = variable(d, [3, 4, 2], "Resource")
    old, reference = variable(d, [2], "")
    batch_dims = d.integer(0, 1)
    indices = d.ints([3, 2], 0, 2, d.dtype("int32 int64"), dynamic=False)
    with tf.control_dependencies([raw.DisableCopyOnRead(resource=handle)]):
        return [
            raw.ResourceGather(
                resource=handle, indices=indices, dtype=tf.float32, batch_dims=batch_dims
            ),
            raw.ResourceGatherNd(resource=handle, indices=indices, dtype=tf.float32),
            raw.VariableShape(input=handle),
            made.is_initialized(),
            raw.IsVariableInitialized(ref=reference),
            old * 2,
        ]


WORDS = np.array([b"a", b"bc", b"", b"unknown", b"def"], object)


def column(d, dtype, count):
    if dtype == "string":
        return d.rng.permutation(WORDS)[:count]
    return (d.rng.permutation(9)[:count] * 1000 - 3000).astype(dtype)


@case
def static_table(d):
    key, value = d.choice(
        *(("string", value) for value in ("int64", "int32", "float32", "string")),
        *(("int64", value) for value in ("int64", "float32", "string")),
        ("int32", "int32"),
    )
    count = d.integer(1, 5)
    pairs = tf.lookup.KeyValueTensorInitializer(column(d, key, count), column(d, value, count))
    table = tf.lookup.StaticHashTable(pairs, column(d, value, 1)[0])
    shape = d.shape((1, 2))
    queries = d.tensor(lambda: d.rng.choice(column(d, key, 9), shape))
    return [table.lookup(queries), table.size()]


@case
def table_that_the_signature_fills(d):
    pairs = tf.lookup.KeyValueTensorInitializer(column(d, "int64", 3), column(d, "string", 3))
    table = tf.lookup.StaticHashTable(pairs, "none")
    with tf.control_dependencies([tf.compat.v1.tables_initializer()]):
        return table.lookup(d.tensor(lambda: column(d, "int64", 9)))


@case
def tables_between_variables(d):
    """Tables and variables share their ids on LiteRT."""
    words, totals = d.tensor(lambda: column(d, "string", 4), constant=False), []
    for _ in range(2):
        pairs = tf.lookup.KeyValueTensorInitializer(column(d, "string", 3), column(d, "int64", 3))
        found = tf.lookup.StaticHashTable(pairs, -1).lookup(words)
        with tf.control_dependencies([found]):
            totals.append(tf.Variable(np.int64(1)).assign_add(tf.reduce_sum(found)))
    return totals


@cases("MutableHashTableV2 MutableHashTableOfTensorsV2 MutableDenseHashTableV2")
def restored_table(d, op):
    key, row = d.choice("int64", "string"), [] if op == "MutableHashTableV2" else [2]
    default, keys = np.zeros(row, np.float32), column(d, key, 3)
    if "Dense" in op:
        vacant = (b"<empty>", b"<deleted>") if key == "string" else (-1, -2)
        table = tf.lookup.experimental.DenseHashTable(key, tf.float32, default, *vacant, 8)
    else:
        table = tf.lookup.experimental.MutableHashTable(key, tf.float32, default)
    # The harness initializes the variables ahead of saving, and this fills the table with them.
    with tf.control_dependencies([table.insert(keys, d.rng.random([3, *row], np.float32))]):
        tf.Variable(tf.identity(0.0))
    return [table.lookup(d.tensor(lambda: column(d, key, 4))), table.size()]


@cases("InitializeTable InitializeTableV2 LookupTableImport")
def older_table(d, op):
    """Until TensorFlow 1.2, a table's handle was a reference to two strings."""
    create = {"InitializeTable": "HashTable", "LookupTableImport": "MutableHashTable"}.get(
        op, "HashTableV2"
    )
    table, version = (
        call(create, tf.string, tf.int64, shared_name="words"),
        "V2" * op.endswith("V2"),
    )
    fill = call(op, table, column(d, "string", 3), column(d, "int64", 3))
    tf.compat.v1.add_to_collection("table_initializer", fill)
    queries = d.tensor(lambda: column(d, "string", 4))
    found = call(f"LookupTableFind{version}", table, queries, np.int64(-1))
    return [found, call(f"LookupTableSize{version}", table)]


@case
def oldest_variable(d):
    made = raw.Variable(shape=[2], dtype=tf.float32)
    with tf.control_dependencies([raw.Assign(ref=made, value=d.floats([2], dynamic=False))]):
        return raw.RefIdentity(input=made) * 2


TESTED_ELSEWHERE.update(
    {"InitializeTableFromTextFileV2": "tests/end_to_end/test_models.py"}
    | dict.fromkeys(
        ["HostConst", "InitializeTableFromTextFile", "PlaceholderV2"],
        "tests/lowering/test_older_spellings.py",
    )
)


@case
def class_names(d):
    scores = d.floats([2, 3], dynamic=[0])
    names = tf.as_string(tf.range(-1, 2, dtype=d.dtype("int32 int64")) * 50)
    return tf.tile(names[None], [tf.shape(scores)[0], 1])
