"""Activations, biases, normalization, losses, matrix products and fused recurrent cells."""

import numpy as np

from tests.differential.draw import call, case, cases, raw, tf

FLOATS = "float32 float64 float16"


def unlisted(op, inputs, dtype, **attributes):
    """An op that `tf.raw_ops` hides. Attributes are values, or `AttrValue` fields as a dict."""
    value = tf.compat.v1.AttrValue
    attrs = {"T": value(type=tf.as_dtype(dtype).as_datatype_enum)}
    attrs |= {name: value(**fields) for name, fields in attributes.items()}
    return (
        tf.compat.v1.get_default_graph()
        .create_op(op, inputs, name="hidden", attrs=attrs)
        .outputs[0]
    )


def known_if_empty(shape):
    """XNNPACK rejects an inner axis that only turns out to be empty at run time."""
    return {"dynamic": False} if 0 in shape else {}


def allow_removed_ops():
    """A graph takes the version of the oldest one that it imports."""
    old = tf.compat.v1.GraphDef(node=[{"name": "old", "op": "NoOp"}], versions={"producer": 8})
    tf.import_graph_def(old)


@cases("Relu Relu6 Elu Selu Softsign")
def activation(d, op):
    dtype = d.dtype(FLOATS + (" int32 int64 int8 uint8" if "Relu" in op else ""))
    return call(op, d.values(d.shape(empty=0.1), dtype) * tf.constant(4, dtype))


@case
def softplus_keeps_its_tails(d):
    d.floor, d.tolerance = 0, 1e-3
    return tf.nn.softplus(d.floats(d.shape(), -30, 30, special=[-80, 200]))


@cases("LeakyRelu LeakyReluGrad")
def leaky(d, op):
    shape = d.shape(empty=0.1)
    inputs = [d.floats(shape, special=[0]) for _ in range(1 + ("Grad" in op))]
    return call(op, *inputs, alpha=d.choice(0.2, 0.0, -0.5, 1.0, 3.0))


@cases("Softmax LogSoftmax")
def softmax(d, op):
    shape = d.shape((1, 6), empty=0.1)
    return call(op, d.floats(shape, -9, 9, d.dtype(FLOATS), **known_if_empty(shape)))


@cases("ReluGrad Relu6Grad EluGrad SeluGrad SoftplusGrad SoftsignGrad")
def activation_gradient(d, op):
    shape = d.shape(empty=0.1)
    return call(op, d.floats(shape), d.floats(shape, -8, 8, special=[0, 6]))


@cases("BiasAdd BiasAddV1 BiasAddGrad")
def bias(d, op):
    shape, dtype = d.shape((2, 5), empty=0.1), d.dtype("float32 int32 float64")
    options = {} if op == "BiasAddV1" else {"data_format": d.choice("NHWC", "NCHW")}
    channels = shape[1 if options.get("data_format") == "NCHW" else -1]
    shapes = [shape] if op == "BiasAddGrad" else [shape, [channels]]
    return call(op, *(d.values(each, dtype) for each in shapes), **options)


def _batch_norm_setting(d, op):
    formats = ["NHWC", "NCHW", *(["NDHWC", "NCDHW"] if op.endswith("V3") else [])]
    data_format = d.choice(*formats)
    shape = d.shape(len(data_format), low=2)
    options = {"epsilon": d.choice(1e-3, 0.1), "data_format": data_format}
    return shape, [shape[data_format.index("C")]], options | {"is_training": d.chance()}


@cases("FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3")
def batch_norm(d, op):
    shape, channels, options = _batch_norm_setting(d, op)
    x = d.floats(shape, dtype="float32" if op == "FusedBatchNorm" else d.dtype("float32 float16"))
    vectors = [d.floats(channels, low, constant=d.chance()) for low in (-2, -2, -2, 0.1)]
    outputs = call(op, x, *vectors, exponential_avg_factor=d.choice(1.0, 0.1), **options)
    # Outside training, TensorFlow may leave the reserve spaces uninitialized.
    return outputs[: 5 if options["is_training"] else 3]


