"""What the last ops behind an output say about its meaning."""

from __future__ import annotations

import re

from converter.ir import Value
from converter.ops import Trait, has_trait

_CLASS_WORDS = re.compile("logit|prob|class|score|softmax", re.IGNORECASE)
_FEATURE_WORDS = re.compile("embed|feature|hidden|state|box|encod", re.IGNORECASE)


def last_op(value: Value) -> str | None:
    """That which computed the value, ahead of any change of shape or encoding."""
    while node := value.producer:
        if not (node.op in ("QUANTIZE", "DEQUANTIZE") or has_trait(node, Trait.RESHAPES)):
            return node.op
        value = node.operands[0]
    return None


def last_step(value: Value) -> float:
    """The scale of the integers that the value is or was expanded from, or else 0."""
    while not value.type.quantization and (node := value.producer):
        if not (node.op == "DEQUANTIZE" or has_trait(node, Trait.MOVES_DATA)):
            break
        value = node.operands[0]
    return max(value.type.quantization.scales) if value.type.quantization else 0


def gives_classes(name: str, value: Value) -> bool:
    """Whether an output scores classes along its last axis, by its name or else its last layer."""
    if _CLASS_WORDS.search(name) or _FEATURE_WORDS.search(name):
        return not _FEATURE_WORDS.search(name)
    while node := value.producer:
        if node.op in ("SOFTMAX", "LOG_SOFTMAX", "FULLY_CONNECTED", "BATCH_MATMUL"):
            return bool(node.options.get("fused_activation_function", "NONE") == "NONE")
        computed = [x for x in node.operands if x.producer and x.dtype == node.operands[0].dtype]
        keeps_classes = node.op in ("QUANTIZE", "DEQUANTIZE", "ADD", "SUB", "MUL", "LOGISTIC")
        if not (keeps_classes or has_trait(node, Trait.RESHAPES)):
            return False
        # A quantized weight is a constant that an op widens.
        data = [x for x in computed if x.producer and not x.producer.operands[0].constant]
        if len(data) != 1:
            return False
        value = data[0]
    return False
