"""The examples in the README, the manual and the docstrings run, and print what they show."""

import doctest
import importlib
import pkgutil
import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from matplotlib import cbook

import kgen
from kgen.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^(?P<skip><!-- not run.*\n)?```(?P<language>\w*)\n(?P<text>(?s:.*?))^```", re.MULTILINE)
NAMES = {"np": np, "kgen": kgen, "ops": kgen.ops, "__name__": "example"}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    shutil.copy(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False), tmp_path / "photo.jpg")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    monkeypatch.setenv("KGEN_TUNING_DIR", str(tmp_path / "tuning"))


def check(example):
    report = []
    doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS).run(
        example, out=report.append, clear_globs=False
    )
    assert not report, "".join(report)


def run_commands(text):
    for line in re.findall(r"^(?:\$ )?kgen (.*)", text.replace("\\\n", " "), re.MULTILINE):
        arguments = shlex.split(line, comments=True)
        result = CliRunner().invoke(main, arguments + ["--budget", "1e-9"] * (arguments[0] == "tune"))
        assert result.exit_code == 0, f"kgen {line}\n{result.output}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_of_a_page(page):
    names, content = dict(NAMES), page.read_text(encoding="utf-8")
    for block in BLOCK.finditer(content):
        text, line = block["text"], content.count("\n", 0, block.start("text"))
        if block["skip"]:
            continue
        if named := re.match(r"# (\w+\.\w+)\n", text):
            Path(named[1]).write_text(text, encoding="utf-8")
        if text.startswith(">>>"):
            example = doctest.DocTestParser().get_doctest(text, names, page.name, str(page), line)
            check(example)
            names = example.globs
        elif block["language"] == "python":
            exec(compile("\n" * line + text, page, "exec"), names)
        elif block["language"] in ("sh", "bash", "shell", "console"):
            run_commands(text)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_of_a_page(page):
    prose = re.sub(r"`[^`\n]*`", "", BLOCK.sub("", page.read_text(encoding="utf-8")))
    links = re.findall(r"\]\((?!https?:)([^)#]+)[^)]*\)", prose)
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_maps_in_the_tables_of_the_notation_page():
    page = (ROOT / "docs" / "notation.md").read_text(encoding="utf-8")
    recipes = re.findall(r"^\| [A-Z][a-z ]+ \| `([^`]*out\[[^`]*)` \|$", page, re.MULTILINE)
    ranges = re.findall(r"^\| `(out\[[^`]*)` \| (\d+) \|$", page, re.MULTILINE)
    assert recipes and all(map(kgen.op, recipes))
    assert ranges and all(len(kgen.op(text).reference(np.arange(7))) == int(count) for text, count in ranges)


def test_the_maps_in_the_recipes_equal_the_numpy_beside_them():
    page, a = (ROOT / "docs" / "recipes.md").read_text(encoding="utf-8"), np.arange(60).reshape(4, 5, 3) ** 2 % 17
    rows = re.findall(r"^\| [\w ]+ \| `([^`]+)` \| `([^`]+)` \|$", page, re.MULTILINE)
    assert rows and all(
        np.array_equal(kgen.op(text).reference(a), eval(code, {**NAMES, "a": a})) for code, text in rows
    )


def docstrings():
    for found in pkgutil.walk_packages(kgen.__path__, "kgen."):
        if found.name.startswith("kgen.jit.pytorch"):  # It needs PyTorch, and has no examples.
            continue
        examples = doctest.DocTestFinder().find(importlib.import_module(found.name), extraglobs=NAMES)
        yield from (example for example in examples if example.examples)


DOCSTRINGS = list(docstrings())


@pytest.mark.parametrize("example", DOCSTRINGS, ids=lambda example: example.name)
def test_the_example_in_a_docstring(example):
    check(example)


def test_every_operator_has_an_example():
    shown = {example.name.rpartition(".")[2] for example in DOCSTRINGS if example.name.startswith("kgen.ops.")}
    assert shown >= {getattr(kgen.ops, name).name for name in kgen.ops.__all__}


def test_the_demo_agrees_with_numpy_and_draws():
    demo = runpy.run_path(str(ROOT / "examples" / "demo.py"))["main"]
    result = CliRunner().invoke(demo, ["--tiles", "0", "-o", "demo.png"], catch_exceptions=False)
    assert "results equal NumPy's" in result.output
    assert Path("demo.png").read_bytes().startswith(b"\x89PNG")


def test_the_clip_example_agrees_with_pillow_and_reports():
    example = runpy.run_path(str(ROOT / "examples" / "clip.py"))["main"]
    result = CliRunner().invoke(example, ["photo.jpg", "--rounds", "1"], catch_exceptions=False)
    assert "within one grey level" in result.output and "600x512" in result.output
