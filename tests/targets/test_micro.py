"""TFLite Micro: whole models, the arena and the C array."""

import functools
import importlib.util
import shutil
import subprocess

import numpy as np
import pytest

from converter import ConverterError, convert
from converter.artifacts.arena import arena_size
from converter.artifacts.c_array import c_sources, header_path
from converter.ir import Graph, Node, Value
from converter.ir.graph import CUSTOM
from converter.ir.types import I64
from converter.rewrite.builder import Builder
from converter.runtime.engines import open_engine
from converter.targets.micro.kernels import resolver_method
from tests.differential import runtimes
from tests.differential.isolation import run_isolated
from tests.support.conformed import check, conformed, micro_interpreter, on_litert
from tests.support.models import calls, saved_model
from tests.support.single_ops import Sketch

CALLER = """
#include <cstdint>
#include <cstdio>
#include "model_9_lives.h"
struct Resolver {
  int AddConv2D() { return std::fputs("conv ", stderr) < 0; }
  int AddPadV2() { return std::fputs("pad", stderr) < 0; }
};
int main() {
  Resolver resolver;
  std::fwrite(model_9_lives_data, 1, model_9_lives_size, stdout);
  bool is_aligned = reinterpret_cast<std::uintptr_t>(model_9_lives_data) % 16 == 0;
  return model_9_lives_add_ops(resolver) && is_aligned ? 0 : 1;
}
"""
PRINTER = """
#include <cstdio>
#include "m.h"
alignas(16) static unsigned char arena[m_arena_size];
int main() {
  std::printf("%zu %d %.9g %d %d %g", sizeof arena, m_input0_shape[m_input0_rank - 1],
              m_input0_scale, m_input0_zero_point, m_output0_shape[1], m_output0_scale);
}
"""


@pytest.mark.parametrize(("quantize", "least_db"), [(None, 90), ("int8", 15)])
@pytest.mark.parametrize("name", ["convnet", "transformer"])
def test_a_model_runs(out, tmp_path, name, quantize, least_db):
    signature, inputs, outputs = calls(name)[0]
    np.savez(tmp_path / "samples.npz", **inputs)
    options = {"quantize": quantize, "calibration": tmp_path / "samples.npz"} if quantize else {}
    shapes = {key: array.shape for key, array in inputs.items()}
    convert(saved_model(name), out, target="micro", input_shape=shapes, **options)
    pytest.importorskip("tflite_micro")
    for key, got in open_engine(out, "micro").run(signature, inputs).items():
        assert np.sum((got - outputs[key]) ** 2) < np.sum(outputs[key] ** 2) / 10 ** (least_db / 10)


def test_int64_becomes_int32_at_the_signature():
    b = Sketch()
    program = check(b, b.ARG_MAX(b.x(), 1, output_type=I64), target="micro")
    assert program.warnings == [
        "TFLite Micro has no int64, so it is int32, in inputs and outputs too."
    ]


def test_a_constant_that_needs_64_bits_is_refused():
    b = Sketch("int64")
    with pytest.raises(ConverterError, match=r"the_node \(MUL\).*int32 cannot hold"):
        conformed(b.finish(b.MUL(b.x(), 2**40)), target="micro")


def test_an_output_that_needs_64_bits_is_refused():
    b = Sketch()
    with pytest.raises(ConverterError, match="int32 cannot hold"):
        conformed(b.finish(b.const(np.int64([2**40]))), target="micro")


def hashed(b):
    return b.FLOOR_MOD(b.MUL(b.x(dtype=I64), 1_103_515_245), 1000)


def test_arithmetic_that_needs_64_bits_is_refused():
    b = Sketch()
    with pytest.raises(ConverterError, match=r"the_node \(MUL\).* on small random inputs"):
        conformed(b.finish(hashed(b)), target="micro")


