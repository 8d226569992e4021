"""The commands as functions."""

import pickle

import numpy as np
import pytest

import converter
from tests.support.models import saved_model

MLP = saved_model("mlp")


def test_each_takes_its_commands_flags_and_reports_like_its_json(out):
    reports = [
        converter.convert(saved_model=MLP, out=out, quiet=True),
        converter.validate(model=out, saved_model=MLP, against="unoptimized", tolerance=np.half(1)),
        converter.inspect(path=out, json=True),
        converter.inspect(path=MLP, tags="serve"),
    ]
    assert all(report.ok and report.to_json()["ok"] for report in reports)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda out: converter.convert(MLP, None), "not a path"),
        (lambda out: converter.convert(MLP, out, report="a\0"), "expected a path"),
        (lambda out: converter.convert(MLP, out, calibration=np.ones((9, 9))), "a function"),
        (lambda out: converter.validate(b"TFL3"), "not a path"),
        (lambda out: converter.validate(out, MLP, inputs=3), "--inputs cannot be 3"),
        (lambda out: converter.validate(out, tolerence=1), "Did you mean 'tolerance'"),
        (lambda out: converter.inspect(out, htm="page"), "Did you mean 'html'"),
        (lambda out: converter.inspect(out), "the file cannot be read"),
    ],
)
def test_mistakes_raise_the_one_error_type(out, call, message):
    with pytest.raises(converter.ConverterError, match=message):
        call(out)


def test_an_error_keeps_its_parts_through_a_pickle():
    error = converter.ConverterError("cause", "remedy", model="model", node="node", op="Op")
    copy = pickle.loads(pickle.dumps(error))
    assert (copy.to_json(), copy.message) == (error.to_json(), str(error))


def test_a_failed_validation_is_false(out):
    converter.convert(MLP, out)
    assert converter.validate(out, MLP, against="unoptimized")
    assert not converter.validate(out, saved_model("convnet"), against="unoptimized")


def test_a_recipe_that_nests_without_end_is_refused(out, tmp_path):
    (tmp_path / "recipe.toml").write_text("mode = " + "[" * 10_000)
    with pytest.raises(converter.ConverterError, match="is not TOML"):
        converter.convert(MLP, out, recipe=tmp_path / "recipe.toml")
