"""One trial: draw a case, ask its judge, convert, and compare on every runtime."""

import copy
import importlib.util
import re
import shutil
import traceback
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np

import converter
from tests.differential import gpu, judges
from tests.differential.comparison import WRONG_ANSWERS, broken_promise, wrong_answer
from tests.differential.draw import CASES, Draw
from tests.differential.excuses import calls_with_something, unexcused
from tests.differential.isolation import run_isolated
from tests.differential.optional import optional_runtimes
from tests.differential.runtimes import runtimes_for
from tests.differential.twists import options_of

# A draw that the judge itself rejects, say for want of a kernel, is replaced by another.
_MOST_ATTEMPTS = 8
# Of so many calls in a row, the quantizer measures on one.
_HELD_OUT_PERIOD = 4
# By case and seed, so that asking which ops are tested repeats no trial's work.
_drawn_ops = {}


def all_cases():
    for path in sorted(Path(__file__).with_name("cases").glob("*.py")):
        if not path.stem.startswith("jax_") or importlib.util.find_spec("flax"):
            importlib.import_module(f"tests.differential.cases.{path.stem}")
    return list(CASES)


class Trial(NamedTuple):
    case: str
    seed: int
    twists: tuple[str, ...] = ()
    # With `choices`, this is the only attempt.
    attempt: int = 0
    choices: tuple[int, ...] | None = None

    def __str__(self):
        parts = [self.case, self.seed, "+".join(self.twists)]
        if self.choices is not None:
            parts += [self.attempt, ",".join(map(str, self.choices))]
        return "/".join(map(str, parts))

    @classmethod
    def parse(cls, text):
        case, seed, twists, *replay = text.split("/")
        trial = cls(case, int(seed), tuple(filter(None, twists.split("+"))))
        if not replay:
            return trial
        choices = tuple(map(int, filter(None, replay[1].split(","))))
        return trial._replace(attempt=int(replay[0]), choices=choices)


class Outcome(NamedTuple):
    # With the choices that it made.
    trial: Trial
    # "right", "wrong", "excused" or "refused". "unstable" where the file's answer differs as
    # rounding makes the judge's differ, and "rejected" where the judge had no answer.
    verdict: str
    # By runtime, or under "convert".
    faults: dict[str, str]
    # The model in a line, or why there is no file.
    note: str


def run(trial, folder):
    """`folder` keeps the files."""
    try:
        draw, model, trial = draw_valid(trial, folder)
    except judges.Rejected as error:
        return Outcome(trial, "rejected", {}, str(error))
    path, model = folder / "model.tflite", _fitted(model, draw.options)
    if not model.calls:
        return Outcome(trial, "rejected", {}, "its inputs do not fit the target's integers")
    inputs = ", ".join(f"{x.dtype.name}{x.shape}" for x in draw.inputs)
    try:
        report = _convert(model, path, draw.options)
    except converter.ConverterError as error:
        why = f"{error.op}: {error.cause}"
        if _may_refuse(model, draw, error):
            return Outcome(trial, "refused", {}, why)
        return Outcome(trial, "wrong", {"convert": f"refused: {why}"}, inputs)
    except Exception:
        return Outcome(trial, "wrong", {"convert": traceback.format_exc(limit=-3)}, inputs)
    note = f"{inputs} -> {' '.join(report.ops)}"
    if draw.refusal and not draw.twists:
        return Outcome(trial, "wrong", {"convert": f"should refuse with {draw.refusal!r}"}, note)
    verdict, findings = _judged(model, path, draw, report)
    if _misses_figure_of_other_calls(findings, report, model):
        repeated = [call for call in model.calls for _ in range(_HELD_OUT_PERIOD)]
        report = _convert(model, path, draw.options | {"calibration": lambda: repeated})
        verdict, findings = _judged(model, path, draw, report)
    return Outcome(trial, verdict, findings, note)


def _judged(model, path, draw, report):
    """The verdict on a file, and its faults that nothing accounts for."""
    faults = findings = dict(_faults(model, path, draw, report))
    if (spared := calls_with_something(faults, path, model.calls)) is not None:
        model = _with_calls(model, spared)
        findings = dict(_faults(model, path, draw, report)) if spared else {}
    findings = unexcused(findings, path, model.calls)
    if _hangs_on_rounding(findings, model, draw, report):
        return "unstable", {}
    return "wrong" if findings else "excused" if faults else "right", findings


def _misses_figure_of_other_calls(faults, report, model):
    """A report's SQNR is that of the calls which were held out, and others may be harder."""
    is_noisy = any(why.startswith("noise") for why in faults.values())
    return is_noisy and 0 < report.quantization.measured_calls < len(model.calls)


def _hangs_on_rounding(findings, model, draw, report):
    """Whether the judge's own answers would fail the file's test, had it rounded otherwise."""
    if not findings or not all(why.startswith(WRONG_ANSWERS) for why in findings.values()):
        return False
    others = (model._replace(answers=each) for each in model.rerounded(model.calls))
    return any(_fault(_fitted(x, draw.options).answers, model, draw, report) for x in others)