def test_samples_decide_whether_32_bits_are_enough():
    b = Sketch()
    y = hashed(b)
    b.samples = [np.int64([[0, 1, -1], [1, 0, 0]])]
    check(b, y, target="micro", calibration={None: lambda: [b.samples]})


@pytest.mark.parametrize("target", ["micro", "web"])
def test_a_sample_that_needs_64_bits_is_refused(target):
    b = Sketch()
    program = b.finish(b.LESS(b.given(np.int64([1, 2**33])), 5))
    with pytest.raises(ConverterError, match="the input x0 reaches 8589934592 on the samples"):
        conformed(program, target=target, calibration={None: lambda: [b.samples]})


def test_a_table_of_large_integers_is_exact():
    b = Sketch()
    table = np.int64([20_250_101, -(2**31), 2**31 - 1, -7])
    check(b, b.GATHER(table, b.given([3, 0, 2, 1])), target="micro")


def test_trained_ranges_round_as_on_litert():
    def sketch():
        b = Sketch(shape=(500,))
        return b, b.FAKE_QUANT(b.x(), min=-3.3, max=5.1, num_bits=6)

    b, rounded = sketch()
    wanted = next(on_litert(conformed(b.finish(rounded)), b.samples))
    check(*sketch(), wanted, target="micro")


def two_signatures():
    first, second = Sketch(), Sketch()
    other = first.finish(first.NEG(first.x())).signatures[0]._replace(key="serve")
    program = second.finish(second.ABS(second.x()))
    program.signatures.insert(0, other)
    return program


def test_only_the_default_signature_is_kept():
    program = two_signatures()
    conformed(program, target="micro")
    assert [signature.key for signature in program.signatures] == ["serving_default"]
    assert "of serve, serving_default the file has serving_default" in program.warnings[0]


def test_dropping_a_signature_keeps_the_shared_initializer():
    program, initializer = two_signatures(), Graph("init")
    b = Builder(program, initializer)
    b.emit_all("ASSIGN_VARIABLE", b.VAR_HANDLE(shared_name="v"), b.const(1.0))
    for signature in program.signatures:
        Builder(program, signature.graph).emit_all(
            "CALL_ONCE", out=[], init_subgraph_index=initializer
        )
    conformed(program, target="micro")
    assert [node.op for node in initializer.nodes] == ["VAR_HANDLE", "ASSIGN_VARIABLE"]


def test_several_signatures_that_were_asked_for_are_refused():
    with pytest.raises(ConverterError, match="Pick one with --signature"):
        conformed(two_signatures(), target="micro", signature=("serve", "serving_default"))


@pytest.fixture
def chain(out):
    """At most three tensors of 4,000 bytes are alive at once."""
    b = Sketch(shape=(1000,))
    x = b.x()
    program = b.finish(b.NEG(b.ADD(b.ABS(b.NEG(x)), x)))
    out.write_bytes(conformed(program, target="micro"))
    return program


def test_the_measured_arena_is_the_least_that_works(out, chain):
    pytest.importorskip("tflite_micro")
    size, is_measured = arena_size(out, chain)
    assert is_measured
    assert 12_000 < size < 14_000
    call = [{"x0": np.ones(1000, np.float32)}]
    sizes = {each: functools.partial(runtimes.on_micro, each) for each in (size, size - 16)}
    results = run_isolated(sizes, out, call)
    assert results[size][0]["y0"].tolist() == [-2] * 1000
    assert isinstance(results[size - 16], str)


