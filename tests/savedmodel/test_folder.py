"""Paths as people give them, and files as accidents leave them."""

import os

import pytest

from converter.errors import ConverterError
from converter.frontends.tensorflow.format import load
from converter.frontends.tensorflow.format.protos import message_class

LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n"


def test_the_graph_file_stands_for_its_folder(copy_of):
    folder = copy_of("mlp")
    assert load(folder / "saved_model.pb").path == load(f"{folder}/").path == folder


def test_a_serving_folder_gives_its_newest_complete_version(copy_of, tmp_path):
    copy_of("mlp").rename(tmp_path / "9")
    copy_of("counter").rename(tmp_path / "10")
    (tmp_path / "11").mkdir()
    assert load(tmp_path).path == tmp_path / "10"


def test_symlinked_files_are_followed(copy_of, tmp_path):
    folder = copy_of("vocabulary")
    for index, file in enumerate([path for path in folder.rglob("*") if path.is_file()]):
        file.symlink_to(file.rename(tmp_path / f"blob{index}"))
    assert load(folder).asset("asset_path_initializer").read_text().startswith("the\ncat")


@pytest.mark.parametrize("wrong", ["", "mpl", "mlp/variables"])
def test_a_wrong_path_lists_the_models_nearby(copy_of, tmp_path, wrong):
    folder = copy_of("mlp")
    with pytest.raises(ConverterError) as caught:
        load(tmp_path / wrong)
    assert caught.value.model == str(tmp_path / wrong)
    assert caught.value.remedy == f"SavedModels nearby: {folder}."


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda data: LFS_POINTER, "git lfs pull"),
        (lambda data: data[: len(data) // 2], "truncated"),
        (lambda data: b"", "no meta graph"),
        (
            lambda data: message_class("GraphDef")(node=[{"name": "a"}]).SerializeToString(),
            "frozen",
        ),
    ],
)
def test_a_damaged_graph_is_refused(copy_of, damage, words):
    file = copy_of("mlp") / "saved_model.pb"
    file.write_bytes(damage(file.read_bytes()))
    with pytest.raises(ConverterError, match=words):
        load(file)


def test_text_may_have_crlf_a_bom_and_unknown_types(copy_of):
    file = copy_of("v1_text") / "saved_model.pbtxt"
    clean = load(file)
    packed = "[type.googleapis.com/c.D] { e: 1 }"
    unknown = f'collection_def {{ key: "k" value {{ any_list {{ value {{ {packed} }} }} }} }}'
    text = file.read_text().replace("meta_graphs {", f"meta_graphs {{ {unknown}")
    file.write_text(text, encoding="utf-8-sig", newline="\r\n")
    model = load(file)
    assert list(model.graph.nodes) == list(clean.graph.nodes)
    assert model.assets == clean.assets


def test_truncated_text_is_refused(copy_of):
    file = copy_of("v1_text") / "saved_model.pbtxt"
    os.truncate(file, 3000)
    with pytest.raises(ConverterError, match="cannot be parsed"):
        load(file)


@pytest.mark.parametrize("absolute", [False, True])
def test_an_asset_cannot_be_outside_the_folder(copy_of, editing, tmp_path, absolute):
    folder, outside = copy_of("vocabulary"), tmp_path / "other.txt"
    outside.touch()
    with editing(folder) as meta:
        meta.asset_file_def[0].filename = str(outside) if absolute else "../../other.txt"
    with pytest.raises(ConverterError, match="outside"):
        load(folder).asset("asset_path_initializer")


def test_a_missing_asset_is_named(copy_of):
    folder = copy_of("vocabulary")
    (folder / "assets/words.txt").unlink()
    with pytest.raises(ConverterError, match=r"words\.txt is missing"):
        load(folder).asset("asset_path_initializer")