@case
def batch_norm_with_global_normalization(d):
    allow_removed_ops()
    shape, d.is_resizable = d.shape(4), False
    vectors = [d.floats(shape[-1:], low) for low in (-2, 0.1, -2, -2)]
    options = {"variance_epsilon": 0.01, "scale_after_normalization": d.chance()}
    return call("BatchNormWithGlobalNormalization", d.floats(shape), *vectors, **options)


@cases("FusedBatchNormGrad FusedBatchNormGradV2 FusedBatchNormGradV3")
def batch_norm_gradient(d, op):
    shape, channels, options = _batch_norm_setting(d, op)
    vectors = [d.floats(channels, low) for low in (-2, -2, 0.1)]
    workspace = [0.0] if op.endswith("V3") else []
    return call(op, d.floats(shape), d.floats(shape), *vectors, *workspace, **options)[:3]


@cases("LRN LRNGrad")
def local_response(d, op):
    shape = [*d.shape(3), d.integer(1, 9)]
    options = {"depth_radius": d.integer(0, 5), "bias": d.choice(1.0, 2.5)}
    options |= {"alpha": d.choice(1.0, 0.1), "beta": d.choice(0.5, 0.75, 1.0)}
    return call(op, *(d.floats(shape) for _ in range(1 if op == "LRN" else 3)), **options)


@case
def l2_loss(d):
    return tf.nn.l2_loss(d.floats(d.shape(empty=0.1)))


@case
def softmax_cross_entropy(d):
    shapes = [shape := d.shape(2, low=2), d.choice(shape, [1, shape[1]])][:: d.choice(1, -1)]
    return call("SoftmaxCrossEntropyWithLogits", d.floats(shapes[0]), d.floats(shapes[1], 0, 1))


@case
def sparse_softmax_cross_entropy(d):
    batch, classes = d.shape(2, low=2)
    labels = d.ints([batch], 0, classes - 1, d.dtype("int32 int64"))
    return call("SparseSoftmaxCrossEntropyWithLogits", d.floats([batch, classes]), labels)


def _factors(d, batches, dtype, flips):
    rows, inner, columns = d.shape(3, empty=0.1)
    shapes, how = ([rows, inner], [inner, columns]), known_if_empty([rows, inner, columns])
    return [
        d.values([*batch, *shape[:: -1 if flip else 1]], dtype, constant=d.chance(0.35), **how)
        for batch, shape, flip in zip(batches, shapes, flips, strict=True)
    ]


@cases("MatMul SparseMatMul")
def matrix_product(d, op):
    dtype = d.dtype(f"{FLOATS} int32 int64 complex64" if op == "MatMul" else "float32")
    flips = d.chance(), d.chance()
    x, y = _factors(d, [[], []], dtype, flips)
    return call(op, x, y, transpose_a=flips[0], transpose_b=flips[1])


@cases("BatchMatMul BatchMatMulV2 BatchMatMulV3")
def batch_product(d, op):
    batch, flips = d.shape((0, 4), high=3), (d.chance(), d.chance())
    batches = [batch if op == "BatchMatMul" else d.broadcastable(batch) for _ in flips]
    dtype = d.dtype("int8 float32" if op == "BatchMatMulV3" else "float32 int32 complex64")
    options = {"Tout": "int32" if dtype == "int8" else dtype} if op == "BatchMatMulV3" else {}
    return call(op, *_factors(d, batches, dtype, flips), adj_x=flips[0], adj_y=flips[1], **options)


@cases("Einsum einsum_with_repeats einsum_with_ellipsis")
def einsum(d, kind):
    sizes, unnamed = dict(zip("abcde", d.shape(5, high=3), strict=True)), d.shape((0, 2))
    dtype, terms, operands = d.dtype("float32 float32 int32"), [], []
    for _ in range(d.choice(1, 2, 2, 2)):
        labels = list(d.rng.choice(list(sizes), d.integer(0, 4), "repeats" in kind))
        shape = [sizes[label] for label in labels]
        if "ellipsis" in kind:
            at = d.integer(0, len(labels))
            labels[at:at], shape[at:at] = ["..."], d.broadcastable(unnamed)
        terms.append(labels)
        operands.append(d.values(shape, dtype, constant=d.chance(0.3)))
    present = d.rng.permutation(sorted({label for term in terms for label in term}))
    output = [label for label in present if label == "..." or d.chance(0.65)]
    if "repeats" in kind and d.chance(0.3):
        output += output[:1]
    equation = ",".join(map("".join, terms)) + "->" + "".join(output)
    return raw.Einsum(inputs=operands, equation=equation)


