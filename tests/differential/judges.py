"""Who says what the right answers are.

A judge is a function `(build, draw, folder) -> Model`. It runs the case, and saves the model in the
folder once it has all the answers. It raises `Rejected` for a draw that it has no answer to.
"""

import contextlib
import functools
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tests.differential.comparison import mismatch
from tests.differential.draw import tf

# A quantized file's noise is a statistic, which needs more than the usual two calls.
CALIBRATION_CALLS = 8
# The relative error of a few float32 ops in a row.
_ROUNDING = 2e-6


class Model(NamedTuple):
    path: Path
    # Inputs and outputs by name, of each call in order.
    calls: list[dict]
    answers: list[dict]
    # The names of the ops in it.
    ops: set[str]
    # Gives, for a list of calls, answers that differ from the judge's own only by rounding.
    rerounded: Callable = lambda calls: ()


class Rejected(Exception):
    pass


def tensorflow(build, draw, folder):
    tf.get_logger().setLevel("ERROR")
    try:
        with tf.Graph().as_default() as graph:
            results = tf.nest.flatten(build(draw))
            outputs = {f"y{at}": tf.convert_to_tensor(each) for at, each in enumerate(results)}
            with tf.compat.v1.Session(config=_session_config()) as session:
                builder = _builder(session, draw.inputs, outputs, folder / "saved_model")
                feeds, answers = _ask(session, outputs, draw)
    except (tf.errors.OpError, TypeError, ValueError) as error:
        raise Rejected(error) from error
    builder.save()
    calls = [{tensor.op.name: value for tensor, value in feed.items()} for feed in feeds]
    rerounded = functools.partial(_rerounded, graph, outputs, draw)
    return Model(folder / "saved_model", calls, answers, _ops(graph), rerounded)


def _session_config():
    config = tf.compat.v1.ConfigProto(inter_op_parallelism_threads=-1)
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    config.graph_options.optimizer_options.opt_level = -1
    return config


def _builder(session, inputs, outputs, path):
    """It holds the variables as they are ahead of the first call."""
    v1 = tf.compat.v1
    tables = v1.tables_initializer() if v1.get_collection("table_initializer") else None
    if v1.global_variables() or tables:
        session.run([v1.global_variables_initializer(), tables or []])
    describe = v1.saved_model.build_tensor_info
    signature = v1.saved_model.build_signature_def(
        {tensor.op.name: describe(tensor) for tensor in inputs},
        {key: describe(tensor) for key, tensor in outputs.items()},
    )
    builder = v1.saved_model.Builder(str(path))
    builder.add_meta_graph_and_variables(
        session, ["serve"], {"serving_default": signature}, main_op=tables, strip_default_attrs=True
    )
    return builder


def _ask(session, outputs, draw):
    def sample():
        return {tensor: each() for tensor, each in draw.inputs.items()}

    count = max(draw.calls, CALIBRATION_CALLS * ("quantize" in draw.options))
    feeds = [sample() for _ in range(count)]
    answers = [session.run(outputs, feed) for feed in feeds]
    if not all(_has_stated_shapes(answer, outputs) for answer in answers):
        raise Rejected("an empty answer contradicts the shape that its graph states")
    # A call that fails half way, or one that the file does not get, would leave other state behind.
    if tf.compat.v1.global_variables() or not draw.is_resizable:
        return feeds, answers
    for probes, feed, place in _other_calls(sample, draw):
        with contextlib.suppress(tf.errors.OpError, ValueError):
            for probe in probes:
                session.run(outputs, probe)
            if _has_stated_shapes(answer := session.run(outputs, feed), outputs):
                answers.insert(place, answer)
                feeds.insert(place, feed)
    if draw.may_be_unstable and "quantize" not in draw.options:
        for feed, answer in zip(feeds * 2, answers * 2, strict=True):
            nearby = session.run(outputs, {x: nudged(value, draw) for x, value in feed.items()})
            if any(mismatch(nearby[key], answer[key], draw) for key in answer):
                raise Rejected("rounding decides the answer")
    return feeds, answers


