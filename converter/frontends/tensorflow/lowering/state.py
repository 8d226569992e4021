"""The variables and tables of a model, and the graph that gives them their first contents."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from converter import limits
from converter.errors import ConverterError
from converter.frontends.tensorflow.lowering.edges import Failure, Refused, Table, Variable
from converter.ir import Array, Constant, Program, Type, Value
from converter.ir.types import I64, RESOURCE, STRING
from converter.rewrite import variables
from converter.rewrite.builder import Builder
from converter.rewrite.control import initializer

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
        self._live: dict[Variable, None] = {}
        self._vocabularies: dict[Table, Array] = {}

    def start_over(self) -> None:
        self.is_stale = False
        self._live.clear()
        self._vocabularies.clear()

    def read(self, b: Builder, variable: Variable) -> Value:
        if isinstance(variable.initial, Refused):
            raise variable.initial
        if variable.is_written:
            return self._held(variable).read(b)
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
            self._held(variable).write(b, value)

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
        if not (self._live or self._vocabularies):
            return
        b = initializer(program)
        for variable in list(self._live):
            if variable.initial and not isinstance(variable.initial, Refused):
                b.source = variable.name
                self._held(variable).write(b, b.const(variable.initial))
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

    def _held(self, variable: Variable) -> variables.Variable:
        self._live[variable] = None
        return variables.Variable(variable.name, variable.declared)

    def _open_table(self, b: Builder, table: Table) -> Value:
        number = _FIRST_TABLE_ID + list(self._vocabularies).index(table)
        return b.HASHTABLE(
            table_id=number, key_dtype=STRING, value_dtype=I64, out=Type(RESOURCE, (1,))
        )
