"""Variables, optimizers and lookup tables."""

import numpy as np

from tests.differential.draw import call, case, cases, raw, tf

KINDS = ("Update", "Add", "Sub", "Min", "Max")
# For each optimizer: how many variables it updates, and its other inputs.
OPTIMIZERS = {
    "GradientDescent": (1, "0.1 gradient"),
    "Momentum": (2, "0.1 gradient 0.9"),
    "KerasMomentum": (2, "0.1 gradient 0.9"),
    "Adam": (3, "0.8 0.9 0.1 0.9 0.99 1e-7 gradient"),
    "AdagradV2": (2, "0.1 1e-7 gradient"),
    "RMSProp": (3, "0.1 0.9 0.5 1e-7 gradient"),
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


@cases(" ".join(f"{prefix}Scatter{kind}" for prefix in ("", "Resource") for kind in KINDS))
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


@cases(
    " ".join(f"{prefix}Apply{name}" for prefix in ("", "Resource") for name in OPTIMIZERS).replace(
        " ApplyKerasMomentum", ""
    )
)
def optimizer(d, op):
    name, shape = op.partition("Apply")[2], d.shape()
    count, others = OPTIMIZERS[name]
    made, handles = zip(*(variable(d, shape, op) for _ in range(count)), strict=True)
    inputs = [d.floats(shape) if word == "gradient" else float(word) for word in others.split()]
    options = {"use_nesterov": d.chance()} if "Momentum" in name or name == "Adam" else {}
    return after(call(op, *handles, *inputs, **options), *made)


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
