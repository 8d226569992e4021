"""Photos, sounds, tables and lines of text as samples."""

import sys
import wave

import numpy as np
import pytest
import soundfile
from PIL import Image

from converter.errors import ConverterError
from converter.ir import Quantization, Type
from converter.ir.types import F32, I16, I32, I64, STRING, U8
from converter.samples.preprocessing import Preprocessing, SampleSet
from converter.samples.sources import read_batches

ORANGE = (250, 120, 10)


def read(path, types, warnings=None, **preprocessing):
    samples = SampleSet(
        path, Preprocessing(**preprocessing), ([] if warnings is None else warnings).append
    )
    return [batch.inputs for batch in read_batches(samples, types, as_given=True)]


def read_x(path, sizes, dtype=F32, **options):
    return [call["x"] for call in read(path, {"x": Type.declared(dtype, sizes)}, **options)]


def photo(path, colour=ORANGE, mode="RGB", **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (30, 20), colour).convert(mode).save(path, **options)
    return path


@pytest.mark.parametrize(
    ("name", "mode"),
    [("a.png", "RGB"), ("a.PNG", "RGBA"), ("a.JPG", "RGB"), ("a.jpeg", "CMYK"), ("a.webp", "RGB")],
)
def test_a_photo_is_resized_and_scaled(tmp_path, name, mode):
    file = photo(tmp_path / name, mode=mode)
    (x,) = read_x(file, [-1, 8, 6, 3], mean=(100, 110, 120), std=(50,))
    np.testing.assert_allclose(x, np.broadcast_to([3, 0.2, -2.2], (1, 8, 6, 3)), atol=0.06)


@pytest.mark.parametrize(
    ("sizes", "shape", "corner"),
    [
        ([1, 3, 8, 6], (1, 3, 8, 6), 250),
        ([8, 6, 3], (8, 6, 3), 250),
        ([-1, -1, -1, 3], (1, 20, 30, 3), 250),
        ([1, 8, 6, 1], (1, 8, 6, 1), 146),
        ([-1, 8, 6], (1, 8, 6), 146),
        ([4, 8, 6, 3], (4, 8, 6, 3), 250),
    ],
)
def test_a_photo_takes_the_layout_of_the_input(tmp_path, sizes, shape, corner):
    warnings = []
    (x,) = read_x(photo(tmp_path / "a.png"), sizes, warnings=warnings)
    assert (x.shape, x.flat[0]) == (shape, corner)
    assert "add --mean and --std" in warnings[0]


@pytest.mark.tensorflow
@pytest.mark.parametrize("size", [(7, 9), (70, 80)])
def test_a_photo_is_resized_as_keras_does_it(tmp_path, size):
    import keras

    pixels = np.random.default_rng(0).integers(0, 256, (40, 50, 3), np.uint8)
    Image.fromarray(pixels).save(tmp_path / "a.png")
    (expected,) = keras.utils.image_dataset_from_directory(tmp_path, None, image_size=size)
    np.testing.assert_allclose(read_x(tmp_path, [1, *size, 3])[0], expected, atol=1.01)


def test_without_pillow_the_extra_is_named(tmp_path, monkeypatch):
    file = photo(tmp_path / "a.png")
    monkeypatch.setitem(sys.modules, "PIL", None)
    with pytest.raises(ConverterError, match=r"liteconvert\[photos\]"):
        read_x(file, [1, 8, 6, 3])


def test_an_integer_input_gets_pixels_unless_it_is_told_their_scale(tmp_path):
    file, type = photo(tmp_path / "a.png"), Type(U8, (1, 2, 2, 3), Quantization((0.01,), (0,)))
    assert read(file, {"x": type})[0]["x"][0, 0, 0].tolist() == list(ORANGE)
    assert read(file, {"x": type}, std=(200,))[0]["x"][0, 0, 0].tolist() == [125, 60, 5]


def test_a_photo_is_turned_upright_and_deep_grey_is_scaled(tmp_path):
    exif = Image.Exif()
    exif[274] = 6
    assert read_x(photo(tmp_path / "a.jpg", exif=exif), [1, -1, -1, 3])[0].shape == (1, 30, 20, 3)
    Image.fromarray(np.full((4, 4), 0x8000, np.uint16)).save(tmp_path / "deep.png")
    assert read_x(tmp_path / "deep.png", [1, 2, 2, 3])[0].max() == 128


