"""Samples in every form that users store them in, and the mistakes that they make."""

import pickle
import tracemalloc

import numpy as np
import pytest

from converter.errors import ConverterError
from converter.ir import Quantization, Type
from converter.ir.types import F32, I8, I32, STRING
from converter.samples import read_samples

ROWS = np.arange(24, dtype=F32).reshape(6, 4)


def inputs(dtype=F32, **sizes):
    return {key: Type.declared(dtype, each) for key, each in sizes.items()}


def shapes(source, types, **options):
    return [[x.shape for x in call.values()] for call in read_samples(source, types, **options)]


@pytest.mark.parametrize(
    ("sizes", "stored", "expected"),
    [
        ([6, 4], (6, 4), [(6, 4)]),
        ([1, 4], (6, 4), [(1, 4)] * 6),
        ([2, 4], (6, 4), [(2, 4)] * 3),
        ([4], (6, 4), [(4,)] * 6),
        ([-1, 4], (6, 4), [(6, 4)]),
        ([-1, 4], (2, 3, 4), [(3, 4)] * 2),
        ([], (24,), [()] * 24),
        (None, (6, 4), [(6, 4)]),
    ],
)
def test_an_array_holds_one_call_or_many(tmp_path, sizes, stored, expected):
    np.save(tmp_path / "x.npy", ROWS.reshape(stored))
    calls = [call["x"] for call in read_samples(tmp_path / "x.npy", inputs(x=sizes))]
    assert [x.shape for x in calls] == expected
    np.testing.assert_array_equal(np.ravel(calls), ROWS.ravel())


def test_inputs_are_cut_together_and_scalars_repeat(tmp_path):
    np.savez(tmp_path / "all.npz", a=ROWS, b=ROWS, t=0.5, labels=np.arange(6))
    types = inputs(a=[1, 4], b=[-1, 4], t=[])
    assert shapes(tmp_path / "all.npz", types) == [[(1, 4), (1, 4), ()]] * 6


def test_a_large_batch_is_cut_unless_it_is_wanted_whole(tmp_path):
    np.save(tmp_path / "x.npy", np.zeros((3, 2**19), F32))
    types = inputs(x=[-1, 2**19])
    assert shapes(tmp_path / "x.npy", types) == [[(1, 2**19)]] * 3
    assert shapes(tmp_path / "x.npy", types, as_given=True) == [[(3, 2**19)]]


def test_a_folder_is_read_in_natural_order(tmp_path):
    for count in (10, 2, 1):
        np.savez(tmp_path / f"call{count}.npz", x=np.zeros(count))
    (tmp_path / "._call1.npz").write_text("left by macOS")
    (tmp_path / "README").touch()
    assert shapes(tmp_path, inputs(x=[-1])) == [[(1,)], [(2,)], [(10,)]]


def test_a_function_yields_dictionaries_or_lists_lazily():
    def dataset():
        yield {"b": ROWS[1], "a": ROWS[0]}
        yield [ROWS[0], ROWS[1]]
        raise AssertionError("read too far")

    calls = read_samples(dataset, inputs(a=[4], b=[4]))
    for _ in range(2):
        np.testing.assert_equal(next(calls), {"a": ROWS[0], "b": ROWS[1]})


@pytest.mark.parametrize(
    ("stored", "dtype"),
    [
        (ROWS.astype("f8"), F32),
        (ROWS.astype(">f4"), F32),
        (ROWS.copy("F"), F32),
        (ROWS.astype("i8"), I32),
    ],
)
def test_other_layouts_and_types_become_plain(tmp_path, stored, dtype):
    np.save(tmp_path / "x.npy", stored)
    (call,) = read_samples(tmp_path / "x.npy", inputs(dtype, x=[6, 4]))
    assert (type(call["x"]), call["x"].dtype) == (np.ndarray, dtype)
    assert call["x"].data.tobytes("A") == ROWS.astype(dtype).tobytes()


