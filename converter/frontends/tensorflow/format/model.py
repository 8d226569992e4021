"""A SavedModel: one meta graph with its signatures, functions, assets and variables."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import takewhile
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from converter.errors import ConverterError, listing, located
from converter.frontends.tensorflow.format import folder
from converter.frontends.tensorflow.format.checkpoint import Checkpoint, foreign
from converter.frontends.tensorflow.format.exported import Exporter
from converter.frontends.tensorflow.format.graph import Endpoint, Entry, Function
from converter.frontends.tensorflow.format.library import Library, resolve
from converter.frontends.tensorflow.format.objects import ObjectGraph, Trace
from converter.frontends.tensorflow.format.protos import Proto, parse
from converter.frontends.tensorflow.format.saver import Saver
from converter.frontends.tensorflow.format.tensors import Sizes, decode_shape, element_type
from converter.ir.constant import Constant
from converter.ir.types import DType, Type

VARIABLE_OPS = ("VarHandleOp", "VariableV2", "Variable")

_INIT_SIGNATURE = "__saved_model_init_op"
_TRAIN_SIGNATURE = "__saved_model_train_op"
# Older homes of the init op. Only the first that is present counts.
_INIT_COLLECTIONS = ("saved_model_main_op", "legacy_init_op")


class VariableInfo(NamedTuple):
    """A variable as the graph declares it."""

    name: str
    dtype: DType
    shape: Sizes


def load(
    path: str | PathLike[str], tags: Sequence[str] | None = None, *, or_first: bool = False
) -> SavedModel:
    """Open the meta graph with these tags: by default the only one, else `serve`.

    With `or_first`, a model that has no such default opens at its first meta graph.
    """
    with located(model=str(path)):
        file = folder.find_graph_file(Path(path))
        meta_graphs = folder.read_meta_graphs(file)
        all_tags = [list(meta.meta_info_def.tags) for meta in meta_graphs]
        if or_first and not tags and ["serve"] not in all_tags:
            tags = all_tags[0]
        model = SavedModel(file.parent, meta_graphs, tags)
        if Path(path) not in (file, file.parent):
            model.passed_over = list(takewhile(file.parent.__ne__, folder.versions_in(Path(path))))
        return model


class SavedModel:
    """Weights, functions and the object graph are read only when they are asked for."""

    # Whether inputs and outputs take their positions from the order in which they are named.
    keeps_order = False
    # Versions beside this one that are newer, but hold no model.
    passed_over: Sequence[Path] = ()

    def __init__(self, path: Path, meta_graphs: list[Proto], tags: Sequence[str] | None) -> None:
        self.path = path
        self.all_tags = [sorted(meta.meta_info_def.tags) for meta in meta_graphs]
        chosen = _choose_meta_graph(self.all_tags, tags)
        self.tags = self.all_tags[chosen]
        self.meta = meta_graphs[chosen]
        self.tensorflow_version: str = self.meta.meta_info_def.tensorflow_version
        self._library = Library(self.meta)
        self.graph = self._library.top_level()
        self._exported: dict[str, Entry] = {}

    @property
    def has_objects(self) -> bool:
        """Whether TensorFlow 2 saved it."""
        return bool(self.meta.object_graph_def)

    def function(self, name: str) -> Function:
        return self._library.function(name)

    @cached_property
    def function_names(self) -> Collection[str]:
        return self._library.names

    @property
    def signature_keys(self) -> list[str]:
        return sorted(set(self.meta.signature_def) - {_INIT_SIGNATURE, _TRAIN_SIGNATURE})

    def signature(self, key: str) -> Entry:
        if key not in self.signature_keys:
            raise ConverterError(
                f"there is no signature {key!r}", f"Signatures: {listing(self.signature_keys)}."
            )
        signature = self.meta.signature_def[key]
        return Entry(key, self._endpoints(signature.inputs), self._endpoints(signature.outputs))

    def tensor_name(self, node: str, output: int) -> str:
        """What a file calls the tensor at a cut."""
        return f"{node}:{output}"

    def _endpoints(self, infos: Mapping[str, Proto]) -> dict[str, Endpoint]:
        return {
            name: Endpoint(
                resolve(info.name, self.graph.nodes),
                info.name,
                element_type(info.dtype).dtype if info.dtype else None,
                decode_shape(info.tensor_shape) if info.HasField("tensor_shape") else None,
            )
            for key in sorted(infos)
            for name, info in _dense_parts(key, infos[key])
        }

    @cached_property
    def _objects(self) -> ObjectGraph:
        return ObjectGraph(self.meta.object_graph_def, self.graph, lambda: self._checkpoint)

    @property
    def exported_names(self) -> dict[str, list[Trace]]:
        """The functions that were saved on the model's objects, with their traces."""
        return self._objects.functions

    def exported(self, name: str) -> Entry:
        """Add a call of the function `NAME` or `NAME@N` to the top-level graph."""
        if name not in self._exported:
            assets = self.meta.asset_file_def
            exporter = Exporter(self.graph, self._library, self._objects, self._saver, assets)
            self._exported[name] = exporter.entry(*self._objects.choose(name))
        return self._exported[name]

    @property
    def init_nodes(self) -> list[str]:
        """The top-level nodes that TensorFlow runs once, after it has restored the variables."""
        if _INIT_SIGNATURE in self.meta.signature_def:
            outputs = self.meta.signature_def[_INIT_SIGNATURE].outputs
            names = sorted(info.name for info in outputs.values())
        else:
            lists = (self.meta.collection_def[key].node_list.value for key in _INIT_COLLECTIONS)
            names = next(filter(None, lists), [])
        return [self._node_of(name) for name in names]

    def _node_of(self, tensor: str) -> str:
        return resolve(tensor, self.graph.nodes).node

    @cached_property
    def _asset_names(self) -> dict[str, str]:
        packed = self.meta.collection_def["saved_model_assets"].any_list.value
        assets = self.meta.asset_file_def or [
            parse("AssetFileDef", item.value, "the list of assets") for item in packed
        ]
        return {asset.tensor_info.name.partition(":")[0]: asset.filename for asset in assets}

    @property
    def assets(self) -> list[Path]:
        return sorted({folder.asset_path(self.path, name) for name in self._asset_names.values()})

    def asset(self, node: str) -> Path | None:
        """The file whose path TensorFlow feeds to a top-level node."""
        if node not in self._asset_names:
            return None
        file = folder.asset_path(self.path, self._asset_names[node])
        with folder.opened(file):
            return file

    @cached_property
    def _saver(self) -> Saver:
        restore_op = self.meta.saver_def.restore_op_name
        return Saver(self.graph, self._library, restore_op and self._node_of(restore_op))

    @cached_property
    def _checkpoint(self) -> Checkpoint:
        return Checkpoint(self.path / "variables")

    def _restored(self, node: str) -> list[Constant]:
        return [self._checkpoint.tensor(*entry) for entry in self._saver.stored(node)]

    def _tracked(self, node: str) -> list[Constant]:
        """A Keras 3 variable can be saved as two nodes: the saver's, and the signatures'."""
        position = self._objects.captured_variables.get(node)
        keys = [] if position is None else self._objects.checkpoint_keys(position)
        return [self._checkpoint.tensor(key) for key in keys]

    @property
    def variables(self) -> list[VariableInfo]:
        """The variables that the checkpoint holds, without reading it."""
        saved = [saved.variable for saved in self._objects.objects if saved.HasField("variable")]
        return [
            VariableInfo(each.name, element_type(each.dtype).dtype, decode_shape(each.shape))
            for each in saved
        ] or [
            VariableInfo(node.name, node.attrs["dtype"], node.attrs["shape"])
            for node in self.graph.nodes.values()
            if node.op in VARIABLE_OPS and self._saver.stored(node.name)
        ]

    def variable(self, node: str) -> Constant | None:
        """What the saver restores into a top-level variable node."""
        variable = self.graph.nodes.get(node)
        if variable is None or variable.op not in VARIABLE_OPS:
            return None
        with located(node=node, op=variable.op):
            if not (restored := self._restored(node) or self._tracked(node)):
                return None
            value, shape = restored[0], variable.attrs["shape"]
            # The oldest variable op cannot tell a scalar from an unknown shape.
            is_unknown = variable.op == "Variable" and not shape
            declared = Type.declared(variable.attrs["dtype"], None if is_unknown else shape)
            if not declared.admits(stored := Type(value.dtype, value.shape)):
                raise foreign(f"it holds {stored} where {declared} is expected")
            return value

    def table(self, node: str) -> tuple[Constant, Constant] | None:
        """The keys and values that the saver restores into a top-level mutable table."""
        with located(node=node):
            restored = self._restored(node) if node in self.graph.nodes else []
        return (restored[0], restored[1]) if len(restored) == 2 else None


def _choose_meta_graph(all_tags: list[list[str]], tags: Sequence[str] | None) -> int:
    if not tags and len(all_tags) == 1:
        return 0
    wanted = set(tags or ["serve"])
    for position, candidate in enumerate(all_tags):
        if set(candidate) == wanted:
            return position
    choices = listing(f"--tags {','.join(candidate)}" for candidate in all_tags)
    raise ConverterError(
        f"no meta graph has the tags {','.join(sorted(wanted))}", f"Choose from: {choices}."
    )


def _dense_parts(key: str, info: Proto) -> Iterator[tuple[str, Proto]]:
    """A sparse or ragged tensor is passed as the plain tensors that it consists of."""
    if info.HasField("coo_sparse"):
        for part in ("indices", "values", "dense_shape"):
            yield f"{key}_{part}", type(info)(name=getattr(info.coo_sparse, f"{part}_tensor_name"))
    elif info.HasField("composite_tensor"):
        for position, component in enumerate(info.composite_tensor.components):
            yield from _dense_parts(f"{key}_{position}", component)
    else:
        yield key, info
