"""The generated TFLite tables are fresh, and agree with LiteRT's own."""

import inspect
import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as litert

from converter._schema.tflite import ENUMS, OPTIONS, TABLES, UNIONS, option_defaults

STORAGE = {"Bool": "?", "Int8": "b", "Uint8": "B", "Int32": "i", "Uint32": "I", "Float32": "f"}
STORAGE |= {"Uint16": "H", "Int64": "q", "Uint64": "Q"}


def test_the_tables_are_fresh():
    generator = runpy.run_path(Path(__file__).parents[2] / "schema" / "generate_tflite.py")
    for name in generator["MODULES"]:
        assert (generator["TARGETS"] / f"{name}.py").read_text() == generator["render"](name)


def test_enums_and_unions_have_litert_values():
    ours = {name: {member: at for at, member in enumerate(ENUMS[name])} for name in ENUMS} | UNIONS
    for name, members in ours.items():
        assert members == {member: getattr(getattr(litert, name), member) for member in members}


@pytest.mark.parametrize("table", TABLES)
def test_fields_have_litert_slots_types_and_defaults(table):
    for name, (slot, storage, default, _) in TABLES[table].items():
        camel = name.title().replace("_", "")
        adder = inspect.getsource(getattr(litert, f"{table}Add{camel}"))
        kind, number, value = re.search(r"Prepend(\w+)Slot\((\d+), .*, (\S+)\)", adder).groups()
        assert int(number) == slot
        if len(storage) == 1:
            assert (STORAGE[kind], float(value)) == (storage, default)
        else:
            assert kind == "UOffsetTRelative"
        if storage[0] == "[" and len(storage) == 2:
            getter = inspect.getsource(getattr(getattr(litert, table), camel))
            assert STORAGE[re.search(r"\.Get\(\S+\.(\w+)Flags", getter)[1]] == storage[1]


def test_every_table_of_options_belongs_to_an_op():
    assert set(OPTIONS.values()) == {*UNIONS["BuiltinOptions"], *UNIONS["BuiltinOptions2"]}


def test_defaults_have_the_form_that_nodes_hold():
    assert option_defaults("CONV_2D")["padding"] == "SAME"
    assert option_defaults("UNIQUE") == {"idx_out_type": np.dtype("int32")}
    assert option_defaults("SQUEEZE") == {"squeeze_dims": ()}
    assert option_defaults("CALL_ONCE") == {"init_subgraph_index": None}
    assert option_defaults("ABS") == {}
