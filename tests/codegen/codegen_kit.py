"""What the tests of staged tiles share."""

import numpy as np


def noise(shape, dtype="uint8"):
    """No element is 0, so a stray or missing write shows among zeros."""
    return np.random.default_rng(0).integers(1, 250, shape).astype(dtype)
