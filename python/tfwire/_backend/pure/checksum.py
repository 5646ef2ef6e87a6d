"""TFRecord's masked CRC-32C, which the standard library lacks.

A loop over bytes reaches 10 MB/s. So a long input is first read as one integer and folded: since
x^k equals a short polynomial modulo the generator, the front of the input can be replaced by a few
shifted copies of itself further on, which halves the length and keeps the checksum.
"""

from __future__ import annotations

from functools import cache

_GENERATOR = 0x11EDC6F41
_REFLECTED_GENERATOR = 0x82F63B78
_MASK_DELTA = 0xA282EAD8
_ONES = 0xFFFFFFFF
# The integers of one piece stay in the CPU's cache.
_PIECE_BYTES = 1 << 16
_FOLDED_BYTES = 96


@cache
def _table() -> list[int]:
    table = list(range(256))
    for _ in range(8):
        table = [crc >> 1 ^ (_REFLECTED_GENERATOR if crc & 1 else 0) for crc in table]
    return table


def _times_x(residue: int) -> int:
    return residue << 1 ^ (_GENERATOR if residue >> 31 else 0)


def _square(residue: int) -> int:
    product = 0
    for bit in reversed(range(32)):
        product = _times_x(product) ^ (residue if residue >> bit & 1 else 0)
    return product


@cache
def _sparse_power(level: int) -> tuple[int, list[int]]:
    """A `k` a little over 2^level for which x^k has few terms, and the degrees of those terms."""
    residue = 2
    for _ in range(level):
        residue = _square(residue)
    candidates = []
    for k in range(1 << level, (1 << level) + min(4096, 1 << level - 2)):
        candidates.append((residue.bit_count(), k, residue))
        residue = _times_x(residue)
    _, k, residue = min(candidates)
    return k, [degree for degree in range(32) if residue >> degree & 1]


def _fold(data: bytes, crc: int) -> bytes:
    """Few bytes whose checksum from a state of zero is that of `data` from the state `crc`."""
    value, bits = int.from_bytes(data, "little") ^ crc, 8 * len(data)
    while bits > 8 * _FOLDED_BYTES:
        k, degrees = _sparse_power((bits * 2 // 3).bit_length() - 1)
        cut = min(k - 31, bits - k) & ~7
        front, copies = value & (1 << cut) - 1, 0
        for degree in degrees:
            copies ^= front << 31 - degree
        value, bits = value >> cut ^ copies << k - 31 - cut, bits - cut
    return value.to_bytes(bits // 8, "little")


def masked_crc(data: bytes) -> int:
    """The checksum that a TFRecord stores for `data`."""
    table, crc = _table(), _ONES
    for start in range(0, len(data), _PIECE_BYTES):
        piece = data[start : start + _PIECE_BYTES]
        if len(piece) > _FOLDED_BYTES:
            piece, crc = _fold(piece, crc), 0
        for byte in piece:
            crc = table[crc & 0xFF ^ byte] ^ crc >> 8
    crc ^= _ONES
    return (crc >> 15 | crc << 17) + _MASK_DELTA & _ONES