def test_without_the_package_the_arena_is_a_lower_bound(out, chain, monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    assert arena_size(out, chain) == (12_000, False)


@pytest.mark.parametrize(
    ("op", "method"),
    [
        ("BATCH_MATMUL", "AddBatchMatMul"),
        ("BATCH_TO_SPACE_ND", "AddBatchToSpaceNd"),
        ("CUMSUM", "AddCumSum"),
        ("L2_POOL_2D", "AddL2Pool2D"),
        ("SPLIT_V", "AddSplitV"),
        ("TFLite_Detection_PostProcess", "AddDetectionPostprocess"),
    ],
)
def test_resolver_methods(op, method):
    assert resolver_method(op) == method


@pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")
def test_the_c_array_compiles_whatever_the_names(out, tmp_path):
    b = Sketch(shape=(1, 2, 2, 1))
    padded = b.PADV2(b.x(), [[0, 0], [1, 1], [0, 0], [0, 0]], 2)
    y = b.CONV_2D(padded, b.draw((1, 1, 1, 1)), stride_w=1, stride_h=1)
    options = {"custom_code": 'Mine"\n#error injected \\', "custom_options": b""}
    b.graph.insert(custom := Node(CUSTOM, [y], [Value(y.type)], options))
    program = b.finish(custom.out)
    out.write_bytes(conformed(program, target="micro"))
    path = tmp_path / '9 "lives".cc'
    source, header = c_sources(out, program, path.stem)
    path.write_text(source)
    header_path(path).write_text(header)
    (tmp_path / "main.cc").write_text(CALLER)
    command = ["g++", "-std=c++11", "-Wall", "-Werror", path, "main.cc", "-o", "main"]
    subprocess.run(command, cwd=tmp_path, check=True)
    ran = subprocess.run([tmp_path / "main"], capture_output=True, check=True)
    assert (ran.stdout, ran.stderr) == (out.read_bytes(), b"conv pad")
    assert "has no Mine_error_injected op" in header


@pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")
def test_the_header_describes_the_arena_and_the_tensors(out, tmp_path):
    pytest.importorskip("tflite_micro")
    samples = [inputs for _, inputs, _ in calls("mlp")]
    options = {"quantize": "int8", "input_type": "int8", "calibration": lambda: samples}
    report = convert(saved_model("mlp"), out, target="micro", c_array=tmp_path / "m.cc", **options)
    (tmp_path / "main.cc").write_text(PRINTER)
    command = ["g++", "-std=c++11", "-Wall", "-Werror", "m.cc", "main.cc", "-o", "main"]
    subprocess.run(command, cwd=tmp_path, check=True)
    printed = subprocess.check_output([tmp_path / "main"]).split()
    interpreter = micro_interpreter(out.read_bytes(), report.arena.size_bytes)
    given, taken = interpreter.get_input_details(0), interpreter.get_output_details(0)
    scale, zero_point = (given["quantization_parameters"][x][0] for x in ("scales", "zero_points"))
    expected = [report.arena.size_bytes, given["shape"][1], scale, zero_point, taken["shape"][1], 1]
    np.testing.assert_array_equal(np.float32(printed), np.float32(expected))


def test_an_empty_tensor_is_refused():
    b = Sketch(shape=(0, 3))
    with pytest.raises(ConverterError, match="empty tensor"):
        conformed(b.finish(b.NEG(b.x())), target="micro")


def test_an_empty_input_is_refused_even_if_nothing_reads_it():
    b = Sketch()
    b.x((0, 4))
    with pytest.raises(ConverterError, match="an input is an empty tensor"):
        conformed(b.finish(b.NEG(b.x())), target="micro")


@pytest.mark.parametrize("target", ["micro", "gpu"])
@pytest.mark.parametrize("row", [1, -1])
def test_an_index_may_be_computed(target, row):
    b = Sketch(shape=(2, 4, 3))
    x, at = b.x(), b.given(row)
    bounds = b.vector([0, at, 1]), b.vector([2, b.ADD(at, 1), 3]), [1, 1, 1]
    picked = b.STRIDED_SLICE(x, *bounds, shrink_axis_mask=2)
    assert not check(b, picked, [b.samples[0][:, row, 1:]], target=target).warnings


def test_strings_are_refused():
    b = Sketch("object")
    with pytest.raises(ConverterError, match="Micro has no strings"):
        conformed(b.finish(b.GATHER(b.x(), b.given([1, 0]))), target="micro")
