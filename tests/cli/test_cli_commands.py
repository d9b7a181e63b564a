"""The other commands, and the ways to name a map, a shape and a value."""

import math
import subprocess
import sys
from pathlib import Path

import pytest

import kgen
from kgen.cli.values import parse_spec, parse_value

OPS = """
import kgen
from kgen.ops import transpose

@kgen.op
def first(a):
    return transpose(a)
"""


def summary(command, arguments):
    return command(f"show {arguments} --target cpu --only plan").splitlines()[0]


def test_show_prints_source_macros_and_plan(command):
    arguments = "'bold[red, 2x] = link[red, x]' --input 9x70:float32 --vec-size 4 --target gpu"
    program = (
        kgen.op("bold[red, 2x] = link[red, x]").with_options(vec_size=4).lower(kgen.Spec((9, 70), "f4"), target="gpu")
    )
    assert command(f"show {arguments}") == f"{program.source}\n{program.explain()}\n"
    assert command(f"show {arguments} --only macros").split() == list(program.launches[0].options)


def test_a_terminal_gets_colour_and_no_markup(command, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    text = command("show 'b[red] = a[red]' -i 64 --target cpu --only source")
    assert "\x1b[" in text and "b[red] = a[red]" in text


def test_a_map_in_a_file_as_windows_saves_it(command):
    Path("my turn.txt").write_text("# [turns]\r\nout[x, y] = in[y, x]\r\n", encoding="utf-8-sig", newline="")
    assert summary(command, "'my turn.txt' -i 2x3") == "my turn: float32[2, 3] -> float32[3, 2]"


@pytest.mark.parametrize("name", ["upsample", "ops.upsample", "kgen.ops.upsample", "kgen.ops:upsample"])
def test_an_operator_by_name(command, name):
    assert summary(command, f"{name} -i 2x3:uint8 -s factor=2x3") == "upsample: uint8[2, 3] -> uint8[4, 9]"


@pytest.mark.parametrize("name", ["cli_sample.py", "./cli_sample.py:first", "cli_sample", "cli_sample:first"])
def test_an_op_in_a_python_file_or_module(command, name):
    Path("cli_sample.py").write_text(OPS)
    assert summary(command, f"{name} -i a=2x3") == "first: float32[2, 3] -> float32[3, 2]"
    sys.modules.pop("cli_sample", None)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("'b[/red] = a[i]' -i 3", "b[/red] = a[i]\n      ^"),
        ("upsampel -i 3x3", "Did you mean upsample?"),
        ("maps/gone.kgen -i 3", "is not a map, a file"),
        ("gone.py -i 3", "there is no file gone.py"),
        ("two.py -i 3", "has the ops first, second. Pick one, as in two.py:first"),
        ("two.py:third -i 3", "no op `third`. Its ops are first, second."),
        ("two.py:second -i 3", "ZeroDivisionError: division by zero\nIn two.py, line 8: second = "),
        ("wide.txt -i 3", "not UTF-8"),
        ("transpose -i 3xfour", "such as 1080x1920:float32"),
        ("transpose -i 3:float8", "The types are"),
        ("transpose -i 3 -s axes", "NAME=VALUE"),
        ("transpose -i x=3 -i x=4", "given twice"),
        ("transpose -i 3 --fill 1", "--set"),
        ("transpose", "--input"),
        ("transpose -i 3 --device nonesuch", "matches no usable OpenCL device"),
    ],
)
def test_mistakes_give_one_message(command, arguments, words):
    Path("two.py").write_text(f"{OPS}second = kgen.op(lambda a: 1 / 0)\n")
    Path("wide.txt").write_text("b[i] = a[i]", encoding="utf-16")
    assert words in command(f"show {arguments}", fails=True)


@pytest.mark.parametrize(
    "text", ["4x6:float32", "4X6", "4,6:f4", "(4, 6):Float32", "[4, 6]", " 4 \N{MULTIPLICATION SIGN} 6 : float32"]
)
def test_shapes_as_people_type_them(text):
    assert parse_spec(text) == kgen.Spec((4, 6), "float32")


def test_values_as_people_type_them():
    typed = {"07": 7, "-1": -1, "1e-3": 0.001, "-inf": -math.inf, "0xFF": 255, "True": True, "none": None}
    typed |= {"3x3": (3, 3), "0x2x1": (0, 2, 1), "2,0,1": (2, 0, 1), "[1.5, 2]": [1.5, 2], "NHWC": "NHWC", "'1'": "1"}
    assert {text: repr(parse_value(text)) for text in typed} == {text: repr(value) for text, value in typed.items()}


def test_bench_makes_positions_that_are_in_range(command):
    assert "copy ratio" in command("bench 'b[i, c] = table[at[i], c]' -i 5x16:bfloat16 -i 300:int64")


def test_tune_stores_its_result(command, monkeypatch):
    monkeypatch.setenv("KGEN_TUNING_DIR", "tuned")
    assert "(default) (chosen)" in command("tune transpose -i 70x90:bool --budget 1e-9")
    assert len(list(Path("tuned").glob("*/*.json"))) == 1


def test_cache_counts_and_clears(command, monkeypatch):
    monkeypatch.setenv("KGEN_CACHE_DIR", "[bold]")
    kgen.op("cleared[i] = kept[i] + 41")([1])
    assert command("cache").startswith("[bold]: 1 program,")
    assert "deleted 1 program" in command("cache --clear")
    assert "0 programs" in command("cache")


def test_devices_marks_the_one_in_use(command):
    rows = command("devices").splitlines()[1:]
    (starred,) = (row for row in rows if "*" in row.split()[0])
    assert len(rows) >= len(kgen.devices())
    assert kgen.runtime.default_queue().device.platform.name in starred


def test_python_m_kgen_fails_with_one_message():
    done = subprocess.run([sys.executable, "-m", "kgen", "show", "b[i] = a[i"], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "")
    advice = "It needs a `]`.\nDid you mean `b[i] = a[i]`?\n"
    assert done.stderr == f"NotationError: `[` is never closed\n    b[i] = a[i\n            ^\n{advice}"