def trial(name, seed, folder):
    """The faults of one case under one seed and no twist, as lines of text."""
    _, verdict, faults, note = run(Trial(name, seed), folder)
    if verdict == "rejected":
        return [f"the judge rejects every draw: {note}"]
    return [f"{where}: {why} <- {note}" for where, why in faults.items()]


def drawn_ops(name, seed, folder):
    """The ops in the model that a trial converts."""
    if Trial(name, seed) not in _drawn_ops:
        draw_valid(Trial(name, seed), folder)
    return _drawn_ops[Trial(name, seed)]


def draw_valid(trial, folder):
    _, build, judge = CASES[trial.case]

    def build_twisted(d):
        results = build(d)
        d.options |= options_of(trial.twists)
        return results

    for attempt in range(_MOST_ATTEMPTS) if trial.choices is None else [trial.attempt]:
        draw = Draw(trial.case, trial.seed, attempt, trial.twists, trial.choices)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        try:
            model = (judge or judges.tensorflow)(build_twisted, draw, folder)
        except judges.Rejected as error:
            rejection = error
        else:
            _drawn_ops[trial] = model.ops
            return draw, model, trial._replace(attempt=attempt, choices=tuple(draw.choices))
    raise rejection


def _shapes(call):
    return {key: array.shape for key, array in call.items()}


def _fitted(model, options):
    """Only the calls that a file with fixed shapes takes, and in the types that it has."""
    if options.get("text_as_bytes"):
        calls, answers = ([_as_bytes(x) for x in each] for each in (model.calls, model.answers))
        model = model._replace(calls=calls, answers=answers)
    if "target" not in options:
        return model
    kept = [at for at, call in enumerate(model.calls) if _shapes(call) == _shapes(model.calls[0])]
    if not model.ops.isdisjoint({"VarHandleOp", "VariableV2"}):
        # Later answers hang on the state that a skipped call left.
        kept = [at for place, at in enumerate(kept) if at == place]
    if options["target"] in ("micro", "web") and not all(map(_fits_int32, model.calls)):
        kept = []
    _, calls, answers, *_ = _with_calls(model, kept)
    if options["target"] == "micro":
        calls, answers = ([_without_int64(x) for x in each] for each in (calls, answers))
    if options["target"] == "web":
        calls, answers = ([_for_the_web(x) for x in each] for each in (calls, answers))
    return model._replace(calls=calls, answers=answers)


def _fits_int32(call):
    return all((x == x.astype(np.int32)).all() for x in call.values() if x.dtype == np.int64)


def _with_calls(model, kept):
    calls, answers = ([each[at] for at in kept] for each in (model.calls, model.answers))
    return model._replace(calls=calls, answers=answers)


def _for_the_web(arrays):
    types = {"b": np.uint8, "f": np.float32, "i": np.int32, "u": np.int32}
    arrays = {key: np.asarray(x) for key, x in arrays.items()}
    odd = {key: x for key, x in arrays.items() if x.dtype != np.uint8 and x.dtype.kind in types}
    return arrays | {key: x.astype(types[x.dtype.kind]) for key, x in odd.items()}


def _as_bytes(arrays):
    texts = {
        key: np.asarray(x, object) for key, x in arrays.items() if np.asarray(x).dtype.kind in "OS"
    }
    return arrays | {key: x.astype("S")[..., None].view(np.uint8) for key, x in texts.items()}


def _without_int64(arrays):
    wide = {key: x for key, x in arrays.items() if np.asarray(x).dtype == np.int64}
    return arrays | {key: x.astype(np.int32) for key, x in wide.items()}


def _convert(model, path, options):
    if "target" in options:
        options = {"input_shape": _shapes(model.calls[0])} | options
    if "quantize" in options:
        options = {"calibration": lambda: model.calls} | options
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        return converter.convert(model.path, path, **options)


def _may_refuse(model, draw, error):
    """A case must convert as it is written. A twist may take it beyond a target's limits."""
    has_strings = draw.has_strings and not draw.options.get("text_as_bytes")
    pattern = draw.refusal or (has_strings and "no kernel .* string")
    if pattern and re.search(pattern, str(error)):
        return True
    if re.search("holds NaN|no finite range|holds no samples", error.cause):
        arrays = [np.asarray(x) for each in (*model.calls, *model.answers) for x in each.values()]
        if not all(x.size and (x.dtype.kind != "f" or (abs(x) < 1e29).all()) for x in arrays):
            return True
    return bool(draw.twists and draw.options.keys() & {"target", "runtime_version"})


def _faults(model, path, draw, report):
    runtimes = runtimes_for(report) | optional_runtimes(draw, report)
    for name, results in run_isolated(runtimes, path, model.calls).items():
        if name == "GPU":
            draw = copy.copy(draw)
            draw.tolerance = max(draw.tolerance, gpu.TOLERANCE)
        if why := _fault(results, model, draw, report):
            yield name, why


def _fault(results, model, draw, report):
    if not isinstance(results, list):
        return results
    if report.quantization:
        return broken_promise(results, model.answers, draw, report.quantization)
    return wrong_answer(results, model.answers, draw)
