"""Flatbuffers as a source. The original on LiteRT is the reference."""

import zipfile

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter as LiteRT

import converter
from tests.support import small_programs as small
from tests.support.models import assert_answers, calls, saved_model

OP, TYPE = schema.BuiltinOperator, schema.TensorType
X = np.float32([[1, -2, 3, -4]])


def made(cls, **fields):
    table = cls()
    vars(table).update(fields)
    return table


class File:
    """A flatbuffer that is put together with LiteRT's own classes, and has no signatures."""

    def __init__(self):
        self.model = made(schema.ModelT, version=3, operatorCodes=[], subgraphs=[], metadata=[])
        self.model.buffers = [schema.BufferT()]

    def graph(self, *inputs):
        self.now = made(schema.SubGraphT, tensors=[], operators=[])
        self.model.subgraphs.append(self.now)
        self.now.inputs = [self.tensor(**each) for each in inputs]
        return self.now.inputs

    def buffer(self, data):
        self.model.buffers.append(made(schema.BufferT, data=np.frombuffer(data, np.uint8)))
        return len(self.model.buffers) - 1

    def tensor(self, name="t", shape=(1, 4), type=TYPE.FLOAT32, data=None, scaling=None):
        tensor = made(schema.TensorT, name=name, shape=list(shape), type=type)
        if data is not None:
            tensor.shape, tensor.buffer = list(data.shape), self.buffer(data.tobytes())
        if scaling:
            fields = {"scale": [scaling[0]], "zeroPoint": [scaling[1]]}
            tensor.quantization = made(schema.QuantizationParametersT, **fields)
        self.now.tensors.append(tensor)
        return len(self.now.tensors) - 1

    def op(self, code, *inputs, options=None, custom=None, version=1, **result):
        fields = {"builtinCode": code, "deprecatedBuiltinCode": min(code, 127), "version": version}
        self.model.operatorCodes.append(made(schema.OperatorCodeT, customCode=custom, **fields))
        op = made(schema.OperatorT, opcodeIndex=len(self.model.operatorCodes) - 1)
        op.inputs, op.outputs = list(inputs), [self.tensor(**result)]
        name = type(options).__name__[:-1]
        if hasattr(schema.BuiltinOptions, name):
            op.builtinOptionsType, op.builtinOptions = getattr(schema.BuiltinOptions, name), options
        elif options:
            op.builtinOptions2Type = getattr(schema.BuiltinOptions2, name)
            op.builtinOptions2 = options
        self.now.operators.append(op)
        self.now.outputs = op.outputs
        return op.outputs[0]

    def write(self, path):
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), b"TFL3")
        path.write_bytes(builder.Output())
        return path


def by_position(path, x):
    interpreter = LiteRT(model_path=str(path))
    interpreter.allocate_tensors()
    [given], [result] = interpreter.get_input_details(), interpreter.get_output_details()
    interpreter.set_tensor(given["index"], x)
    interpreter.invoke()
    names = given["name"], result["name"], interpreter.get_signature_list()
    return names, interpreter.get_tensor(result["index"]).tolist()


@pytest.fixture
def original(tmp_path):
    return tmp_path / "original.tflite"


def negated_twice():
    file = File()
    [x] = file.graph({"name": "in"})
    once = file.op(OP.NEG, x, name="once")
    file.op(OP.MUL, once, file.tensor(data=np.float32([1])), options=schema.MulOptionsT())
    file.op(OP.NEG, file.now.outputs[0], name="out")
    return file


@pytest.mark.parametrize("name", ["convnet", "counter", "lstm", "module", "vocabulary"])
def test_an_unoptimized_file_gives_tensorflows_answers(name, original, out):
    first = converter.convert(saved_model(name), original, no_optimize=True)
    second = converter.convert(original, out)
    assert second.signatures == first.signatures
    assert second.op_count <= first.op_count
    assert_answers(out, calls(name))


def test_a_file_without_signatures_keeps_its_names_and_gains_none(original, out):
    report = converter.convert(negated_twice().write(original), out, validate=True)
    assert "MUL" not in report.ops
    assert by_position(out, X) == by_position(original, X) == (("in", "out", {}), X.tolist())


