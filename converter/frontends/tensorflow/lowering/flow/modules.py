"""XlaCallModule, the node in which JAX and others store a StableHLO module."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from converter.errors import ConverterError
from converter.frontends.tensorflow.format import TfNode
from converter.frontends.tensorflow.lowering.edges import Refused
from converter.frontends.tensorflow.lowering.registry import lowers
from converter.frontends.tensorflow.lowering.scope import Scope
from converter.frontends.tensorflow.lowering.structure.steps import Body, Step
from converter.ir import Value
from converter.rewrite.builder import Builder

if TYPE_CHECKING:
    from converter.frontends.stablehlo.format.module import Module

_VERSIONS = range(4, 11)


@lowers(
    "XlaCallModule",
    limits="See [JAX](jax.md).",
    ignores="module Sout has_token_input_output disabled_checks use_shardy_partitioner "
    "function_list",
)
def call_module(
    b: Scope, *inputs: Value, version: int, platforms: list[str], node: TfNode, bodies: list[Body]
) -> list[Value]:
    from converter.frontends.stablehlo.lowering import lower_main

    if version not in _VERSIONS:
        raise ConverterError(
            f"its version is {version}, and only {_VERSIONS[0]} to {_VERSIONS[-1]} are known",
            "Upgrade liteconvert, or export the model with another release of JAX.",
        )

    def call_function(inner: Builder, number: int, arguments: list[Value]) -> Sequence[Value]:
        results = b.inside(inner.graph).evaluate(bodies[number], arguments)
        if refused := Refused.among(results):
            raise next(iter(refused.failures)).error
        return [result for result in results if isinstance(result, Value)]

    results = lower_main(b, _module_of(node), inputs, platforms, b.options, call_function)
    if len(results) != len(node.output_dtypes):
        raise ValueError(f"its module has {len(results)} results")
    return results


def modules_in(steps: Iterable[Step]) -> list[Module]:
    return [_module_of(step.node) for step in steps if step.op == "XlaCallModule"]


def _module_of(node: TfNode) -> Module:
    from converter.frontends.stablehlo.format.bytecode import read

    return read(node.attrs.encoded("module").s)
