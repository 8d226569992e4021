"""TensorFlow's messages, in private pools so that TensorFlow itself can share the process."""

from __future__ import annotations

import functools
from typing import Any, TypeAlias

from google.protobuf import descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from converter._schema.tensorflow import ANY_DESCRIPTOR, DEFERRING_DESCRIPTOR, DESCRIPTOR
from converter.errors import ConverterError

# A message of schema/tensorflow.proto. The classes are made at run time.
Proto: TypeAlias = Any

COPY_AGAIN = "Copy or export the model again."


@functools.cache
def _pool(descriptor: bytes) -> Any:
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(ANY_DESCRIPTOR)
    pool.AddSerializedFile(descriptor)
    return pool


@functools.cache
def message_class(name: str, descriptor: bytes = DEFERRING_DESCRIPTOR) -> Any:
    message = _pool(descriptor).FindMessageTypeByName(f"tensorflow.{name}")
    return message_factory.GetMessageClass(message)


def damaged(what: str, detail: str) -> ConverterError:
    return ConverterError(f"{what} is damaged: {detail}", COPY_AGAIN)


def parse(name: str, data: bytes, what: str) -> Proto:
    """The message of that name. `what` says in an error where the data came from."""
    try:
        return message_class(name).FromString(data)
    except DecodeError as error:
        raise damaged(what, "it is truncated or corrupt, and cannot be parsed") from error


class _AnyTypes:
    """Resolves the types that text spells out inside an Any. Those we lack become empty."""

    def FindMessageTypeByName(self, name: str) -> Any:
        known = name if name == "tensorflow.AssetFileDef" else "tensorflow.NoneValue"
        return _pool(DESCRIPTOR).FindMessageTypeByName(known)


def text_to_binary(name: str, data: bytes, what: str) -> bytes:
    """A message in text format, serialized without the fields that we do not read."""
    from google.protobuf import text_format

    message = message_class(name, DESCRIPTOR)()
    types: Any = _AnyTypes()
    try:
        text = data.decode("utf-8-sig")
        text_format.Parse(text, message, allow_unknown_field=True, descriptor_pool=types)
    except (text_format.ParseError, ValueError, RecursionError) as error:
        raise damaged(what, f"it cannot be parsed ({str(error)[:200]})") from error
    return bytes(message.SerializeToString())
