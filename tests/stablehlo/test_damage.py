"""Truncated, altered and newer modules are refused clearly."""

import random

import pytest

import converter
from converter.frontends.stablehlo.format.bytecode import MAGIC, read
from converter.frontends.stablehlo.format.exported import read_exported
from fuzz import jax_export
from tests.stablehlo.exports import VERSIONS, named, trial, trial_names
from tests.support.models import node, write_graph


def module_of(export):
    span = read_exported(export).module
    return export[span.start : span.stop]


def saved_around(module, folder, version=9):
    """A SavedModel whose one node holds this module."""
    one, escaped = "list { type: DT_FLOAT }", "".join(f"\\{byte:03o}" for byte in module)
    attrs = {"module": f's: "{escaped}"', "version": f"i: {version}", "Sout": "list { shape {} }"}
    return write_graph(folder, node("y", "XlaCallModule", "x", T=None, Tin=one, Tout=one, **attrs))


def refusal(model, out):
    with pytest.raises(converter.ConverterError) as caught:
        converter.convert(model, out)
    assert caught.value.remedy
    return caught.value.cause


@pytest.mark.parametrize("version", VERSIONS)
def test_every_truncation_of_a_module_is_damage(version):
    module = module_of(trial(f"StableHLO {version}").export)
    for length in [*range(0, len(module), 97), len(module) - 1]:
        with pytest.raises(converter.ConverterError, match="module is damaged"):
            read(module[:length])


def test_a_truncated_export_is_damaged(file_of, out):
    export = named("dense")
    for length in (len(export) // 2, len(export) - 40):
        assert "is damaged" in refusal(file_of(export[:length]), out)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        (MAGIC + b"\x0d", MAGIC + b"\x0f", "its bytecode has version 7"),
        (b"StableHLO_v1.1", b"StableHLO_v2.1", "it is of StableHLO 2.1"),
        (b"reshape_v1", b"reshape_v7", "it has the unknown op 'reshape_v7'"),
    ],
)
def test_a_newer_module_is_said_to_be_newer(old, new, words, file_of, tmp_path, out):
    export = named("even").replace(old, new)
    for model in (file_of(export), saved_around(module_of(export), tmp_path / "saved")):
        assert f"newer than this liteconvert: {words}" in refusal(model, out)


def test_a_newer_node_is_refused(tmp_path, out):
    module = module_of(named("even"))
    assert converter.convert(saved_around(module, tmp_path), out).ops["SUM"] == 1
    assert "its version is 11" in refusal(saved_around(module, tmp_path, 11), out)


def test_a_module_for_other_inputs_is_refused(tmp_path, out):
    model = saved_around(module_of(named("dense")), tmp_path)
    assert "exported for float32[?,64], but gets float32[2]" in refusal(model, out)


@pytest.mark.tensorflow
def test_tensorflow_is_not_given_an_unknown_custom_call(tmp_path, out):
    converter.convert(write_graph(tmp_path / "plain", node("y", "Sin", "x")), out)
    model = saved_around(module_of(named("foreign_call")), tmp_path)
    assert "could write files or run code" in str(
        converter.validate(out, model, against="tensorflow")
    )


@pytest.mark.parametrize("seed", range(3))
def test_an_altered_export_is_converted_or_refused(seed):
    rng = random.Random(seed)
    for name in rng.sample(trial_names(), 12):
        export = trial(name).export
        for _ in range(8):
            data = bytearray(export)
            data[rng.randrange(len(data))] ^= 1 << rng.randrange(8)
            jax_export.check(bytes(data))
