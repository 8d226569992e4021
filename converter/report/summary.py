"""What a program looks like from outside: its signatures and its ops."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from converter.ir import Node, Port, Program, Value
from converter.ir.graph import CUSTOM
from converter.ir.types import dtype_name


@dataclass(frozen=True)
class TensorSummary:
    name: str
    tensor_name: str
    dtype: str
    # -1 is a dynamic dimension, and None an unknown rank.
    shape: list[int] | None
    scale: float | None = None
    zero_point: int | None = None

    @classmethod
    def of(cls, port: Port, value: Value) -> TensorSummary:
        sizes, quantization = value.type.sizes, value.type.quantization
        return cls(
            port.key,
            port.tensor_name,
            dtype_name(value.dtype),
            None if sizes is None else list(sizes),
            quantization.scales[0] if quantization else None,
            quantization.zero_points[0] if quantization else None,
        )

    def __str__(self) -> str:
        sizes = (
            "*" if self.shape is None else ",".join("?" if n < 0 else str(n) for n in self.shape)
        )
        scaling = f"  scale {self.scale:.6g}, zero point {self.zero_point}" if self.scale else ""
        return f"{self.dtype}[{sizes}]{scaling}"


@dataclass(frozen=True)
class SignatureSummary:
    """Inputs and outputs are listed by their position in the file."""

    key: str
    inputs: list[TensorSummary]
    outputs: list[TensorSummary]

    def ports(self) -> Iterator[tuple[str, int, TensorSummary]]:
        """Each with its side and position."""
        for side, tensors in (("input", self.inputs), ("output", self.outputs)):
            yield from ((side, *each) for each in enumerate(tensors))

    def lines(self) -> Iterator[str]:
        yield f"signature {self.key}"
        width = max((len(tensor.name) for tensor in (*self.inputs, *self.outputs)), default=0)
        for side, position, tensor in self.ports():
            yield f"  {side:6} {position}  {tensor.name:{width}}  {tensor}"


def signatures_of(program: Program) -> list[SignatureSummary]:
    return [
        SignatureSummary(key, _tensors(inputs, graph.inputs), _tensors(outputs, graph.outputs))
        for key, graph, inputs, outputs in program.keyed_signatures
    ]


def _tensors(ports: Sequence[Port], values: Sequence[Value]) -> list[TensorSummary]:
    return [TensorSummary.of(port, value) for port, value in zip(ports, values, strict=True)]


def op_counts(program: Program) -> dict[str, int]:
    """Custom and Flex ops count under their own names."""
    names = Counter(node.options.get("custom_code", node.op) for node in program.nodes)
    return dict(sorted(names.items()))


def custom_ops(nodes: Iterable[Node]) -> list[str]:
    return sorted({node.options["custom_code"] for node in nodes if node.op == CUSTOM})
