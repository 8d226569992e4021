"""Reads the sorted table, in LevelDB's layout, that indexes a checkpoint."""

from __future__ import annotations

from collections.abc import Iterator

from converter.frontends.tensorflow.format.protos import damaged
from converter.frontends.tensorflow.format.wire import Checksum, Cursor

_MAGIC = (0xDB4775248B80FB57).to_bytes(8, "little")
_FOOTER_BYTES = 48
_PLAIN, _SNAPPY = 0, 1
# Snappy's densest element spends 3 bytes on 64.
_MOST_SNAPPY_GROWTH = 22
# Keys share prefixes, so they may be longer than their block. Writers restart every 16 keys.
_MOST_KEY_GROWTH = 64


def read_table(data: bytes, what: str) -> dict[bytes, bytes]:
    """Every key and its value. `what` names the file in errors."""
    if len(data) < _FOOTER_BYTES or not data.endswith(_MAGIC):
        raise damaged(what, "it is truncated, or not a checkpoint index")
    footer = Cursor(data[-_FOOTER_BYTES:], what)
    _location(footer)  # of the meta index, which checkpoints leave empty
    table: dict[bytes, bytes] = {}
    end = 0
    for _, handle in _entries(_block(data, *_location(footer), what), what):
        offset, size = _location(Cursor(handle, what))
        if offset < end:
            raise damaged(what, "its blocks overlap")
        end = offset + size
        table.update(_entries(_block(data, offset, size, what), what))
    return table


def _location(cursor: Cursor) -> tuple[int, int]:
    return cursor.varint(), cursor.varint()


def _block(data: bytes, offset: int, size: int, what: str) -> bytes:
    cursor = Cursor(data, what, offset)
    stored = cursor.take(size + 1)
    Checksum(stored).verify(cursor.uint32(), what)
    block, compression = stored[:-1], stored[-1]
    if compression not in (_PLAIN, _SNAPPY):
        raise damaged(what, f"a block has the unknown compression {compression}")
    return _decompress(block, what) if compression == _SNAPPY else block


def _decompress(block: bytes, what: str) -> bytes:
    import cramjam

    if Cursor(block, what).varint() > _MOST_SNAPPY_GROWTH * len(block):
        raise damaged(what, "a compressed block misstates its size")
    try:
        return bytes(cramjam.snappy.decompress_raw(block))
    except cramjam.DecompressionError as error:
        raise damaged(what, "a block cannot be decompressed") from error


def _entries(block: bytes, what: str) -> Iterator[tuple[bytes, bytes]]:
    # A block ends with the offsets of its restart points and their count, which only seeks need.
    end = len(block) - 4 * (int.from_bytes(block[-4:], "little") + 1)
    if end < 0:
        raise damaged(what, "a block is too short")
    cursor = Cursor(block[:end], what)
    key, budget = b"", _MOST_KEY_GROWTH * len(block)
    while not cursor.at_end:
        shared, fresh, value_size = cursor.varint(), cursor.varint(), cursor.varint()
        budget -= shared
        if shared > len(key) or budget < 0:
            raise damaged(what, "a key is malformed")
        key = key[:shared] + cursor.take(fresh)
        yield key, cursor.take(value_size)
