"""Tables that are filled from a file among the assets."""

import numpy as np
import pytest

import converter
from tests.differential.draw import tf
from tests.differential.runtimes import on_xnnpack

pytestmark = pytest.mark.tensorflow


@pytest.mark.parametrize(("dtype", "field"), [("int64", 1), ("int32", 1), ("int64", -1)])
def test_an_offset_is_added_where_tensorflow_adds_it(dtype, field, tmp_path, out):
    (tmp_path / "words.txt").write_bytes(b"a\t10\nb\t20\n")
    columns = tf.string, 0, tf.as_dtype(dtype), field
    filler = tf.lookup.TextFileInitializer(f"{tmp_path}/words.txt", *columns, value_index_offset=5)
    module, words = tf.Module(), np.array([b"b", b"c", b"a"], object)
    module.table = tf.lookup.StaticHashTable(filler, -1)
    find = tf.function(lambda x: {"y": module.table.lookup(x)}, [tf.TensorSpec([3], tf.string)])
    tf.saved_model.save(module, str(tmp_path / "model"), find)
    converter.convert(tmp_path / "model", out)
    np.testing.assert_array_equal(on_xnnpack(out, [{"x": words}])[0]["y"], find(words)["y"])
