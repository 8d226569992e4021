"""The hashes that read a word at a time: SipHash-2-4 and MurmurHash64A."""

from __future__ import annotations

from collections.abc import Sequence

from converter.compose.text.farmhash import shift_mix
from converter.compose.text.spans import Text, with_slack
from converter.compose.text.words import Word, absorbed, filled, read, read_tail
from converter.rewrite.builder import Builder

_SIP_SEEDS = (0x736F6D6570736575, 0x646F72616E646F6D, 0x6C7967656E657261, 0x7465646279746573)
_MURMUR_FACTOR = 0xC6A4A7935BD1E995


def _sip_rounds(state: Sequence[Word], count: int) -> list[Word]:
    v0, v1, v2, v3 = state
    for _ in range(count):
        v0, v2 = v0 + v1, v2 + v3
        v1, v3 = v1.rotated(-13) ^ v0, v3.rotated(-16) ^ v2
        v0, v2 = v0.rotated(32) + v3, v2 + v1
        v1, v3 = v1.rotated(-17) ^ v2, v3.rotated(-21) ^ v0
        v2 = v2.rotated(32)
    return [v0, v1, v2, v3]


def _sip_absorb(word: Word, state: Sequence[Word]) -> list[Word]:
    v0, *others = _sip_rounds([*state[:3], state[3] ^ word], 2)
    return [v0 ^ word, *others]


def siphash(b: Builder, text: Text, key: Sequence[int]) -> Word:
    text, count = with_slack(b, text, 8), b.dim(text.lengths, 0)
    state = [filled(b, count, seed ^ key[at % 2]) for at, seed in enumerate(_SIP_SEEDS)]
    state = absorbed(b, text, 8, lambda b, rest, *now: _sip_absorb(read(b, rest, 0), now), state)
    v0, v1, v2, v3 = _sip_absorb(read_tail(b, text) + Word(b, text.lengths) * 2**56, state)
    v0, v1, v2, v3 = _sip_rounds([v0, v1, v2 ^ 0xFF, v3], 4)
    return v0 ^ v1 ^ v2 ^ v3


def _murmur_absorb(word: Word, state: Word) -> Word:
    return (state ^ shift_mix(word * _MURMUR_FACTOR) * _MURMUR_FACTOR) * _MURMUR_FACTOR


def _murmur_finish(state: Word) -> Word:
    return shift_mix(shift_mix(state) * _MURMUR_FACTOR)


def murmurhash(b: Builder, text: Text, seed: int) -> Word:
    text = with_slack(b, text, 8)
    first = Word(b, text.lengths) * _MURMUR_FACTOR ^ seed
    [state] = absorbed(
        b, text, 8, lambda b, rest, now: [_murmur_absorb(read(b, rest, 0), now)], [first]
    )
    has_tail = b.NOT_EQUAL(b.FLOOR_MOD(text.lengths, 8), 0)
    return _murmur_finish(((state ^ read_tail(b, text)) * _MURMUR_FACTOR).where(has_tail, state))


def combine_fingerprints(first: Word, second: Word) -> Word:
    """The fingerprint of a pair, as crosses take it."""
    return _murmur_finish(_murmur_absorb(second, first ^ _MURMUR_FACTOR))
