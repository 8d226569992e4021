"""Tensor constants."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from converter.errors import ConverterError
from converter.frontends.tensorflow.format.protos import message_class, parse
from converter.frontends.tensorflow.format.tensors import decode_tensor
from fuzz import tensor_constant


def decode(dtype, shape, **fields):
    dims = {"dim": [{"size": size} for size in shape]}
    return decode_tensor(message_class("TensorProto")(dtype=dtype, tensor_shape=dims, **fields))


def test_a_large_splat_is_not_computed():
    ones, twos = (decode("DT_FLOAT", [2**15, 2**15], float_val=[value]) for value in (1, 2))
    assert ones.nbytes == 2**32
    assert ones.key != twos.key


@pytest.mark.parametrize(
    ("dtype", "shape", "fields", "words"),
    [
        ("DT_FLOAT", [10**12], {}, "too large"),
        ("DT_FLOAT", [0, 2**62, 2**62], {}, "too large"),
        ("DT_FLOAT", [1] * 33, {}, "rank"),
        ("DT_FLOAT", [-1], {}, "not fully known"),
        ("DT_FLOAT", [2], {"tensor_content": bytes(7)}, "7 bytes"),
        ("DT_STRING", [2], {"tensor_content": b"\1\5ab"}, "ends too soon"),
        ("DT_COMPLEX64", [2], {"scomplex_val": [1]}, "imaginary"),
        ("DT_VARIANT", [], {}, "variant is not supported"),
        ("DT_FLOAT8_E5M2", [], {}, "float8_e5m2 is not supported"),
    ],
)
def test_refusals(dtype, shape, fields, words):
    with pytest.raises(ConverterError, match=words):
        decode(dtype, shape, **fields)


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(tensor_constant.seeds()), st.integers(0, 20), st.binary(max_size=3))
def test_a_mutated_constant_is_read_or_refused(seed, at, patch):
    tensor_constant.check(seed[:at] + patch + seed[at + len(patch) :])


NUMBERS = "float16 bfloat16 float32 float64 int8 int16 int32 int64 uint8 uint16 uint32 uint64"


@pytest.mark.tensorflow
@pytest.mark.parametrize("name", [*NUMBERS.split(), "complex64", "complex128", "bool", "string"])
def test_values_are_tensorflows(name):
    import tensorflow as tf

    values = np.array([3, 0, -2]).astype(tf.as_dtype(name).as_numpy_dtype)
    values = np.array([b"a", b"", b"\xff"], object) if name == "string" else values
    short = tf.make_tensor_proto(values, name, [2, 200])
    none = type(short)(dtype=short.dtype, tensor_shape=short.tensor_shape)
    for proto in (tf.make_tensor_proto(values, name), short, none):
        data = proto.SerializeToString()
        array = decode_tensor(parse("TensorProto", data, "")).load()
        assert array.tolist() == tf.io.parse_tensor(data, name).numpy().tolist()
