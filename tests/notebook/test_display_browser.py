"""Pictures in a real browser, and in JupyterLab."""

import base64
import io
import json
import os
import re
import shutil
import subprocess
import sys
import time

import nbformat
import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

import kgen
from kgen.tuning import Benchmark

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET)


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_hovering_lights_up_sources_and_destinations(browser, tmp_path, theme):
    kgen.op("out[2y + d, x // 2] += in[y, x] for d < 2").show((2, 4)).save(tmp_path / "map.html")
    page, requests = browser.new_page(color_scheme=theme, java_script_enabled=False), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((tmp_path / "map.html").as_uri())
    cells = {
        link.get_attribute("xlink:title").partition("]")[0] + "]": link.locator("rect").bounding_box()
        for link in page.locator("a").all()
    }

    def colors():
        screen = np.asarray(Image.open(io.BytesIO(page.screenshot())).convert("RGB"), int)
        return {name: screen[int(box["y"]) + 5, int(box["x"]) + 6] for name, box in cells.items()}

    def lit_by(name):
        page.mouse.move(cells[name]["x"] + 13, cells[name]["y"] + 13)
        return {name for name, color in colors().items() if np.abs(color - before[name]).max() < 4}

    before = colors()
    assert np.array_equal(before["in[1, 2]"], before["out[3, 1]"]) and np.ptp(before["in[1, 2]"]) > 30
    assert lit_by("in[1, 2]") == {"in[1, 2]", "out[2, 1]", "out[3, 1]"}
    assert lit_by("out[1, 0]") == {"out[1, 0]", "in[0, 0]", "in[0, 1]"}
    assert [url for url in requests if not url.startswith(("data:", "file:"))] == []


def test_no_view_shrinks_its_text_or_overflows_a_narrow_page(browser):
    turn = kgen.op("out[x, y] = in[y, x]")
    program = turn.lower(kgen.Spec((300, 270), "float32"), target="cpu")
    chart = Benchmark("a long name " * 9, "a device", 10**6, 2e-3, 1e-3).show()
    pictures = [turn.show((9, 18)), turn.show(np.zeros((64, 64), "uint8")), program.show(), chart]
    page = browser.new_page()
    # A widget holds its content in a flex box, and JupyterLab limits the width of images.
    views = [*(picture.html for picture in pictures), program._repr_html_()]
    boxes = (f'<div style="display:flex"><div style="flex:1 1 auto">{view}</div></div>' for view in views)
    page.set_content("<style>img{max-width:100%}</style>" + "".join(boxes))
    for width in (420, 800, 1400):
        page.set_viewport_size({"width": width, "height": 600})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        for source, scale in page.evaluate("[...document.images].map(i => [i.src, i.width / i.naturalWidth])"):
            svg = base64.b64decode(source.partition(",")[2]).decode()
            assert scale * min(map(int, re.findall(r"font(?:-size)?:(\d+)px", svg))) >= 9
    page.set_viewport_size({"width": 420, "height": 600})
    page.locator("a").nth(9 * 18).locator("rect").hover()  # The first cell of the result is reached by scrolling.
    assert page.locator("a:hover").get_attribute("xlink:title") == "out[0, 0] ← in[0, 0]"


@pytest.fixture
def lab(tmp_path):
    """The address of a JupyterLab of its own, on localhost, that serves `tmp_path`."""
    folders = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR")
    options = ["--ip=127.0.0.1", "--port=0", "--no-browser", "--allow-root", "--expose-app-in-browser"]
    options += ["--LabApp.news_url=", "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    options += ["--LabApp.extension_manager=readonly", "--LanguageServerManager.autodetect=False"]
    environment = os.environ | dict.fromkeys(folders, str(tmp_path / "state"))
    with subprocess.Popen([sys.executable, "-m", "jupyterlab", *options], cwd=tmp_path, env=environment) as server:
        try:
            # The server writes this page once it has written its address.
            while not list(tmp_path.glob("state/jpserver-*-open.html")):
                assert server.poll() is None
                time.sleep(0.1)
            found = json.loads(next(tmp_path.glob("state/jpserver-*.json")).read_text())
            yield f"{found['url']}lab/tree/{{}}?token={found['token']}"
        finally:
            server.terminate()


def test_a_reopened_notebook_has_the_explorers_last_picture(browser, lab, tmp_path):
    cell = nbformat.v4.new_code_cell('import kgen\nkgen.op("out[y, 2x] = in[y, x]").explore((2, 3))')
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    nbformat.write(nbformat.v4.new_notebook(cells=[cell], metadata=kernel), tmp_path / "a.ipynb")
    page = browser.new_page(viewport={"width": 800, "height": 1000})
    page.set_default_timeout(120_000)

    def command(name):
        page.evaluate(f"jupyterapp.commands.execute('{name}').then(() => null)")

    page.goto(lab.format("a.ipynb"))
    page.wait_for_function("window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status == 'idle'")
    command("notebook:run-all-cells")
    page.locator(".noUi-handle").first.press("ArrowRight")
    picture = page.locator('img[alt*="to out (3, 6)"]')
    picture.wait_for()
    command("docmanager:save")
    command("kernelmenu:shutdown")
    page.reload()
    page.get_by_text("model not found").wait_for(state="attached")
    expect(page.get_by_text("model not found")).to_have_css("font-size", "0px")
    expect(picture).to_be_visible()
    assert page.locator(".kgen-explorer").evaluate("node => node.parentNode.scrollWidth <= node.parentNode.clientWidth")
    page.close()
