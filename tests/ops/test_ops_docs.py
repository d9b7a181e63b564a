"""The docstrings and the manual page cover every operator. tests/test_manual.py runs their examples."""

import pydoc
import re
from pathlib import Path

import ops_stub
import pytest

import kgen
from kgen import ops

PAGE = (Path(__file__).parents[2] / "docs" / "operators.md").read_text()
NAMES = [name for name in ops.__all__ if getattr(ops, name).name == name]


def test_all_lists_every_operator():
    assert set(ops.__all__) == {name for name, value in vars(ops).items() if isinstance(value, kgen.Op)}


@pytest.mark.parametrize("name", NAMES)
def test_the_docstring_shows_a_map_that_parses(name):
    maps = re.findall(r"`([^`\n]*\] (?:\+|\*|max|min)?= [^`\n]*)`", getattr(ops, name).__doc__)
    assert maps
    for text in maps:
        assert isinstance(kgen.op(text), kgen.Op)


def test_the_page_lists_every_operator():
    assert [name for name in ops.__all__ if not re.search(rf"`{name}[(`]", PAGE)] == []


def test_type_checkers_see_the_parameters_of_today():
    assert ops_stub.PATH.read_text() == ops_stub.stub(), "Run `make stub`."


def test_help_shows_the_parameters():
    assert "normalized_shape: 'Ints'" in pydoc.render_doc(ops.layer_norm, renderer=pydoc.plaintext)
