"""The changes that TFLite Micro asks of a program as a whole."""

from __future__ import annotations

from converter.errors import ConverterError, listing
from converter.ir import Program, Signature
from converter.ir.program import DEFAULT_KEY, RESET_KEY
from converter.ir.types import I64, STRING
from converter.options import Options
from converter.targets.extremes import snap_whole_roots
from converter.targets.micro.kernels import NAME
from converter.targets.narrowing import narrow_integers, refuse_wide_constants
from converter.targets.real_parts import avoid_complex_numbers


def prepare(program: Program, options: Options) -> None:
    """The runtime has no int64, and crashes on a file with a graph that it would never run."""
    # The interpreter's own Reset() does what that signature would.
    keys = [x.key for x in program.signatures if not (options.state and x.key == RESET_KEY)]
    if len(keys) > 1:
        if options.signature or options.exported_name or DEFAULT_KEY not in keys:
            raise ConverterError(
                f"{NAME} runs one signature, but there are {listing(keys)}",
                "Pick one with --signature.",
            )
        held = f"of {listing(keys)} the file has {DEFAULT_KEY}"
        program.warn(f"{NAME} runs one signature, so {held}.")
    _keep_only(program, program.signatures[keys.index(DEFAULT_KEY) if len(keys) > 1 else 0])
    _refuse_strings(program)
    avoid_complex_numbers(program)
    snap_whole_roots(program)
    _narrow_to_int32(program, options)


def _narrow_to_int32(program: Program, options: Options) -> None:
    refuse_wide_constants(program)
    inputs = [x for x in program.signatures[0].graph.inputs if x.dtype == I64]
    if wide := inputs + [x for node in program.nodes for x in node.outputs if x.dtype == I64]:
        from converter.targets.trials import require_int32

        require_int32(program, wide, options.calibration, f"{NAME} has no int64")
    if narrow_integers(program):
        advice = (
            " Pass --calibration to check that real values fit."
            if inputs and not options.calibration
            else ""
        )
        program.warn(f"{NAME} has no int64, so it is int32, in inputs and outputs too.{advice}")


def _keep_only(program: Program, signature: Signature) -> None:
    """Empties the other graphs, but not the initializer that they share with this one."""
    before, program.signatures = program.graphs, [signature]
    for graph in set(before) - set(program.graphs):
        graph.outputs = []
        for node in graph.nodes:
            graph.remove(node)


def _refuse_strings(program: Program) -> None:
    for node in program.nodes:
        if any(x.dtype == STRING for x in (*node.operands, *node.outputs)):
            remedy = "Pass ids or bytes, and cut the graph there with --input-tensor."
            raise ConverterError(f"{NAME} has no strings", remedy, node=node.source, op=node.op)