def test_text_becomes_bytes_and_reals_are_quantized():
    types = {"s": Type(STRING, (1,)), "q": Type(I8, (2,), Quantization((0.5,), (3,)))}
    (call,) = read_samples(lambda: [{"s": ["é"], "q": [1.0, 99.0]}], types)
    assert (call["s"].tolist(), call["q"].tolist()) == (["é".encode()], [5, 127])


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"z": ROWS, "ids": ROWS}, "lacks the input x, and holds z, ids"),
        ({"x": ROWS[:, :3], "ids": ROWS}, r"x has the shape \[6, 3\], but must be float32\[1,4\]"),
        ({"x": ROWS[:5], "ids": ROWS}, "x has 5, ids has 6"),
        ({"x": ROWS.astype("U"), "ids": ROWS}, "x is str.*must be float32"),
        ({"x": ROWS + np.nan, "ids": ROWS}, "x holds NaN"),
        ({"x": ROWS + np.float64(1e300), "ids": ROWS}, "cannot hold its value 1e"),
        ({"x": ROWS, "ids": ROWS + 0.5}, "must be int32, which cannot hold its value 0.5"),
        ({"x": ROWS, "ids": ROWS.astype("i8") + 2**40}, "cannot hold its value 1099511627776"),
        ({"x": ROWS[:0], "ids": ROWS[:0]}, "holds no samples"),
        ({"x": ROWS.astype(object), "ids": ROWS}, "pickled objects"),
    ],
)
def test_wrong_samples_say_what_is_wrong(tmp_path, arrays, cause):
    np.savez(tmp_path / "bad.npz", **arrays)
    with pytest.raises(ConverterError, match=f"bad.npz.*{cause}"):
        list(read_samples(tmp_path / "bad.npz", inputs(x=[1, 4]) | inputs(I32, ids=[1, 4])))


def test_unreadable_sources(tmp_path):
    np.savez(tmp_path / "whole.npz", x=ROWS)
    np.save(tmp_path / "objects.npy", ROWS.astype(object))
    (tmp_path / "cut.npz").write_bytes((tmp_path / "whole.npz").read_bytes()[:-40])
    (tmp_path / "pickle.npy").write_bytes(pickle.dumps(ROWS))
    (tmp_path / "folder").mkdir()
    causes = {"cut.npz": "damaged", "pickle.npy": "pickled", "objects.npy": "pickled objects"}
    for name, cause in (causes | {"folder": "no samples", "gone": "do not exist"}).items():
        with pytest.raises(ConverterError, match=cause):
            list(read_samples(tmp_path / name, inputs(x=[1, 4])))


@pytest.mark.parametrize(
    ("sizes", "stored", "expected"),
    [
        ([-1, 24], (24,), [(1, 24)]),
        ([1, 6, 4], (6, 4), [(1, 6, 4)]),
        ([-1, -1], (24,), [(1, 24)]),
        ([-1, 1], (24,), [(24, 1)]),
        ([1, 3, 4, 1], (2, 3, 4), [(1, 3, 4, 1)] * 2),
        ([-1, 6, 4, 1], (6, 4), [(1, 6, 4, 1)]),
    ],
)
def test_axes_of_size_one_may_be_left_out(tmp_path, sizes, stored, expected):
    np.save(tmp_path / "x.npy", ROWS.reshape(stored))
    for source in (tmp_path / "x.npy", lambda: [[ROWS.reshape(stored)]]):
        calls = [call["x"] for call in read_samples(source, inputs(x=sizes))]
        assert [x.shape for x in calls] == expected
        np.testing.assert_array_equal(np.ravel(calls), ROWS.ravel())


def test_unnamed_arrays_are_taken_and_pickled_labels_left_alone(tmp_path):
    np.savez(tmp_path / "a.npz", ROWS, np.arange(6))
    np.savez(tmp_path / "b.npz", x=ROWS, labels=np.array(["cat"] * 6, object))
    np.testing.assert_equal(list(read_samples(tmp_path, inputs(x=[6, 4]))), [{"x": ROWS}] * 2)


@pytest.mark.parametrize("save", [np.save, np.savez, np.savez_compressed])
@pytest.mark.parametrize("batch", [-1, 256])
def test_memory_does_not_follow_the_size_of_a_file(tmp_path, save, batch):
    rows = np.arange(2**16, dtype=F32)[:, None].repeat(64, axis=1)
    save(tmp_path / "x", rows)
    tracemalloc.start()
    calls = read_samples(next(tmp_path.iterdir()), inputs(x=[batch, 64]))
    firsts = np.concatenate([call["x"][:, 0].copy() for call in calls])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_array_equal(firsts, rows[:, 0])
    assert peak < rows.nbytes / 4


def test_a_shape_that_the_file_cannot_hold_is_damage(tmp_path):
    np.save(tmp_path / "x.npy", ROWS)
    content = (tmp_path / "x.npy").read_bytes()
    (tmp_path / "x.npy").write_bytes(
        content.replace(b"(6, 4), }" + b" " * 9, b"(6000000000, 4), }")
    )
    with pytest.raises(ConverterError, match="too short for the shape"):
        list(read_samples(tmp_path / "x.npy", inputs(x=[-1, 4])))


@pytest.mark.parametrize("code", [0xD800, 0x110000])
def test_characters_beyond_unicode_are_refused(code, tmp_path):
    np.save(tmp_path / "words.npy", np.uint32([code]).view("U1"))
    with pytest.raises(ConverterError, match="not valid Unicode"):
        shapes(tmp_path / "words.npy", inputs(STRING, words=[1]))
