"""TensorFlow as the reference."""

import pytest

from converter.frontends.tensorflow import reference

CUT = {"input_tensor": "a=re_lu/Relu", "output_tensor": "b=re_lu_1/Relu6"}


@pytest.mark.tensorflow
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("counter", {}),
        ("vocabulary", {}),
        ("v1_text", {}),
        ("v1_text", {"output_tensor": "MatMul"}),
        ("module", {"exported_name": ["decoder.step", "double@1"]}),
        ("convnet", CUT),
    ],
)
def test_it_answers_in_silence(converted, capfd, name, options):
    report = converted(name, **options).validate(against="tensorflow", **options)
    assert (report.verdict, report.reference) == ("passed", "tensorflow"), str(report)
    assert capfd.readouterr() == ("", "")


def test_without_it_the_default_is_the_lowering_and_asking_for_it_fails(converted, monkeypatch):
    monkeypatch.setattr(reference, "find_spec", lambda name: None)
    model = converted("v1_text")
    assert model.validate(against=None).reference == "unoptimized"
    report = model.validate(against="tensorflow")
    assert not report.ok
    assert "values could not run: TensorFlow is not installed" in str(report)