def test_a_quantized_sum_with_a_stored_zero_is_no_identity(original, out):
    file, int8 = File(), {"type": TYPE.INT8, "scaling": (0.5, 0)}
    [x] = file.graph(int8)
    one = file.tensor(type=TYPE.INT8, data=np.int8([0]), scaling=(0.5, -2))
    file.op(OP.ADD, x, one, options=schema.AddOptionsT(), version=2, name="y", **int8)
    converter.convert(file.write(original), out, quantize="dynamic")
    assert by_position(out, X.astype(np.int8))[1] == [[3, 0, 5, -2]]


def test_a_composite_passes_through_with_its_decomposition(original, out):
    file = File()
    [x] = file.graph({"name": "x"})
    fields = {"name": "test.abs", "decompositionSubgraphIndex": 2, "compositeAttributes": [0, 0, 1]}
    file.op(OP.STABLEHLO_COMPOSITE, x, options=made(schema.StableHLOCompositeOptionsT, **fields))
    file.op(OP.NEG, file.now.outputs[0], name="y")
    file.op(OP.NEG, *file.graph({}))
    file.op(OP.ABS, *file.graph({}))
    converter.convert(file.write(original), out)
    assert by_position(out, X) == by_position(original, X)
    kept = schema.ModelT.InitFromPackedBuf(out.read_bytes()).subgraphs[0].operators[0]
    assert kept.builtinOptions2.name == b"test.abs"
    assert kept.builtinOptions2.compositeAttributes.tolist() == [0, 0, 1]


def test_a_custom_op_keeps_its_options_and_version(original, out):
    file = File()
    file.op(OP.CUSTOM, *file.graph({}), custom="Mine", version=3)
    file.now.operators[0].customOptions = list(b"raw")
    converter.convert(file.write(original), out)
    model = schema.ModelT.InitFromPackedBuf(out.read_bytes())
    assert [(code.customCode, code.version) for code in model.operatorCodes] == [(b"Mine", 3)]
    assert bytes(model.subgraphs[0].operators[0].customOptions) == b"raw"


def test_a_type_that_nothing_here_computes_with_passes_through(original, out):
    file = File()
    rounded = file.op(OP.CAST, *file.graph({}), type=TYPE.BFLOAT16, version=7)
    file.op(OP.CAST, rounded, version=7, name="y")
    converter.convert(file.write(original), out)
    assert by_position(out, X * np.float32(1.001))[1] == X.tolist()


def test_weights_of_a_rank_that_the_file_does_not_state(original, out):
    """TensorFlow writes a model that was trained with quantization like this."""
    file = File()
    [x] = file.graph({})
    weights = file.tensor(data=np.float32([[1, 1, 1, 1.2]]))
    stored = file.op(OP.QUANTIZE, weights, shape=(), type=TYPE.UINT8, scaling=(0.5, 0))
    restored = file.op(OP.DEQUANTIZE, stored, shape=())
    options = schema.FullyConnectedOptionsT()
    file.op(OP.FULLY_CONNECTED, x, restored, -1, options=options, shape=(1, 1), name="y")
    file.now.tensors[x].hasRank = True
    converter.convert(file.write(original), out)
    assert by_position(out, X)[1] == [[-2]]


def test_the_shorthands_of_old_files(original, out):
    file = File()
    [x] = file.graph({})
    square = file.op(OP.RESHAPE, x, options=made(schema.ReshapeOptionsT, newShape=[2, 1, 2]))
    file.now.tensors[square].shape = [2, 1, 2]
    relu = made(schema.FullyConnectedOptionsT, fusedActivationFunction=1)
    weights = file.tensor(data=np.float32([[1, 1], [1, 0]]))
    file.op(OP.FULLY_CONNECTED, square, weights, options=relu, shape=(2, 2), name="y")
    converter.convert(file.write(original), out)
    assert by_position(out, X)[1] == [[0, 1], [0, 3]]