def test_class_folders_are_mixed_and_their_litter_ignored(tmp_path):
    for number in range(20):
        photo(tmp_path / ("cat", "dog")[number // 10] / f"{number}.png")
    for litter in ("cat/._0.png", "cat/Thumbs.db", "LICENSE.txt", "__MACOSX/0.png"):
        (tmp_path / litter).parent.mkdir(exist_ok=True)
        (tmp_path / litter).write_text("litter")
    (tmp_path / "dog/all").symlink_to(tmp_path)
    batches = list(read_batches(tmp_path, {"x": Type(F32, (8, 2, 2, 3))}))
    assert [len(batch.origins) for batch in batches] == [8, 8, 4]
    assert {file.parent.name for file in batches[0].origins} == {"cat", "dog"}


def sound(path, seconds, rate, channels=1):
    tone = np.sin(2 * np.pi * 440 * np.arange(int(seconds * rate)) / rate) / 2
    with wave.open(str(path), "wb") as file:
        file.setparams((channels, 2, rate, 0, "NONE", ""))
        file.writeframes((tone * 2**15).astype("<i2").repeat(channels).tobytes())
    return path


@pytest.mark.parametrize(("rate", "channels"), [(8000, 1), (44100, 2)])
@pytest.mark.parametrize("sizes", [[1, 4000], [4000], [-1, 4000, 1], [4000, 1]], ids=str)
def test_a_sound_is_resampled_and_cut_into_windows(tmp_path, rate, channels, sizes):
    windows = read_x(sound(tmp_path / "a.wav", 1.1, rate, channels), sizes, sample_rate=8000)
    assert [x.shape for x in windows] == [tuple(map(abs, sizes))] * 2
    tone = np.sin(2 * np.pi * 440 * np.arange(8000) / 8000) / 2
    np.testing.assert_allclose(np.ravel(windows)[100:], tone[100:], atol=1e-3)


@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_24", "PCM_32", "FLOAT", "ULAW"])
def test_a_sound_of_any_depth_is_mixed_down(tmp_path, subtype):
    soundfile.write(tmp_path / "a.WAV", np.full((100, 2), [0.5, -0.25]), 8000, subtype)
    np.testing.assert_allclose(read_x(tmp_path / "a.WAV", [1, 100])[0], 0.125, atol=0.01)


def test_a_short_sound_is_padded_and_integers_get_pcm(tmp_path):
    warnings, file = [], sound(tmp_path / "a.wav", 0.1, 8000)
    (x,) = read_x(file, [1, 8000], I16, warnings=warnings)
    assert (x.max(), x[0, 800:].any()) == (2**14, False)
    assert "their own 8000 Hz" in warnings[0]
    assert read_x(file, [1, -1])[0].shape == (1, 800)


@pytest.mark.parametrize(
    "text",
    [
        "1.5,2,3\n4,5,-6e2",
        "a,b,c\r\n1.5,2,3\r\n\r\n4,5,-600\r\n,,\r\n",
        "Größe;b;c\n1,5;2;3\n4;5;-600\n",
        "My table\n\nid,a,b,c,Label\n7, 1.5, 2, 3,cat\n8,4,5,-600,\n",
        "id,a,b,c\n7,1.5,2,3\n8,4,5,-600\nTotal,5.5,7,-597\n",
        "Id,a,b,c,Species\n1,1.5,2,3,setosa\n2,4,5,-600,virginica\n",
        "2026-01-01,1.5,2,3\n2026-01-02,4,5,-600\n",
        ",0,1,2\n0,1.5,2,3\n1,4,5,-600\n",
        'x_2,x_0,note,x_1\n3,1.5,"so, so",2\n-600,4,,5\n',
        "a\tb\tc\n1.5\t2\t3\n4\t5\t-600\n",
        "1.5e+00 2 3\n4 5 -600\n",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_table_as_people_save_it(tmp_path, text, encoding):
    (tmp_path / "t.csv").write_bytes(text.encode(encoding))
    assert np.concatenate(read_x(tmp_path / "t.csv", [-1, 3])).tolist() == [
        [1.5, 2, 3],
        [4, 5, -600],
    ]


def test_each_input_takes_the_column_of_its_name(tmp_path):
    (tmp_path / "t.csv").write_text(
        "City,user id,sold,price\nKöln,9007199254740993,TRUE,1\n", "utf-8"
    )
    types = {
        "user_id": Type.declared(I64, [-1]),
        "city": Type(STRING, (1, 1)),
        "sold": Type(I32, ()),
    }
    (call,) = read(tmp_path / "t.csv", types)
    values = {key: array.tolist() for key, array in call.items()}
    assert values == {"user_id": [2**53 + 1], "city": [["Köln".encode()]], "sold": 1}


def test_valid_utf_8_is_never_taken_for_another_encoding(tmp_path):
    (tmp_path / "t.csv").write_text("a\n\N{MINUS SIGN}3\n", "utf-8")
    assert read_x(tmp_path / "t.csv", [1, 1])[0].item() == -3


def test_each_line_of_text_is_a_sample(tmp_path):
    (tmp_path / "t.txt").write_bytes("é, a\r\n\r\nb\r\n".encode("utf-8-sig"))
    assert np.ravel(read_x(tmp_path / "t.txt", [-1], STRING)).tolist() == ["é, a".encode(), b"b"]
    assert read_x(tmp_path / "t.txt", [1, 6], U8)[1].tolist() == [[98, 0, 0, 0, 0, 0]]


@pytest.mark.parametrize(
    ("name", "content", "sizes", "cause"),
    [
        ("a.jpg", "<html>", [1, 8, 8, 3], "not a photo"),
        ("a.jpg", "", [1, 8], "the input x is no image"),
        ("a.png", "version https://git-lfs.github.com/spec/v1", [1, 8, 8, 3], "Git LFS"),
        ("a.wav", "RIFF", [1, 100], "not a sound"),
        ("a.wav", "", [1, 49, 40], "no waveform"),
        ("a.csv", "a,b\n1,2\n3,\n", [1, 2], "line 3: a cell is empty"),
        ("a.csv", "a,b\n1,2\n3,4\n5,6,7\n", [1, 2], "line 4: it has 3 cells"),
        ("a.csv", 'a,b\n"1,234",2\n', [1, 2], "'1,234' is not a number"),
        ("a.csv", "1,2,3\n", [1, 2], "3 columns do not give the 2 features"),
        ("a.csv", "a,b\n", [1, 2], "holds no samples"),
    ],
)
def test_a_mistake_names_the_file(tmp_path, name, content, sizes, cause):
    (tmp_path / name).write_text(content)
    with pytest.raises(ConverterError, match=f"{name}.*{cause}"):
        read_x(tmp_path / name, sizes)
