"""Lowering a StableHLO module to TFLite's builtins."""

from __future__ import annotations

from collections.abc import Sequence

from converter.errors import ConverterError
from converter.frontends.stablehlo.format.elements import TOKEN, TensorType
from converter.frontends.stablehlo.format.module import Module

# Importing a family of lowerings registers it.
from converter.frontends.stablehlo.lowering import (  # noqa: F401
    bits,
    custom_calls,
    elementwise,
    flow,
    indexing,
    layout,
    linalg,
    loops,
    normalization,
    products,
    reductions,
    slicing,
    sorting,
)
from converter.frontends.stablehlo.lowering.edges import Bundle, Edge, whole
from converter.frontends.stablehlo.lowering.registry import LOWERINGS
from converter.frontends.stablehlo.lowering.scope import Host, Scope
from converter.ir import Sym, Value
from converter.options import Options
from converter.rewrite.builder import Builder


def lower_main(
    outer: Builder,
    module: Module,
    inputs: Sequence[Value],
    platforms: Sequence[str],
    options: Options,
    host: Host | None = None,
) -> list[Value]:
    """Inline the module's main function, as it runs on the CPU if it has a choice."""
    b, main = Scope(outer, module, options, host), module.function("main")
    slots, given = [slot for slot in main.arguments if slot.type != TOKEN], list(inputs)
    if len(platforms) > 1 and slots:
        names = [name.lower() for name in platforms]
        given.insert(0, b.const(names.index("cpu") if "cpu" in names else 0, slots[0].tensor.dtype))
    if len(given) != len(slots):
        raise ConverterError(
            f"the module takes {len(slots)} tensors, but gets {len(given)}",
            "Export the model again.",
        )
    values = {slot: _argument(b, x, slot.tensor) for slot, x in zip(slots, given, strict=True)}
    arguments: list[Edge] = [values.get(slot) or Bundle() for slot in main.arguments]
    results = zip(main.results, b.evaluate(main, arguments), strict=True)
    return [whole(b, edge) for slot, edge in results if slot.type != TOKEN]


def foreign_calls(module: Module) -> list[str]:
    """The targets of its unknown custom calls. XLA would run any handler that is named there."""
    calls = (op.kind for op in module.walk() if op.name == "custom_call")
    return [kind[1:] for kind in calls if kind not in LOWERINGS]


def _argument(b: Builder, x: Value, stated: TensorType) -> Value:
    """The input, with the rank and the sizes that the module counts on."""
    declared = stated.declared
    if not declared.admits(x.type):
        raise ConverterError(
            f"the module was exported for {declared}, but gets {x.type}",
            "Only a size that was symbolic in the export can be changed. Export the model again.",
        )
    if declared.dims is None or x.type.sizes == declared.sizes:
        return x
    if x.type.dims is None:
        return b.RESHAPE(x, b.shape(x), out=declared)
    pairs = zip(b.dims(x), declared.dims, strict=True)
    return b.reshape(x, [now if isinstance(size, Sym) else size for now, size in pairs])
