"""Quantizing sketched programs, and running them on LiteRT beside their float form."""

import copy

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from converter.ir import Graph, Port, Signature
from converter.options import Options
from tests.support.pipeline import built
from tests.support.single_ops import Sketch
from tests.support.small_programs import file_of


class Net(Sketch):
    def normal(self, *shape, scale=1.0):
        return (scale * self.random.standard_normal(shape)).astype(np.float32)

    def input(self, *shape):
        return self.given(self.normal(*shape))

    def dense(self, x, units, name="dense", activation="NONE", weights=None):
        self.source = name
        depth = x.shape[-1]
        weights = self.normal(units, depth, scale=depth**-0.5) if weights is None else weights
        bias = self.normal(units, scale=0.1)
        options = {"keep_num_dims": True, "fused_activation_function": activation}
        return self.FULLY_CONNECTED(x, weights, bias, **options)

    def conv(self, x, weights, bias, op="CONV_2D", **options):
        return self.emit(op, x, weights, bias, stride_w=1, stride_h=1, **options)

    def quantized(self, outputs, mode="int8", *, samples=True, **options):
        """`samples` is a list of calls, True for the sketch's own, or None."""
        calls = [self.samples] if samples is True else samples
        calibration = {None: lambda: calls} if calls else {}
        options = Options(quantize=mode, calibration=calibration, **options)
        return Quantized(self.finish(outputs), options, self.samples)


def several_signatures(b, **builders):
    """A program with one signature for each function from the builder to an output."""
    signatures = []
    for key, build in builders.items():
        b.graph = Graph(key)
        b.graph.outputs = [build(b)]
        ports = ([Port(name, f"{key}_{name}")] for name in ("x0", "y0"))
        signatures.append(Signature(key, b.graph, *ports))
    b.program.signatures = signatures
    return b.program


def two_layers(b, rows=64):
    return b.dense(b.dense(b.input(rows, 64), 96, "hidden", "RELU"), 32, "head")


class Quantized:
    def __init__(self, program, options, samples):
        self.float_model = file_of(built(copy.deepcopy(program), Options(no_optimize=True)).program)
        self.report = built(program, options).quantization
        self.model = file_of(program)
        self.program = program
        self.samples = samples

    @property
    def reasons(self):
        return {each.op: each.reason for each in self.report.float_ops}

    def nodes(self, op):
        return [node for node in self.program.nodes if node.op == op]

    def sqnr(self, samples=None, key=None, *, xnnpack=True):
        """Of the worst output, with both models on LiteRT."""
        samples = samples or self.samples
        expected = run_real(self.float_model, samples, key)
        actual = run_real(self.model, samples, key, xnnpack=xnnpack)
        return min(decibels(expected[name], actual[name]) for name in expected)


def decibels(expected, actual):
    signal, noise = np.sum(expected.astype(float) ** 2), np.sum((expected - actual) ** 2.0)
    return 10 * np.log10(signal / max(noise, 1e-30))


def run_stored(runner, samples):
    """Real inputs are rounded as the model says. Outputs are as it stores them."""
    details, feeds = runner.get_input_details(), {}
    for index, sample in enumerate(samples):
        detail = details[f"x{index}"]
        scale, zero_point = detail["quantization"]
        if scale:
            limits = np.iinfo(detail["dtype"])
            sample = np.clip(np.rint(sample / scale) + zero_point, limits.min, limits.max)
        feeds[f"x{index}"] = np.asarray(sample, detail["dtype"])
    return runner(**feeds)


def run_real(model, samples, key=None, *, xnnpack=True):
    kernels = OpResolverType.AUTO if xnnpack else OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    interpreter = Interpreter(model_content=model, experimental_op_resolver_type=kernels)
    runner = interpreter.get_signature_runner(key)
    outputs = run_stored(runner, samples)
    for name, detail in runner.get_output_details().items():
        scale, zero_point = detail["quantization"]
        if scale:
            outputs[name] = (outputs[name].astype(float) - zero_point) * scale
    return outputs