def test_metadata_and_packed_files_are_kept(original, out):
    file = negated_twice()
    for name in ("mine", "OfflineMemoryAllocation"):
        file.model.metadata.append(made(schema.MetadataT, name=name, buffer=file.buffer(b"data")))
    with zipfile.ZipFile(file.write(original), "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("labels.txt", "cat\ndog\n")
    converter.convert(original, out)
    model = schema.ModelT.InitFromPackedBuf(out.read_bytes())
    kept = {entry.name: bytes(model.buffers[entry.buffer].data) for entry in model.metadata}
    assert kept.keys() == {b"mine", b"min_runtime_version"}
    assert kept[b"mine"] == b"data"
    assert zipfile.ZipFile(out).read("labels.txt") == b"cat\ndog\n"
    assert by_position(out, X)[1] == X.tolist()


def test_a_file_is_cut_at_its_tensors(original, out):
    converter.convert(negated_twice().write(original), out, input_tensor="once")
    assert by_position(out, X) == (("once", "out", {}), (-X).tolist())
    with pytest.raises(converter.ConverterError, match="nearest names are: once"):
        converter.convert(original, out, output_tensor="onse")


def test_a_cut_may_name_an_output_by_its_key(original, out):
    converter.convert(saved_model("mlp"), original)
    converter.convert(original, out, output_tensor="scores=output_0")
    assert_answers(out, [(key, x, {"scores": y["output_0"]}) for key, x, y in calls("mlp")])


@pytest.mark.parametrize("first", [None, "float16"])
def test_a_float_file_is_pinned_and_quantized(first, original, out):
    converter.convert(saved_model("convnet"), original, quantize=first)
    samples = [inputs for _, inputs, _ in calls("convnet")]
    rows = [{key: x[at : at + 1] for key, x in each.items()} for each in samples for at in (0, -1)]
    options = {"batch_size": 1, "calibration": lambda: rows, "input_type": "int8"}
    report = converter.convert(original, out, quantize="int8", validate=True, **options)
    assert not report.quantization.float_ops
    given = LiteRT(model_path=str(out)).get_input_details()[0]
    assert (given["dtype"], given["shape_signature"][0]) == (np.int8, 1)


def test_validation_sees_another_model(original, out):
    converter.convert(negated_twice().write(original), out)
    assert converter.validate(out, original)
    other = negated_twice()
    other.model.operatorCodes[0] = made(schema.OperatorCodeT, builtinCode=OP.ABS, version=1)
    assert not converter.validate(out, other.write(original))


def test_what_cannot_be_carried_over_is_refused(original, out):
    original.write_bytes(
        small.edited(small.file_of(small.dense()), operatorCodes_0_builtinCode=999)
    )
    with pytest.raises(converter.ConverterError, match=r"OPCODE_999.*newer"):
        converter.convert(original, out)


def test_the_output_is_never_the_original(original):
    with pytest.raises(converter.ConverterError, match="also an input"):
        converter.convert(negated_twice().write(original), original)


@pytest.mark.parametrize(
    ("program", "changes", "cause"),
    [
        (small.dense, {"subgraphs_0_operators_0_inputs": []}, "lacks an operand"),
        (small.doubling, {"subgraphs_0_operators_0_inputs": [0]}, "does not fit its subgraphs"),
    ],
)
def test_ops_that_no_runtime_would_load_are_refused(program, changes, cause, tmp_path, out):
    source = tmp_path / "damaged.tflite"
    source.write_bytes(small.edited(small.file_of(program()), **changes))
    with pytest.raises(converter.ConverterError, match=cause):
        converter.convert(source, out)


def convnet_in_int8(path, **options):
    rows = [{key: x[:1] for key, x in inputs.items()} for _, inputs, _ in calls("convnet")]
    options |= {"quantize": "int8", "calibration": lambda: rows}
    converter.convert(saved_model("convnet"), path, **options)
    return options


def test_a_quantized_file_is_pinned_throughout(original, out):
    convnet_in_int8(original)
    converter.convert(original, out, batch_size=3, validate=True)
    details = LiteRT(model_path=str(out)).get_tensor_details()
    assert all((each["shape_signature"] > 0).all() for each in details)


def test_a_file_with_integer_ends_is_measured_in_real_numbers(original, out):
    options = convnet_in_int8(original, input_type="int8", output_type="int8")
    report = converter.convert(original, out, **options)
    assert min(each.sqnr_db for each in report.quantization.outputs) > 30


def test_float16_weights_are_widened_for_micro(original, out):
    converter.convert(saved_model("convnet"), original, quantize="float16")
    assert "DEQUANTIZE" not in converter.convert(original, out, target="micro", validate=True).ops


def test_the_shape_of_a_quantized_tensor_is_folded(original, out):
    file = File()
    [x] = file.graph({"name": "in"})
    stored = file.op(OP.QUANTIZE, x, type=TYPE.INT8, scaling=(0.5, 0))
    options = made(schema.ShapeOptionsT, outType=TYPE.INT32)
    shape = file.op(OP.SHAPE, stored, options=options, shape=[2], type=TYPE.INT32)
    file.op(OP.FILL, shape, file.tensor(data=np.array(2, np.float32)), name="out")
    assert "SHAPE" not in converter.convert(file.write(original), out).ops
    assert by_position(out, X) == by_position(original, X)


def test_a_float_lstm_with_intermediate_tensors(tmp_path, out):
    """TFLiteConverter gives each fused LSTM five."""
    source = tmp_path / "fused.tflite"
    converter.convert(saved_model("lstm"), source, rnn="fused", batch_size=1)
    model = schema.ModelT.InitFromPackedBuf(source.read_bytes())
    graph = model.subgraphs[0]
    lstm = max(graph.operators, key=lambda op: len(op.inputs))
    lstm.intermediates = [len(graph.tensors) + at for at in range(5)]
    graph.tensors += [made(schema.TensorT, name=f"inner{at}", shape=[0]) for at in range(5)]
    source.write_bytes(small.edited(source.read_bytes(), subgraphs=[graph]))
    assert "UNIDIRECTIONAL_SEQUENCE_LSTM" in converter.convert(source, out).ops
    assert_answers(out, calls("lstm")[:1])


def test_float16_weights_stay_halves_and_on_the_gpu(original, out):
    file = File()
    [x] = file.graph({"name": "in", "shape": (1, 32, 64)})
    halves = np.linspace(-1, 1, 32 * 64, dtype=np.float16).reshape(32, 64)
    weights = file.op(OP.DEQUANTIZE, file.tensor(type=TYPE.FLOAT16, data=halves), shape=(32, 64))
    file.op(OP.MUL, x, weights, options=schema.MulOptionsT(), shape=(1, 32, 64), name="out")
    report = converter.convert(file.write(original), out, target="gpu", validate=True)
    assert not report.warnings
    assert report.size_bytes < 2 * halves.nbytes


def test_a_quantized_end_cannot_change_its_type(original, out):
    options = convnet_in_int8(original, input_type="uint8")
    with pytest.raises(converter.ConverterError, match="quantized as uint8 already"):
        converter.convert(original, out, **options | {"input_type": "int8"})


def test_the_roundings_of_training_become_ranges(original, out):
    def rounded(x, scaling, shape=(1, 4)):
        stored = file.op(OP.QUANTIZE, x, type=TYPE.UINT8, scaling=scaling, shape=shape)
        return file.op(OP.DEQUANTIZE, stored, shape=shape)

    file = File()
    x = rounded(*file.graph({"name": "in"}), (0.05, 128))
    weights = rounded(file.tensor(data=np.eye(4, dtype=np.float32)), (1 / 127, 128), (4, 4))
    y = file.op(OP.FULLY_CONNECTED, x, weights, -1, options=schema.FullyConnectedOptionsT())
    rounded(y, (0.025, 128))
    report = converter.convert(file.write(original), out, quantize="int8")
    assert report.ops == {"QUANTIZE": 1, "FULLY_CONNECTED": 1, "DEQUANTIZE": 1}
    np.testing.assert_allclose(by_position(out, X)[1], by_position(original, X)[1], atol=0.026)


def test_a_convolution_of_a_constant_without_channels_is_refused(tmp_path, out):
    file = File()
    file.graph()
    shapes = (1, 2, 2, 0), (1, 1, 1, 1), (1,)
    operands = [file.tensor(data=np.ones(shape, np.float32)) for shape in shapes]
    options = made(schema.Conv2DOptionsT, strideH=1, strideW=1)
    file.op(OP.CONV_2D, *operands, options=options, shape=(1, 2, 2, 1))
    with pytest.raises(converter.ConverterError, match="constant operands are invalid"):
        converter.convert(file.write(tmp_path / "source.tflite"), out)
