"""The pictures in the manual are what kgen draws today. Run this file to redraw them."""

from pathlib import Path

import numpy as np
import pytest
from notebook_kit import failure

import kgen

IMAGES = Path(__file__).parents[2] / "docs" / "images"
PICTURES = {
    "spread.svg": lambda: kgen.op("out[2y, 2x] = in[y, x]").show((3, 4)),
    "pool.svg": lambda: kgen.op("out[y // 2, x // 2] max= in[y, x]").show(np.arange(24).reshape(4, 6) * 7 % 24),
    "counterexample.svg": lambda: failure("out[y, x] = in[y, x + 1] for x < 6", (4, 6)).show(),
}


@pytest.mark.parametrize("name", PICTURES)
def test_the_stored_picture_is_up_to_date(name):
    assert (IMAGES / name).read_text(encoding="utf-8") == PICTURES[name]().svg, f"run: python {__file__}"


if __name__ == "__main__":
    for name, draw in PICTURES.items():
        draw().save(IMAGES / name)