def _has_stated_shapes(answer, outputs):
    return all(
        np.size(y) or outputs[key].shape.is_compatible_with(np.shape(y))
        for key, y in answer.items()
    )


def _other_calls(sample, draw):
    """Feeds with other dynamic sizes, each with its place among the calls.

    Ahead of each come probes: feeds that the judge must take too. Many kernels check no sizes or
    indices once a tensor is empty, so a size becomes 0 only if it could also be another, and two
    axes of a tensor only if either could alone.
    """
    for new in [1, 3, 6] * ("resized" in draw.twists) + [0, 0] * ("emptied" in draw.twists):
        sizes = _dynamic_sizes(feed := sample())
        old = draw.choice(*sizes) if sizes else 0
        probes = [] if new else [_resized(feed, {old: old + 1}), *_half_emptied(feed, old)]
        yield probes, _resized(feed, {old: new}, draw.may_grow), draw.choice(0, -1)
    if "traded" in draw.twists and len(sizes := [*dict.fromkeys(_dynamic_sizes(sample()))]) > 1:
        pair = [sizes.pop(draw.axis(len(sizes))) for _ in range(2)]
        for new in (24, 1), (1, 50), (24, 1):
            yield [], _resized(sample(), dict(zip(pair, new, strict=True)), draw.may_grow), -1


def _half_emptied(feed, size):
    axes = {x: [at for at in _dynamic_axes(x) if feed[x].shape[at] == size] for x in feed}
    for end in (0, -1) if any(each[1:] for each in axes.values()) else ():
        yield {x: value.take([], axes[x][end]) if axes[x] else value for x, value in feed.items()}


def _dynamic_axes(tensor):
    return [axis for axis in range(tensor.shape.rank or 0) if tensor.shape[axis] is None]


def _dynamic_sizes(feed):
    return [
        x.shape[at] for tensor, x in feed.items() for at in _dynamic_axes(tensor) if x.shape[at]
    ]


def _resized(feed, changes, may_grow=True):
    """The feed with new sizes for old ones, wherever those are dynamic."""
    feed = dict(feed)
    for tensor in feed:
        for axis in _dynamic_axes(tensor):
            if (old := feed[tensor].shape[axis]) and (new := changes.get(old)) is not None:
                new = new if may_grow else min(new, old)
                # What was sorted stays so.
                feed[tensor] = feed[tensor].take(np.arange(new) * old // max(new, 1), axis)
    return feed


def nudged(value, draw):
    if value.dtype.kind != "f":
        return value
    return (value * (1 + _ROUNDING * draw.rng.choice([-1, 1], value.shape))).astype(value.dtype)


def _rerounded(graph, outputs, draw, calls):
    """The answers if one float tensor at a time were off by a kernel's rounding."""
    if not draw.may_be_unstable or graph.get_collection("variables"):
        return
    computed = (x for op in graph.get_operations() if op.type != "Const" for x in op.outputs)
    feeds = [{f"{name}:0": x for name, x in call.items()} for call in calls]
    with tf.compat.v1.Session(graph=graph, config=_session_config()) as session:
        for tensor in [x for x in computed if x.dtype == tf.float32 and graph.is_feedable(x)] * 2:
            with contextlib.suppress(tf.errors.OpError, ValueError):
                values = [
                    _blurred(session.run(tensor, feed), tensor.op.type, draw) for feed in feeds
                ]
                pairs = zip(feeds, values, strict=True)
                yield [session.run(outputs, feed | {tensor.name: x}) for feed, x in pairs]


def _blurred(value, op, draw):
    """A kernel's error near 0 follows the size of its other results, though not that of a mask."""
    sizes = np.abs(value[np.isfinite(value)])
    # GELU's kernels get this from 1 + erf(x).
    floor = 1 if op == "Erfc" or not sizes.size else min(np.median(sizes), 1)
    noise = floor * np.finfo(np.float32).eps * draw.rng.choice([-1, 1], value.shape)
    return np.float32(nudged(np.asarray(value), draw) + noise * (value != 0))


def _ops(graph):
    definition = graph.as_graph_def()
    bodies = [definition.node, *(each.node_def for each in definition.library.function)]
    return {node.op for body in bodies for node in body}
