"""Task metadata on flatbuffers: labels, refusals, and what `inspect`, `run` and `convert` show."""

import json
import os
import zipfile

import numpy as np
import pytest
from PIL import Image

import converter
from converter.artifacts.tasks.labels import read_labels
from converter.cli.main import execute
from converter.errors import ConverterError, UsageError
from converter.ir.types import F32
from tests.support.small_programs import dense, file_of, program_of

COLOURS = {"red": (220, 40, 30), "green": (20, 200, 60), "blue": (50, 30, 240)}
CLASSIFIER = {"task": "image-classifier", "mean": 127.5, "std": 127.5}


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """plain.tflite picks the brightest channel. One of the ten photos is in the wrong folder."""

    def body(b, x):
        logits = b.FULLY_CONNECTED(b.MEAN(x, [1, 2]), np.eye(3, dtype=F32), np.zeros(3, F32))
        return b.SOFTMAX(logits, beta=1.0)

    monkeypatch.chdir(tmp_path)
    (tmp_path / "plain.tflite").write_bytes(file_of(program_of(body, x=(F32, [-1, 8, 8, 3]))))
    (tmp_path / "labels.txt").write_text("\n".join(COLOURS))
    for number, (name, colour) in enumerate([*[*COLOURS.items()] * 3, ("red", COLOURS["blue"])]):
        (tmp_path / "photos" / name).mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (12, 9), colour).save(f"photos/{name}/{number}.png")


def labelled(**options):
    return converter.convert(
        "plain.tflite", "a.tflite", **CLASSIFIER | {"labels": "labels.txt"} | options
    )


def test_inspect_shows_it_and_it_survives_another_conversion():
    labelled()
    report = converter.convert("a.tflite", "b.tflite", quantize="int8", calibration="photos")
    assert not report.warnings
    description = converter.inspect("b.tflite")
    assert "image-classifier; mean 127.5; std 127.5; 3 labels: red, green, blue" in str(description)
    assert description.to_json()["task"]["labels"] == list(COLOURS)
    assert zipfile.ZipFile("b.tflite").read("labels.txt") == b"red\ngreen\nblue\n"


def test_what_is_not_given_again_is_kept():
    labelled()
    task = converter.convert("a.tflite", "b.tflite", task="image-classifier", labels="photos").task
    assert (task.labels, task.mean) == (["blue", "green", "red"], (127.5,))


@pytest.mark.parametrize("place", ["red", "red/more", "train/red"])
def test_class_folders_give_the_accuracy_before_and_after(place):
    os.renames("photos/red/0.png", f"photos/{place}/0.png")
    report = labelled(quantize="int8", calibration="photos")
    assert report.to_json()["accuracy"] == {"before": 0.9, "after": 0.9, "samples": 10}
    assert "90.0% before quantizing, 90.0% after" in str(report)


def test_run_gives_the_top_labels_with_the_files_own_scaling(capsys):
    labelled()
    assert execute(["run", "a.tflite", "--inputs", "photos/green/1.png"]) == 0
    printed, powers = capsys.readouterr(), np.exp(np.array(COLOURS["green"]) / 127.5)
    assert f"1.png: green {powers[1] / powers.sum():.3g}, blue" in printed.out
    assert not printed.err
    assert execute(["run", "a.tflite", "--inputs", "photos", "--json"]) == 0
    document = json.loads(capsys.readouterr().out)
    assert (document["accuracy"], document["top"][0]["classes"][0]["label"]) == (0.9, "blue")


def test_validate_takes_the_files_own_scaling():
    labelled()
    assert converter.validate("a.tflite", "plain.tflite", inputs="photos", record="r.npz").ok
    assert np.load("r.npz")["0/serving_default/in/x"][0, 0, 0].min() == pytest.approx(-0.8, abs=0.1)


