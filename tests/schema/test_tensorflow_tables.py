"""The TensorFlow tables are fresh, and agree with TensorFlow's own."""

import subprocess
import sys

import pytest

from converter._schema import tensorflow_ops
from converter._schema.tensorflow import DESCRIPTOR
from converter.frontends.tensorflow.format.protos import message_class
from schema import generate_tensorflow
from tests.support.models import ROOT


def test_descriptors_are_fresh():
    pytest.importorskip("grpc_tools")
    committed = (generate_tensorflow.TABLES / "tensorflow.py").read_text()
    assert committed == generate_tensorflow.descriptor_table()


@pytest.mark.tensorflow
def test_op_table_is_fresh():
    import tensorflow as tf

    if tf.__version__ != tensorflow_ops.TENSORFLOW_VERSION:
        pytest.skip("the table was made from another release of TensorFlow")
    committed = (generate_tensorflow.TABLES / "tensorflow_ops.py").read_text()
    # In a new process, since TensorFlow's converter adds ops to the registry of this one.
    script = "from schema.generate_tensorflow import op_table; print(op_table(), end='')"
    assert committed == subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True)
    committed = (generate_tensorflow.TABLES / "tensorflow_unicode.py").read_text()
    assert committed == generate_tensorflow.unicode_table()


def layout(field):
    kind = field.message_type or field.enum_type
    oneof = field.containing_oneof
    return field.number, field.type, field.is_repeated, kind and kind.name, oneof and oneof.name


@pytest.mark.tensorflow
def test_fields_and_enums_are_tensorflows():
    from google.protobuf import descriptor_pool
    from tensorflow.core.protobuf import saved_model_pb2, tensor_bundle_pb2  # noqa: F401

    pending = list(
        message_class("SavedModel", DESCRIPTOR).DESCRIPTOR.file.message_types_by_name.values()
    )
    assert len(pending) > 30
    while pending:
        ours = pending.pop()
        pending += ours.nested_types
        theirs = descriptor_pool.Default().FindMessageTypeByName(ours.full_name).fields_by_name
        for field in ours.fields:
            assert layout(field) == layout(theirs[field.name]), field.full_name
            for value in field.enum_type.values if field.enum_type else ():
                assert (
                    value.number == theirs[field.name].enum_type.values_by_name[value.name].number
                )


def test_the_ops_of_tensorflows_own_tests_leave_their_names_to_custom_ops():
    assert not {"A", "Binary", "Simple", "Unary"} & tensorflow_ops.OP_DEFS.keys()
    assert "Any" in tensorflow_ops.OP_DEFS
