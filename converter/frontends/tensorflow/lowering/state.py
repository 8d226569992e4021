"""The variables and tables of a model, and the graph that gives them their first contents."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from converter import limits
from converter.errors import ConverterError
from converter.frontends.tensorflow.lowering.edges import Failure, Refused, Table, Variable
from converter.ir import Array, Constant, Graph, Program, Type, Value
from converter.ir.types import F32, I32, I64, RESOURCE, STRING
from converter.rewrite.builder import Builder
from converter.rewrite.control import initializer

_HANDLE = Type(RESOURCE, ())
# Tables and variables share one range of ids in LiteRT, which numbers the variables from zero.
_FIRST_TABLE_ID = 2**24


class State:
    """A variable is taken to be frozen until a write to it is lowered, and all is then redone."""

    def __init__(self) -> None:
        self.variables: dict[str, Variable] = {}
        self.tables: dict[str, Table] = {}
        # While the model's init op is lowered, writes give first contents and emit nothing.
        self.is_initializing = False
        # Whether a variable that had been taken to be frozen was written, or `string_steps` grew.
        self.is_stale = False
        self.steps_left = limits.MAX_INLINED_NODES
        # Whether any step went between strings and their bytes.
        self.has_text = False
        # The sources of the steps that must not, since their strings are needed as such.
        self.string_steps: set[str] = set()
        self._handles: dict[Variable, dict[Graph, Value]] = {}
        self._vocabularies: dict[Table, Array] = {}

    def start_over(self) -> None:
        self.is_stale = False
        self._handles.clear()
        self._vocabularies.clear()

    def read(self, b: Builder, variable: Variable) -> Value:
        if isinstance(variable.initial, Refused):
            raise variable.initial
        if variable.is_written:
            return self._load(b, variable)
        if variable.initial is None:
            error = ConverterError(
                "neither the checkpoint nor the init op gives this variable a value",
                "Export the model again, with the variable initialized and tracked.",
                node=variable.name,
            )
            raise Refused([Failure(variable.name, error)])
        return b.const(variable.initial)

    def write(self, b: Builder, variable: Variable, value: Value) -> None:
        if self.is_initializing:
            value.array("a variable's first value")
            variable.initial = value.constant
        elif not variable.is_written:
            # Keras on JAX writes its statistics and seeds back as they are.
            is_unchanged = isinstance(variable.initial, Constant) and value is b.const(
                variable.initial
            )
            if not is_unchanged:
                variable.is_written = self.is_stale = True
        else:
            self._store(b, variable, value)

    def spoil(self, resources: Iterable[Variable | Table], refusal: Refused) -> None:
        """An initializer that cannot be lowered matters only to those who use its resource."""
        for resource in resources if self.is_initializing else ():
            if isinstance(resource, Variable):
                resource.initial = refusal
            else:
                resource.contents = refusal

    def position_of(self, b: Builder, table: Table, keys: Array, queries: Value) -> Value:
        """Where each string is among the keys, or their count where it is not."""
        self._vocabularies[table] = keys
        handle = self._open_table(b, table)
        return b.HASHTABLE_FIND(
            handle, queries, np.array(len(keys), I64), out=queries.type.with_dtype(I64)
        )

    def initialize(self, program: Program) -> None:
        """Give first contents to the variables and tables that the program uses."""
        if not (self._handles or self._vocabularies):
            return
        b = initializer(program)
        for variable in list(self._handles):
            if variable.initial and not isinstance(variable.initial, Refused):
                b.source = variable.name
                self._store(b, variable, b.const(variable.initial))
        for table, keys in self._vocabularies.items():
            b.source = table.name
            positions = np.arange(len(keys), dtype=I64)
            b.emit_all(
                "HASHTABLE_IMPORT",
                self._open_table(b, table),
                b.const(keys),
                b.const(positions),
                out=[],
            )

    def _load(self, b: Builder, variable: Variable) -> Value:
        declared, handle = variable.declared, self._open(b, variable)
        if declared.is_static:
            return b.READ_VARIABLE(handle, out=declared)
        # LiteRT gives the result the variable's present size only if the file states no rank.
        is_bits = _is_held_as_bits(declared)
        value = b.READ_VARIABLE(handle, out=Type(I32 if is_bits else declared.dtype, None))
        value = b.RESHAPE(value, b.shape(value), out=Type.declared(value.dtype, declared.sizes))
        return b.cast(b.bitcast(value, F32), declared.dtype) if is_bits else value

    def _store(self, b: Builder, variable: Variable, value: Value) -> None:
        declared = variable.declared
        if not declared.admits(value.type):
            raise ConverterError(f"it assigns {value.type} to a {declared} variable")
        if declared.is_static:
            # Reads count on this shape, so a value of another size must fail here.
            value = b.reshape(value, declared.sizes or ())
        elif _is_held_as_bits(declared):
            value = b.bitcast(b.cast(value, F32), I32)
        b.emit_all("ASSIGN_VARIABLE", self._open(b, variable), value, out=[])

    def _open(self, b: Builder, variable: Variable) -> Value:
        """Once in a graph: XNNPACK reorders the reads and writes of two handles to one variable."""
        handles = self._handles.setdefault(variable, {})
        if b.graph not in handles:
            handles[b.graph] = b.VAR_HANDLE(container="", shared_name=variable.name, out=_HANDLE)
        return handles[b.graph]

    def _open_table(self, b: Builder, table: Table) -> Value:
        number = _FIRST_TABLE_ID + list(self._vocabularies).index(table)
        return b.HASHTABLE(
            table_id=number, key_dtype=STRING, value_dtype=I64, out=Type(RESOURCE, (1,))
        )


def _is_held_as_bits(declared: Type) -> bool:
    """XNNPACK takes over variables of floats, and corrupts memory if their size changes."""
    return declared.dtype.kind == "f" and not declared.is_static
