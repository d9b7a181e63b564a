"""The notebooks run, and what they store is fit to publish."""

import os
import re
import subprocess
from importlib.util import find_spec
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOKS = sorted((Path(__file__).parents[2] / "notebooks").glob("*.ipynb"))
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def outcomes(notebook):
    """For each code cell, the names of its errors and the kinds of thing that it displays."""
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    return [[out.get("ename") or sorted(out.data) for out in cell.outputs if "text" not in out] for cell in cells]


def runs_opencl_from_c(folder):
    probe = "#include <CL/cl.h>\nint main(void) { cl_platform_id id; return clGetPlatformIDs(1, &id, 0) != 0; }"
    (folder / "probe.c").write_text(probe)
    return subprocess.run("cc probe.c -o probe -lOpenCL && ./probe", shell=True, cwd=folder).returncode == 0


@each_notebook
def test_it_runs_and_displays_what_is_stored(path, tmp_path, monkeypatch):
    if path.stem.endswith("export") and not os.environ.get("CI") and not runs_opencl_from_c(tmp_path):
        pytest.skip("needs a C compiler, the OpenCL headers and a system-wide runtime")
    if "import torch" in path.read_text(encoding="utf-8") and not os.environ.get("CI") and not find_spec("torch"):
        pytest.skip("needs PyTorch")
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    notebook = nbformat.read(path, 4)
    stored = outcomes(notebook)
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    assert outcomes(notebook) == stored
    assert [out for cell in notebook.cells for out in cell.get("outputs", ()) if out.get("name") == "stderr"] == []


@each_notebook
def test_the_stored_outputs_are_small_and_self_contained(path):
    text = re.sub(r"base64,[\w+/=]+", "", path.read_text(encoding="utf-8"))
    assert path.stat().st_size < 500_000
    assert not re.search(r"/(home|root|tmp|work|Users|var)/|site-packages", text)
    assert not re.search(r"""(src|href)=\\?["'](?!data:|#)|url\((?!#)|<script""", text)


@each_notebook
def test_the_manual_explains_every_word_of_the_stored_plan_labels(path):
    manual = "".join((path.parents[1] / "docs" / page).read_text("utf-8") for page in ("jupyter.md", "architecture.md"))
    rows = "".join(line for line in manual.splitlines() if line.startswith("|"))
    labels = re.findall(r"\b\w+ lanes=[\w =]+", path.read_text(encoding="utf-8"))
    words = {word for label in labels for word in re.findall(r"step back|\b[a-z_]+", label)}
    assert words <= set(re.findall(r"`(step back|\w+)[`=]", rows))
