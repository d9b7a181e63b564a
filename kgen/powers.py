"""Rounds to powers of two."""


def floor_power(n: int) -> int:
    return 1 << max(n.bit_length() - 1, 0)


def ceil_power(n: int) -> int:
    return 1 << max(n - 1, 0).bit_length()
