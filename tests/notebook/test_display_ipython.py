"""The extension and typeset ops."""

import re
import subprocess
import sys

import numpy as np
import pytest
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output
from notebook_kit import AWKWARD
from traitlets.config import Config

import kgen
from kgen import ops


@pytest.fixture
def shell(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])  # The shell replaces it.
    shell = InteractiveShell.instance(config=Config(HistoryManager={"enabled": False}), ipython_dir=str(tmp_path))
    shell.run_cell("%load_ext kgen\nimport kgen, numpy as np").raise_error()
    yield shell
    InteractiveShell.clear_instance()


def run(shell, cell):
    with capture_output() as captured:
        result = shell.run_cell(cell, store_history=True)
    return result, re.sub(r"\x1b\[[\d;]*m", "", captured.stdout + captured.stderr), captured.outputs


def test_a_cell_defines_an_op_and_replaces_it(shell):
    run(shell, "step = 3")
    run(shell, "%%kgen spread fill=-1 S=step\nout[S*x] = in[x]")
    assert shell.user_ns["spread"].reference(np.array([7])).tolist() == [7, -1, -1]
    run(shell, "%%kgen spread  # again\nout[2x] = in[x]")
    assert shell.user_ns["spread"].reference(np.array([7])).tolist() == [7, 0]


@pytest.mark.parametrize("line", ["", "2x", "for", "kgen", "f S", "f S=unknown", "f name=1", "f Q=1"])
def test_a_bad_first_line_is_explained(shell, line):
    result, text, _ = run(shell, f"%%kgen {line}\nout[S*x] = in[x]")
    assert not result.success and text.startswith("NotationError") and "f" not in shell.user_ns


@pytest.mark.parametrize("settings", ["S = 2 fill = -1", "S=2, fill=-1", "S=2,fill=-1"])
def test_the_first_line_may_have_spaces_and_commas(shell, settings):
    run(shell, f"%%kgen spread {settings}\nout[S*x] = in[x]")
    assert shell.user_ns["spread"].reference(np.array([7])).tolist() == [7, -1]


def test_the_sizes_on_the_first_line_get_sliders(shell):
    run(shell, "%%kgen spread S=2\nout[S*x] = in[x]")
    assert shell.user_ns["spread"].explore((3,)).sliders["S"].value == 2


def test_a_mistake_in_the_cell_is_marked(shell):
    result, text, _ = run(shell, "%%kgen f\nout[x] = in[x:2]")
    assert isinstance(result.error_in_exec, kgen.NotationError)
    assert text.strip() == f"NotationError: {result.error_in_exec.msg}"


def test_an_error_shows_the_users_line_its_message_and_its_picture(shell):
    result, text, outputs = run(shell, "f = kgen.op('out[x] = in[x + 1] for x < 3')\nf(np.ones(3))")
    assert re.fullmatch(r"Cell In\[\d+\], line 2: f\(np.ones\(3\)\)", text.splitlines()[0])
    assert text.partition("\n")[2].strip() == f"BoundsError: {result.error_in_exec}"
    assert "in[3] is outside" in outputs[0].data["image/svg+xml"]


def test_other_errors_and_handlers_are_left_alone(shell):
    run(shell, "%unload_ext kgen")
    assert "Traceback" in run(shell, "kgen.op('out[x] = in[x]').reference(np.ones((2, 2)))")[1]
    shell.set_custom_exc((KeyError,), lambda *_, **__: print("theirs"))
    run(shell, "%load_ext kgen\n%reload_ext kgen")
    assert run(shell, "{}[0]")[1] == "theirs\n"
    assert "Traceback" in run(shell, "1 / 0")[1]


def test_a_map_is_typeset():
    latex = kgen.op("in: [H]; out[2y] += in[(y + 1) // 2] / s if y >= 1")._repr_latex_()
    assert r"\mathrm{in} &: [\mathit{H}] \\ " in latex
    assert r"\left\lfloor\frac{\mathit{y} + 1}{2}\right\rfloor" in latex
    assert latex.endswith(r"{\mathit{s}}\quad\text{if } \mathit{y} \ge 1\end{aligned}$")


@pytest.mark.parametrize(
    ("value", "shown"),
    [
        ("(x + y) % 4 * 2", "((x+y)mod4)*2"),
        ("x + y % 4", "x+(ymod4)"),
        ("x % 4 - 1", "(xmod4)-1"),
        ("2 * x % 4", "2*xmod4"),
        ("x % 2 == 0", "(xmod2=0)"),
        ("x & y + 1", "x&(y+1)"),
    ],
)
def test_a_formula_groups_as_it_computes(value, shown):
    latex = kgen.op(f"out[y, x] = {value}")._repr_latex_().partition("&=")[2].replace("cdot", "*")
    assert re.sub(r"math\w+|left|right|end.*|[\\{} b]", "", latex) == shown


def test_a_function_is_typeset_from_its_docstring_or_its_trace():
    @kgen.op
    def turn(a):
        y, x = kgen.indices("y x")
        out = kgen.tensor()
        out[x, y] = a[y, x]
        return out

    assert r"\mathrm{a}[\mathit{y},\,\mathit{x}]" in turn._repr_latex_()
    turn.reference(np.ones((5, 7)))
    assert "traced for a (5, 7)" in turn._repr_latex_()
    assert r"\mathit{FY}" in ops.upsample._repr_latex_()
    assert all(getattr(ops, name)._repr_latex_() for name in ops.__all__)
    assert kgen.op(lambda x, mode: {"a": x}[mode])._repr_latex_() is None


def test_names_and_comments_stay_text_in_latex():
    latex = kgen.op(f"my_out[x] = in[x]  # {AWKWARD}")._repr_latex_()[1:-1]
    assert r"\mathrm{my\_out}" in latex and r"{\backslash}\text{frac}{\{}" in latex
    unescaped = re.sub(r"\\.", "", latex)
    assert not set("$%_^~<>\x07") & set(unescaped) and unescaped.count("{") == unescaped.count("}")


WITHOUT = """
import sys
import kgen
extra = ("IPython", "ipywidgets", "matplotlib")
assert not {*extra, "kgen.display"} & set(sys.modules)
sys.modules.update(dict.fromkeys(extra))
op = kgen.op("out[x] = in[x]")
program = op.lower(kgen.Spec((4,), "int8"), target="cpu")
assert op._repr_latex_() is None and program._repr_html_() is None
for call in (lambda: op.show((4,)), lambda: op.explore((4,)), program.show, lambda: kgen.load_ipython_extension(None)):
    try:
        call()
    except ImportError as error:
        print(error)
"""


def test_without_the_extra_the_calls_say_what_to_install():
    lines = subprocess.run([sys.executable, "-c", WITHOUT], stdout=subprocess.PIPE, text=True, check=True).stdout
    assert [line.endswith('pip install ".[notebook]"') for line in lines.splitlines()] == [True] * 4
