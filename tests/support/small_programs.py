"""Small programs built by hand, and their files."""

import io

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from converter.ir import Constant, Graph, Node, Port, Program, Quantization, Signature, Type, Value
from converter.ir.types import BOOL, F32, I8, I32, I64, STRING
from converter.rewrite.builder import Builder
from converter.tflite.writer import write

WEIGHTS = np.random.default_rng(0).normal(size=(10, 64)).astype(F32)


def graph_of(program, body, *types, name="graph"):
    """`body(builder, *inputs)` gives a value or a list of them."""
    graph = Graph(name, [Value(type) for type in types])
    results = body(Builder(program, graph, source=name), *graph.inputs)
    graph.outputs = [results] if isinstance(results, Value) else results
    return graph


def program_of(body, *, key="serving_default", into=None, **inputs):
    """Each input is (dtype, sizes). The outputs are y0, y1 and so on."""
    program = into or Program()
    types = [Type.declared(np.dtype(dtype), sizes) for dtype, sizes in inputs.values()]
    graph = graph_of(program, body, *types, name=key)
    ports = [Port(name, f"{key}_{name}:0") for name in inputs]
    outputs = [Port(f"y{at}", f"Call:{at}") for at in range(len(graph.outputs))]
    program.signatures.append(Signature(key, graph, ports, outputs))
    return program


def file_of(program, **options):
    file = io.BytesIO()
    write(program, file, **options)
    return file.getvalue()


def edited(content, **changes):
    """Each change is named by its path, as in subgraphs_0_name."""
    model = schema.ModelT.InitFromPackedBuf(content)
    for path, value in changes.items():
        *steps, field = path.split("_")
        part = model
        for step in steps:
            part = part[int(step)] if step.isdigit() else getattr(part, step)
        setattr(part, field, value)
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def dense(rows=-1):
    def body(b, x):
        return b.FULLY_CONNECTED(x, WEIGHTS, WEIGHTS[:, 0], fused_activation_function="RELU")

    return program_of(body, x=(F32, [rows, 64]))


def doubling():
    """Doubles x while the counter, which starts at 0, is below n."""

    def body(b, x, n):
        types = [Type(I32, ()), n.type, x.type]
        test = graph_of(b.program, lambda b, i, n, x: b.LESS(i, n), *types, name="test")
        step = graph_of(
            b.program, lambda b, i, n, x: [b.ADD(i, 1), n, b.MUL(x, 2)], *types, name="step"
        )
        graphs = {"cond_subgraph_index": test, "body_subgraph_index": step}
        return b.emit_all("WHILE", np.int32(0), n, x, out=types, **graphs)[2]

    return program_of(body, x=(F32, [-1]), n=(I32, []))


def words():
    table = np.array([b"", b"two", b"\xff\x00three"], STRING)

    def body(b, text, ids):
        return [b.GATHER(table, ids), b.EQUAL(text, np.array(b"two", STRING))]

    return program_of(body, text=(STRING, [-1]), ids=(I32, [-1]))


def quantized(stored, quantization):
    """A dense layer whose int8 weights are stored with this quantization."""

    def body(b, x):
        weights = b.program.constant(Constant.of(stored), quantization)
        return b.FULLY_CONNECTED(x, weights, None)

    return program_of(body, x=(F32, [1, stored.shape[1]]))


def sparse_file():
    """Adds weights of which three 2x2 blocks are stored. Our writer has no such form."""

    def body(b, x):
        weights = Value(x.type)
        b.graph.insert(Node("DENSIFY", [b.const(np.arange(1, 13, dtype=F32))], [weights], {}))
        return b.ADD(x, weights)

    rows, block = schema.DimensionMetadataT(denseSize=2), schema.DimensionMetadataT(denseSize=2)
    columns = schema.DimensionMetadataT(
        format=schema.DimensionType.SPARSE_CSR,
        arraySegmentsType=schema.SparseIndexVector.Uint8Vector,
        arraySegments=schema.Uint8VectorT([0, 2, 3]),
        arrayIndicesType=schema.SparseIndexVector.Uint16Vector,
        arrayIndices=schema.Uint16VectorT([0, 2, 1]),
    )
    sparsity = schema.SparsityParametersT([0, 1, 2, 3], [0, 1], [rows, columns, block, block])
    content = file_of(program_of(body, x=(F32, [4, 6])))
    changes = {"subgraphs_0_tensors_1_shape": [4, 6], "subgraphs_0_tensors_1_sparsity": sparsity}
    return edited(content, **changes)


def assorted():
    ones = np.ones((2, 32), I8)
    return [
        dense(),
        doubling(),
        words(),
        quantized(ones, Quantization((0.5, 2.0), (0, 0))),
        quantized(ones, Quantization((0.5, 2.0), (0, 0), bits=4, block_size=32)),
        program_of(lambda b, x: b.cast(b.SQUEEZE(x, squeeze_dims=(0,)), I64), x=(BOOL, [1, 2])),
    ]