@case
def xla_einsum(d):
    from tensorflow.compiler.tf2xla.python import xla

    d.calls, (batch, rows, inner, columns) = 1, d.shape(4)
    d.is_resizable = False
    operands = d.floats([batch, rows, inner]), d.floats([batch, columns, inner])
    product = tf.function(xla.einsum, jit_compile=True, autograph=False)
    return product(*operands, d.choice("bik,bjk->bij", "bik,bjk->jbi"))


@case
def fused_matrix_product(d):
    rows, inner, columns = d.shape(3)
    activation = d.choice([], *zip([b"Relu", b"Relu6", b"Elu", b"LeakyRelu", b"Tanh", b"Sigmoid"]))
    flip = d.chance()
    shapes = [rows, inner], [columns, inner] if flip else [inner, columns], [columns]
    # TensorFlow does not check the bias's length, so the columns keep theirs.
    dynamic = None, [int(flip)], False
    return unlisted(
        "_FusedMatMul",
        [d.floats(x, constant=d.chance(), dynamic=y) for x, y in zip(shapes, dynamic, strict=True)],
        "float32",
        transpose_b={"b": flip},
        num_args={"i": 1},
        fused_ops={"list": {"s": [b"BiasAdd", *activation]}},
        leakyrelu_alpha={"f": 0.3},
    )


@case
def ctc_greedy_decoder(d):
    steps, batch, classes = d.integer(1, 9), d.integer(1, 3), d.integer(2, 4)
    options = {"merge_repeated": d.chance(), "blank_index": d.choice(-1, 0, -2)}
    logits, lengths = d.floats([steps, batch, classes]), d.ints([batch], 0, steps)
    return call("CTCGreedyDecoder", logits, lengths, **options)


@case
def ctc_beam_search_decoder(d):
    """With narrow beams, the order in which TensorFlow tries the labels decides what it finds."""
    steps, batch, classes = d.integer(2, 30), d.integer(1, 6), d.integer(3, 7)
    width, spread = d.choice(3, 1, 2, 5, 12, 100), d.choice(2, 1, 6)
    logits = d.tensor(lambda: d.rng.normal(0, spread, [steps, batch, classes]), "float32")
    lengths, paths = d.ints([batch], d.integer(0, steps), steps), d.integer(1, min(width, 3))
    d.may_be_unstable = True
    return call("CTCBeamSearchDecoder", logits, lengths, width, paths, d.chance())


@case
def gru_block_cell(d):
    batch, inputs, units = d.shape(3)
    shapes = [inputs + units, 2 * units], [inputs + units, units], [2 * units], [units]
    parameters = [d.floats(shape, constant=d.chance()) for shape in shapes]
    return call("GRUBlockCell", d.floats([batch, inputs]), d.floats([batch, units]), *parameters)


@cases("LSTMBlockCell BlockLSTM BlockLSTMV2")
def lstm_block(d, op):
    (batch, inputs, units), steps = d.shape(3), d.integer(1, 7)
    options = {"cell_clip": d.choice(-1.0, 0.5), "use_peephole": d.chance()}
    if op != "BlockLSTMV2":
        options["forget_bias"] = d.choice(0.0, 1.0)
    shapes = [inputs + units, 4 * units], [units], [units], [units], [4 * units]
    rest = [d.floats([batch, units]), d.floats([batch, units])]
    rest += [d.floats(shape, constant=d.chance()) for shape in shapes]
    if op == "LSTMBlockCell":
        return call(op, d.floats([batch, inputs]), *rest, **options)
    used = d.choice(steps, d.integer(1, steps))
    x = d.floats([steps, batch, inputs])
    outputs = call(op, d.parameter(np.int64(used), "int64"), x, *rest, **options)
    # TensorFlow leaves the gates of unused steps uninitialized.
    return [outputs.cs, outputs.h, *(output[:used] for output in outputs)]
