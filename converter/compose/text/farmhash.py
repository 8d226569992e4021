"""FarmHash's Fingerprint64, which has a formula for each range of lengths."""

from __future__ import annotations

from collections.abc import Callable

from converter.compose.elementwise import clip
from converter.compose.indexing import overwrite_rows, true_positions
from converter.compose.text.spans import Text, picked, shortened, with_slack
from converter.compose.text.words import Number, Word, absorbed, filled, read
from converter.rewrite.builder import Builder

_K0, _K1, _K2 = 0xC3A5C85C97CB3127, 0xB492B66FBE98F273, 0x9AE16A3B2F90404F
_SEED = 81
_BLOCK = 64


def fingerprint(b: Builder, text: Text) -> Word:
    """Strings that are known to be short go through every formula, which keeps shapes static."""
    result, least = filled(b, b.dim(text.lengths, 0), _K2), 1
    text = with_slack(b, text, _BLOCK)
    for most, formula in _FORMULAS.items():
        if text.limit is not None and text.limit < least:
            break
        fitted = clip(b, text.lengths, least, most)
        fits = b.EQUAL(fitted, text.lengths)
        if text.limit is not None and text.limit <= _BLOCK:
            result = formula(b, shortened(text, fitted)).where(fits, result)
        else:
            rows = true_positions(b, fits)
            hashes = formula(b, picked(b, text, rows))
            result = Word(b, overwrite_rows(b, result.value, rows, hashes.value))
        least = most + 1
    return result


def shift_mix(x: Word) -> Word:
    return x ^ (x >> 47)


def _mix_pair(u: Word, v: Word, factor: Word) -> Word:
    return shift_mix((v ^ shift_mix((u ^ v) * factor)) * factor) * factor


def _mix_four(p: Word, q: Word, r: Word, s: Word, salt: Number) -> tuple[Word, Word]:
    return (p + q).rotated(43) + r.rotated(30) + s, p + (q + salt).rotated(18) + r


def _factor(b: Builder, text: Text) -> Word:
    return Word(b, text.lengths) * 2 + _K2


def _read_back(b: Builder, text: Text, distance: int, size: int = 8) -> Word:
    return read(b, text, b.SUB(text.lengths, distance), size)


def _up_to_3(b: Builder, text: Text) -> Word:
    head = read(b, text, 0, 1) + read(b, text, b.RIGHT_SHIFT(text.lengths, 1), 1) * 256
    tail = _read_back(b, text, 1, 1) * 4 + Word(b, text.lengths)
    return shift_mix(head * _K2 ^ tail * _K0) * _K2


def _up_to_7(b: Builder, text: Text) -> Word:
    head = read(b, text, 0, 4) * 8 + Word(b, text.lengths)
    return _mix_pair(head, _read_back(b, text, 4, 4), _factor(b, text))


def _up_to_16(b: Builder, text: Text) -> Word:
    head, tail, factor = read(b, text, 0) + _K2, _read_back(b, text, 8), _factor(b, text)
    return _mix_pair(tail.rotated(37) * factor + head, (head.rotated(25) + tail) * factor, factor)


def _mix_ends(b: Builder, text: Text, first: Word, factor: Word) -> tuple[Word, Word]:
    last, before_last = _read_back(b, text, 8) * factor, _read_back(b, text, 16) * _K2
    return _mix_four(first, read(b, text, 8), last, before_last, _K2)


def _up_to_32(b: Builder, text: Text) -> Word:
    factor = _factor(b, text)
    return _mix_pair(*_mix_ends(b, text, read(b, text, 0) * _K1, factor), factor)


def _up_to_64(b: Builder, text: Text) -> Word:
    first, factor = read(b, text, 0) * _K2, _factor(b, text)
    u, v = _mix_ends(b, text, first, factor)
    r = (u + _read_back(b, text, 32)) * factor
    s = (_mix_pair(u, v, factor) + _read_back(b, text, 24)) * factor
    return _mix_pair(*_mix_four(read(b, text, 16) * factor, read(b, text, 24), r, s, first), factor)


def _mix_half_block(words: list[Word], u: Word, v: Word) -> tuple[Word, Word]:
    first = u + words[0]
    total = first + words[1] + words[2]
    return total + words[3], (v + first + words[3]).rotated(21) + total.rotated(44) + first


def _mix_block(
    b: Builder, text: Text, *state: Word, factor: Number = _K1, weight: int = 1
) -> list[Word]:
    x, y, z, v0, v1, w0, w1 = state
    words = [read(b, text, offset) for offset in range(0, _BLOCK, 8)]
    x = (x + y + v0 + words[1]).rotated(37) * factor ^ w1 * weight
    y = (y + v1 + words[6]).rotated(42) * factor + v0 * weight + words[5]
    z = (z + w0).rotated(33) * factor
    v = _mix_half_block(words[:4], v1 * factor, x + w0)
    w = _mix_half_block(words[4:], z + w1, y + words[2])
    return [z, y, x, *v, *w]


def _of_any_length(b: Builder, text: Text) -> Word:
    """The last 64 bytes are mixed apart, and overlap the blocks ahead of them."""
    zero = filled(b, b.dim(text.lengths, 0), 0)
    y = zero + (_SEED * _K1 + 113)
    state = [read(b, text, 0) + _SEED * _K2, y, shift_mix(y * _K2 + 113) * _K2, *[zero] * 4]
    ahead = shortened(text, b.SUB(text.lengths, 1))
    x, y, z, v0, v1, w0, w1 = absorbed(b, ahead, _BLOCK, _mix_block, state)
    factor = z % 256 * 2 + _K1
    w0 += Word(b, ahead.lengths) % _BLOCK
    v0 += w0
    last = text._replace(starts=b.ADD(text.starts, b.SUB(text.lengths, _BLOCK)))
    x, y, z, v0, v1, w0, w1 = _mix_block(
        b, last, x, y, z, v0, v1, w0 + v0, w1, factor=factor, weight=9
    )
    first = _mix_pair(v0, w0, factor) + shift_mix(y) * _K0 + z
    return _mix_pair(first, _mix_pair(v1, w1, factor) + x, factor)


# By the greatest length.
_FORMULAS: dict[int, Callable[[Builder, Text], Word]] = {
    3: _up_to_3,
    7: _up_to_7,
    16: _up_to_16,
    32: _up_to_32,
    _BLOCK: _up_to_64,
    2**31 - 1: _of_any_length,
}
