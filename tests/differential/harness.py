"""One trial: draw a case, ask TensorFlow, save, convert, and compare on both runtimes."""

import importlib
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

import converter
from tests.differential.draw import CASES, Draw, tf
from tests.differential.runtimes import on_bundled, on_litert

# A draw that TensorFlow itself rejects, say for want of a kernel, is replaced by another.
_MOST_ATTEMPTS = 8
# By case and seed, so that asking which ops are tested repeats no trial's work.
_drawn_ops = {}


def all_cases():
    for path in sorted(Path(__file__).with_name("cases").glob("*.py")):
        importlib.import_module(f"tests.differential.cases.{path.stem}")
    return list(CASES)


class Model(NamedTuple):
    draw: Draw
    graph: object
    outputs: dict

    @property
    def ops(self):
        definition = self.graph.as_graph_def()
        bodies = [definition.node, *(each.node_def for each in definition.library.function)]
        return {node.op for body in bodies for node in body}


def _build(name, seed, attempt):
    draw = Draw(name, seed, attempt)
    with tf.Graph().as_default() as graph:
        results = tf.nest.flatten(CASES[name].build(draw))
        outputs = {f"y{at}": tf.convert_to_tensor(each) for at, each in enumerate(results)}
    return Model(draw, graph, outputs)


def _session_config():
    config = tf.compat.v1.ConfigProto(inter_op_parallelism_threads=-1)
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    config.graph_options.optimizer_options.opt_level = -1
    return config


def _record(model, folder):
    """Save the model, and return its calls and TensorFlow's answers."""
    v1 = tf.compat.v1
    inputs = {tensor.op.name: tensor for tensor in model.draw.inputs}
    calls = [
        {tensor.op.name: sample() for tensor, sample in model.draw.inputs.items()}
        for _ in range(model.draw.calls)
    ]
    with model.graph.as_default(), v1.Session(config=_session_config()) as session:
        tables = v1.tables_initializer() if v1.get_collection("table_initializer") else None
        if v1.global_variables() or tables:
            session.run([v1.global_variables_initializer(), tables or []])
        describe = v1.saved_model.build_tensor_info
        signature = v1.saved_model.build_signature_def(
            {key: describe(tensor) for key, tensor in inputs.items()},
            {key: describe(tensor) for key, tensor in model.outputs.items()},
        )
        builder = v1.saved_model.Builder(str(folder))
        builder.add_meta_graph_and_variables(
            session,
            ["serve"],
            {"serving_default": signature},
            main_op=tables,
            strip_default_attrs=True,
        )
        builder.save()
        feeds = [{inputs[key]: value for key, value in call.items()} for call in calls]
        return calls, [session.run(model.outputs, feed) for feed in feeds]


def _draw_valid(name, seed, folder):
    tf.get_logger().setLevel("ERROR")
    for attempt in range(_MOST_ATTEMPTS):
        saved = folder / f"saved_model_{attempt}"
        try:
            model = _build(name, seed, attempt)
            calls, answers = _record(model, saved)
        except (tf.errors.OpError, TypeError, ValueError) as error:
            rejection = error
        else:
            _drawn_ops[name, seed] = model.ops
            return model, saved, calls, answers
    raise rejection


def drawn_ops(name, seed, folder):
    """The TensorFlow ops in the model that a trial converts."""
    if (name, seed) not in _drawn_ops:
        _draw_valid(name, seed, folder)
    return _drawn_ops[name, seed]


def mismatch(got, want, draw):
    """Why `got` is not `want`, or None."""
    got, want = (np.asarray(x, object if isinstance(x, bytes) else None) for x in (got, want))
    if want.dtype == object:
        got = got.astype(object)
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        return f"{got.dtype}{list(got.shape)}, expected {want.dtype}{list(want.shape)}"
    if want.dtype.kind in "fc":
        sizes = np.abs(want[np.isfinite(want)]).astype(np.float64)
        # The extremes mark empty segments and masks, and would hide every error.
        sizes = sizes[sizes < np.finfo(want.dtype).max]
        rms = np.sqrt(np.mean(sizes**2)) if sizes.size else 0.0
        slack = draw.tolerance * (rms if draw.floor is None else draw.floor)
        wrong = ~np.isclose(got, want, draw.tolerance, slack, equal_nan=True)
    else:
        wrong = np.asarray(got != want)
    if not wrong.any():
        return None
    return f"{wrong.sum()} of {wrong.size} differ: {got[wrong][:3]}, expected {want[wrong][:3]}"


def _compare(run, path, calls, answers, draw):
    try:
        results = run(path, calls)
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    for index, (got, want) in enumerate(zip(results, answers, strict=True)):
        for key in want:
            if why := mismatch(got[key], want[key], draw):
                return f"call {index}, {key}: {why}"
    return None


def trial(name, seed, folder):
    """The faults of one case under one seed, as lines of text. `folder` keeps the files."""
    model, saved, calls, answers = _draw_valid(name, seed, folder)
    draw, path = model.draw, folder / "model.tflite"
    try:
        converter.convert(saved, path, **draw.options)
    except converter.ConverterError as error:
        pattern = draw.refusal or (draw.has_strings and "no kernel .* string")
        is_expected = pattern and re.search(pattern, str(error))
        faults = [] if is_expected else [f"refused: {error.op}: {error.cause}"]
    else:
        faults = [f"converted, but should be refused with {draw.refusal!r}"] if draw.refusal else []
        for runtime, run in (("LiteRT", on_litert), ("bundled", on_bundled)):
            if why := _compare(run, path, calls, answers, draw):
                faults.append(f"{runtime}: {why}")
    inputs = ", ".join(f"{x.dtype.name}{x.shape}" for x in draw.inputs)
    return [f"{fault} <- {inputs}" for fault in faults]
