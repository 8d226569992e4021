"""Variables whose size changes, in the one form in which LiteRT keeps them whole."""

from __future__ import annotations

from converter.ir import Node, Program, Type
from converter.ir.types import F32, I32
from converter.rewrite.builder import Builder
from converter.rewrite.variables import accesses


def free_resized_variables(program: Program) -> None:
    """XNNPACK takes over variables of floats, and corrupts memory if their size changes.

    So they are held as the integers of the same bits.
    """
    for reads, writes in accesses(program).values():
        values = [*(read.out for read in reads), *(write.operands[1] for write in writes)]
        if all(x.type.is_static and x.shape == values[0].shape for x in values):
            continue
        is_float = values[0].dtype == F32
        for read in (read for read in reads if is_float or read.out.type.dims):
            _read_at_present_size(Builder.at(program, read), read, is_float)
        for write in writes if is_float else ():
            b = Builder.at(program, write)
            b.graph.set_input(write, 1, b.bitcast(write.operands[1], I32))


def _read_at_present_size(b: Builder, read: Node, is_float: bool) -> None:
    """LiteRT resizes the result only if the file states no rank for it."""
    type = read.out.type
    held = b.READ_VARIABLE(*read.inputs, out=Type(I32 if is_float else type.dtype, None))
    ranked = b.BITCAST(held, out=type) if is_float else b.RESHAPE(held, b.shape(held), out=type)
    b.graph.replace_uses(read.out, ranked)
    b.graph.remove(read)