@pytest.mark.parametrize(
    ("options", "warning"),
    [
        ({"mean": None, "std": None}, "add --mean and --std"),
        ({"mean": "1,2,3"}, "differs by channel"),
    ],
)
def test_doubtful_scaling_is_told(options, warning):
    assert warning in labelled(**options).warnings[0]


@pytest.mark.parametrize(
    "text",
    [
        "café\r\ntench, Tinca\r\n\r\n",
        ' café \n"tench, Tinca"',
        "café\rtench, Tinca\r",
        "0 café\n1 tench, Tinca\n",
        '1,"tench, Tinca"\n0,café\n',
        'index,mid,display_name\r\n0,/m/09x0r,café\r\n1,/m/0ytgt,"tench, Tinca"\r\n',
        "ID;Name\n1;tench, Tinca\n0;café\n",
        'sep=,\nMy classes\n\nid,name\n0.0,café\n1.0,"tench,\nTinca"\n',
        "name;id\ntench, Tinca;1\ncafé;0\n",
        "{0: 'café',\n 1: 'tench, Tinca'}\n",
        "['café', 'tench, Tinca']",
        '["café", "tench, Tinca"]',
        '{"id2label": {"1": "tench, Tinca", "0": "café"}}',
        '{"tench, Tinca": 1, "café": 0}',
        "item { name: '/m/1' id: 0 display_name: 'café' }\nitem {id: 1\nname: 'tench, Tinca'\n}",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_labels_as_people_save_them(tmp_path, text, encoding):
    (tmp_path / "labels.txt").write_bytes(text.encode(encoding))
    assert read_labels(tmp_path / "labels.txt").names == ["café", "tench, Tinca"]


@pytest.mark.parametrize("parting", [",", "\t", ": "])
def test_ids_may_count_from_one(tmp_path, parting):
    lines = [f"{number}{parting}{name}" for number, name in enumerate(COLOURS, 1)]
    (tmp_path / "labels.txt").write_text("\n".join(lines))
    assert labelled().task.labels == list(COLOURS)


@pytest.mark.parametrize(
    "names", [["1 euro", "2 cent"], ["0 dots", "1 dot", "2 dots"], ["0", "1"], ["1:2", "3:4"]]
)
def test_numbers_that_belong_to_names_stay(tmp_path, names):
    (tmp_path / "labels.txt").write_text("\n".join(names))
    assert read_labels(tmp_path / "labels.txt").names == names


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"labels": "two.txt"}, ConverterError, "there are 2 labels, but the model has 3 classes"),
        ({"labels": "gone.txt"}, ConverterError, "gone.txt: it cannot be read"),
        ({"task": "image-segmenter"}, ConverterError, r"scores \[1,height,width,classes\]"),
        ({"task": "object-detector"}, ConverterError, r"boxes \[1,n,4\].* has y0: float32\[1,3\]"),
        ({"batch_size": 2}, ConverterError, r"an RGB image \[1,height,width,3\]"),
        (
            {"quantize": "int8", "calibration": "photos", "input_type": "int8"},
            ConverterError,
            "of float32 or uint8, but the model has x: int8",
        ),
        ({"task": "audio-classifier"}, UsageError, "--mean does not apply"),
        ({"task": None}, UsageError, "--labels applies to --task"),
        ({"std": 0}, UsageError, "above 0"),
        ({"mean": "1,2"}, UsageError, "one figure, or three"),
    ],
)
def test_what_does_not_fit_is_refused(tmp_path, options, error, message):
    (tmp_path / "two.txt").write_text("a\nb\n")
    with pytest.raises(error, match=message):
        labelled(**options)
    assert not (tmp_path / "a.tflite").exists()


def test_sound_needs_its_rate(out):
    out.write_bytes(file_of(dense()))
    with pytest.raises(UsageError, match="Add --sample-rate"):
        converter.convert(out, "a.tflite", task="audio-classifier")


def test_the_labels_are_not_overwritten():
    with pytest.raises(UsageError, match="also an input"):
        labelled(report="labels.txt")
