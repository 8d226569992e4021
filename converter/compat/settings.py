"""The settings of `tf.lite.TFLiteConverter`, and the options that they mean."""

from __future__ import annotations

import copy
import enum
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from converter.errors import ConverterError, listing
from converter.options import AUTOMATIC_MODE
from converter.parsers import type_name

Member = TypeVar("Member", bound=enum.Enum)


class Optimize(enum.Enum):
    DEFAULT = "DEFAULT"
    OPTIMIZE_FOR_SIZE = "OPTIMIZE_FOR_SIZE"
    OPTIMIZE_FOR_LATENCY = "OPTIMIZE_FOR_LATENCY"
    # Accepted, and without effect: weights are always stored dense.
    EXPERIMENTAL_SPARSITY = "EXPERIMENTAL_SPARSITY"


class OpsSet(enum.Enum):
    TFLITE_BUILTINS = "TFLITE_BUILTINS"
    SELECT_TF_OPS = "SELECT_TF_OPS"
    TFLITE_BUILTINS_INT8 = "TFLITE_BUILTINS_INT8"
    EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8 = (
        "EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8"
    )


_INT16X8 = OpsSet.EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8
_INTEGER_OPS = {OpsSet.TFLITE_BUILTINS_INT8, _INT16X8}


@dataclass
class RepresentativeDataset:
    """A function that yields calls: lists in the order of the inputs, or dictionaries."""

    input_gen: Callable[[], Iterable[Any]]


class TargetSpec:
    def __init__(
        self,
        supported_ops: Iterable[OpsSet] | None = None,
        supported_types: Iterable[Any] | None = None,
        **experimental: object,
    ) -> None:
        self.supported_ops = supported_ops or {OpsSet.TFLITE_BUILTINS}
        self.supported_types = supported_types or []
        self.experimental_select_user_tf_ops: set[str] = set()
        vars(self).update(experimental)


class Settings:
    """Set the attributes as for `tf.lite.TFLiteConverter`. Any `experimental` one is accepted."""

    def __init__(self) -> None:
        self.optimizations: Iterable[Optimize] = set()
        self.representative_dataset: RepresentativeDataset | Callable[[], Iterable[Any]] | None = (
            None
        )
        self.target_spec = TargetSpec()
        self.inference_input_type: Any = "float32"
        self.inference_output_type: Any = "float32"
        self.allow_custom_ops = False
        self.experimental_new_converter = self.experimental_new_quantizer = True
        self.experimental_enable_resource_variables = True
        self._experimental_disable_per_channel = False
        self._experimental_disable_per_channel_quantization_for_dense_layers = False
        # Those of TensorFlow 1's converter.
        self.post_training_quantize = False
        self.inference_type: Any = "float32"
        self.quantized_input_stats: dict[str, tuple[float, float]] = {}
        self.default_ranges_stats: tuple[float, float] | None = None

    @property
    def _ops(self) -> set[OpsSet]:
        return _members(OpsSet, self.target_spec.supported_ops)

    @property
    def _types(self) -> set[str]:
        return {type_name(dtype) for dtype in self.target_spec.supported_types}

    @property
    def _is_integer_only(self) -> bool:
        is_asked = self._ops <= _INTEGER_OPS or self._types == {"int8"}
        return is_asked and self._mode in ("int8", "int16x8")

    @property
    def _mode(self) -> str | None:
        optimizations = _members(Optimize, self.optimizations) - {Optimize.EXPERIMENTAL_SPARSITY}
        if not (optimizations or self.post_training_quantize):
            return None
        ops, types = self._ops, self._types
        if _INT16X8 in ops and self.representative_dataset:
            return "int16x8"
        # The smallest of the types decides.
        if types and "int8" not in types and ops != {OpsSet.TFLITE_BUILTINS_INT8}:
            return "float16" if "float16" in types else None
        return "int8" if OpsSet.TFLITE_BUILTINS_INT8 in ops or types == {"int8"} else AUTOMATIC_MODE

    def _options(self) -> dict[str, Any]:
        is_integer = type_name(self.inference_type) != "float32"
        if is_integer or self.quantized_input_stats or self.default_ranges_stats:
            raise ConverterError(
                "inference_type, quantized_input_stats and default_ranges_stats are not supported",
                "Set optimizations, inference_input_type and inference_output_type, and a "
                "representative_dataset unless training left ranges in the model.",
            )
        mode = self._mode
        is_per_tensor = (
            self._experimental_disable_per_channel
            or self._experimental_disable_per_channel_quantization_for_dense_layers
        )
        return {
            "allow_custom_ops": bool(self.allow_custom_ops),
            "allow_flex": OpsSet.SELECT_TF_OPS in self._ops,
            "quantize": mode,
            "calibration": self._samples() if mode else None,
            "per_tensor": bool(mode and is_per_tensor),
            "all_integer": self._is_integer_only,
            "input_type": self.inference_input_type,
            "output_type": self.inference_output_type,
        }

    def _samples(self) -> dict[str | None, Callable[[], Iterable[Any]]]:
        """A dataset for several signatures yields pairs of a signature's key and a call."""
        dataset: Any = getattr(
            self.representative_dataset, "input_gen", self.representative_dataset
        )
        if dataset is None:
            return {}
        if not callable(dataset):
            raise ConverterError("representative_dataset must be a function that yields samples")
        # The function may draw on an iterator that gives its samples only once.
        samples = [_keyed(sample) for sample in dataset()]
        keys = dict.fromkeys(key for key, _ in samples) or [None]
        return {key: partial(_calls_of, samples, key) for key in keys}


def _keyed(sample: Any) -> tuple[str | None, Any]:
    is_pair = isinstance(sample, tuple) and len(sample) == 2 and isinstance(sample[0], str)
    # A generator may refill the arrays that it has yielded.
    return copy.deepcopy(sample if is_pair else (None, sample))


def _calls_of(samples: list[tuple[str | None, Any]], wanted: str | None) -> Iterator[Any]:
    return (call for key, call in samples if key == wanted)


def _members(kind: type[Member], given: Iterable[enum.Enum | str] | None) -> set[Member]:
    """TensorFlow's own enums have the same names."""
    names = {getattr(member, "name", str(member)) for member in given or ()}
    if unknown := names - kind.__members__.keys():
        raise ConverterError(
            f"{kind.__name__}.{min(unknown)} is not supported",
            f"Choose from: {listing(kind.__members__)}.",
        )
    return {kind[name] for name in names}
