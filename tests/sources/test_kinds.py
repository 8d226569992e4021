"""A file is told by its content, and one that is no model is named as what it is."""

import gzip
import io
import pickle
import struct
import zipfile

import numpy as np
import pytest

import converter
from tests.support.models import assert_answers, calls, saved_model


def zipped(*names):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name in names:
            archive.writestr(name, "")
    return file.getvalue()


def arrays():
    file = io.BytesIO()
    np.savez(file, kernel=np.zeros(3))
    return file.getvalue()


HEADER = b'{"kernel":{"dtype":"F32","shape":[0],"data_offsets":[0,0]}}'
FOREIGN = {
    "ONNX.*\n.*onnx2tf": b"\x08\x08\x12\x07pytorch\x1a\x032.1:\x00",
    "PyTorch checkpoint\n.*litert-torch": zipped("net/data.pkl", "net/data/0"),
    "pickle, such as a PyTorch": pickle.dumps(0x1950A86A20F9469CFC6C, 2),
    r"weights alone \(safetensors": struct.pack("<Q", len(HEADER)) + HEADER,
    r"weights alone \(HDF5": b"\x89HDF\r\n\x1a\n" + bytes(100) + b"layer_names",
    r"weights alone \(NumPy": arrays(),
    "Git LFS pointer.*\n.*git lfs pull": b"version https://git-lfs.github.com/spec/v1\n",
    "web page": b"\n<!DOCTYPE html>\n<title>Sign in</title>",
    "archive\nUnpack": gzip.compress(b"saved_model.pb"),
    "zip archive that is truncated": zipped("config.json")[:40],
}


@pytest.mark.parametrize(("words", "content"), FOREIGN.items(), ids=lambda x: str(x)[:12])
def test_a_file_of_the_wrong_kind_is_named(words, content, tmp_path, out):
    (file := tmp_path / "net.tflite").write_bytes(content)
    for attempt in (
        lambda: converter.convert(file, out),
        lambda: converter.convert(tmp_path, out),
        lambda: converter.inspect(file),
    ):
        with pytest.raises(converter.ConverterError, match=words):
            attempt()
    assert not out.exists()


def test_a_file_of_no_known_kind(tmp_path, out):
    (tmp_path / "notes.txt").write_text("node count: 3")
    with pytest.raises(converter.ConverterError, match="not a model of any known kind"):
        converter.convert(tmp_path / "notes.txt", out)


def test_the_name_of_a_file_does_not_matter(tmp_path, out):
    converter.convert(saved_model("mlp"), tmp_path / "net.keras")
    converter.convert(model=tmp_path / "net.keras", out=out)
    assert_answers(out, calls("mlp"))
    with pytest.raises(converter.ConverterError, match=r"Give the file itself: .*model\.tflite"):
        converter.convert(tmp_path, tmp_path / "other.tflite")


def test_a_batch_takes_files_but_not_its_own_outputs(tmp_path):
    from converter.cli.main import execute

    models, made = tmp_path / "models", tmp_path / "models" / "made"
    converter.convert(saved_model("mlp"), models / "net.tflite")
    (models / "m.toml").write_text('[[model]]\nmodel = "net.tflite"')
    for source in (models, models, models / "m.toml"):
        assert execute(["batch", str(source), "--out-dir", str(made), "--jobs", "1"]) == 0
        assert [file.name for file in made.rglob("*.tflite")] == ["net.tflite"]
    assert_answers(made / "net.tflite", calls("mlp"))
