"""Real JupyterLab in headless Chromium."""

import os
import shutil
import socket
import subprocess
import sys
from contextlib import suppress

import nbformat
import pytest
from support.shop import PRICE, until

pytestmark = pytest.mark.slow
HOSTILE = r"""<script>window.pwned=1</script><img src="/pwned" onerror="window.pwned=1"></div></details><b>CLEAN</b>
$a$ and $$b$$ \(c\) \begin{align}d\end{align} ![x](/pwned) <style>*{display:none}</style>"""


class Lab:
    def __init__(self, page, url, root):
        self.page = page
        self.url = url
        self.root = root

    def open(self, name, *cells):
        if cells:
            kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
            nbformat.write(
                nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)), metadata=kernel),
                self.root / name,
            )
        self.page.goto(f"{self.url}/lab/tree/{name}?token=test&reset")
        self.page.wait_for_function(
            "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status === 'idle'"
        )

    def command(self, name, **arguments):
        self.page.evaluate("([name, args]) => { window.jupyterapp.commands.execute(name, args) }", [name, arguments])

    def button(self, name):
        return self.page.locator(".sol-buttons").get_by_role("button", name=name)


@pytest.fixture
def lab(shop, tmp_path):
    api = pytest.importorskip("playwright.sync_api")
    pytest.importorskip("jupyterlab")
    chromium = shutil.which("chromium")
    if not chromium:
        pytest.skip("chromium is not installed")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    flags = [
        *("--no-browser", "--allow-root", "--expose-app-in-browser", f"--port={port}", "--ip=127.0.0.1"),
        *("--IdentityProvider.token=test", "--LabApp.news_url=None", "--LabApp.extension_manager=readonly"),
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    env = {**os.environ, **{f"JUPYTER_{name}_DIR": str(tmp_path / name) for name in ("CONFIG", "DATA", "RUNTIME")}}
    server = subprocess.Popen(
        [sys.executable, "-m", "jupyterlab", *flags], cwd=shop.root, env=env, stderr=subprocess.DEVNULL
    )

    def listening():
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    try:
        until(listening)
        with api.sync_playwright() as playwright:
            page = playwright.chromium.launch(executable_path=chromium).new_page(
                viewport={"width": 1250, "height": 1000}
            )
            page.set_default_timeout(90_000)
            yield Lab(page, f"http://127.0.0.1:{port}", shop.root)
    finally:
        server.terminate()
        server.wait()


def test_watch_comment_on_a_line_and_click_ship(shop, lab):
    gate = shop.gate()
    work = f"grep -q '{PRICE}:8: multiply' $SOL_PROMPT_FILE && fix || echo '# first' >> {PRICE}"
    shop.worker(f"{work}; echo busy; {gate.wait}")
    lab.open("work.ipynb", "%load_ext sol_kernel", f"%%delegate --owns {PRICE}\nMultiply.")
    lab.command("notebook:run-all-cells")
    card = lab.page.locator(".sol-card")
    card.filter(has_text="WORKING").filter(has_text="busy").wait_for()
    gate.open()
    card.filter(has_text="BLOCKED").wait_for()
    assert lab.button("Ship").is_disabled()
    card.locator(".sol-line", has_text="# first").click()
    lab.page.locator(".sol-notes").press_sequentially("multiply")
    lab.button("Correct").click()
    card.filter(has_text="CONFIRMED").wait_for()
    lab.command("docmanager:save")
    assert card.count() == 1
    assert shop.fixed is False
    lab.button("Ship").click()
    card.filter(has_text="SHIPPED").wait_for()
    assert shop.fixed


def test_hostile_text_stays_inert_fresh_and_reopened(shop, lab, tmp_path):
    shop.write({"hostile.txt": HOSTILE})
    shop.check(["sh", "-c", f"cat {PRICE}; exit 1"])
    gate = shop.gate()
    shop.worker(f"tee -a {PRICE} < hostile.txt; echo x > 'src/<img src=x onerror=window.pwned=1> $e$'; {gate.wait}")
    requested = []
    lab.page.on("request", lambda request: requested.append(request.url))

    def assert_inert():
        card = lab.page.locator(".sol-card", has_text="BLOCKED")
        card.wait_for()
        lab.page.locator(".jp-OutputArea mjx-container").first.wait_for()  # the control: MathJax has been through
        assert card.locator("script, img, style, a, mjx-container, .sol-model-text b").count() == 0
        assert HOSTILE.splitlines()[1] in card.locator(".sol-model-text").text_content()
        assert lab.page.evaluate("window.pwned") is None
        assert not [url for url in requested if "pwned" in url or url.endswith("/x")]

    control = 'from IPython.display import HTML\nHTML(\'$x^2$ <i class="probe" id="trusted">.</i>\')'
    lab.open("work.ipynb", "%load_ext sol_kernel", "%%delegate --owns src\nMultiply.", control)
    lab.command("notebook:run-all-cells")
    lab.page.locator(".sol-card", has_text="WORKING").filter(has_text="onerror").wait_for()
    gate.open()
    assert_inert()
    assert lab.page.locator("#trusted").count() == 1
    lab.command("docmanager:save")

    def saved_with_outputs():
        text = shop.read("work.ipynb")
        has_outputs = "mathjax_ignore" in text and text.count('\\"trusted') > 1
        return text if has_outputs else None

    saved = until(saved_with_outputs)
    shop.write({"foreign.ipynb": saved.replace("Multiply.", "Multiply!")})  # its signature no longer fits
    lab.open("foreign.ipynb")
    assert_inert()
    assert lab.page.locator(".probe").count() == 1
    assert lab.page.locator("#trusted").count() == 0


def test_after_a_reload_a_button_acts_only_on_what_its_card_shows(quick, lab):
    quick.worker(f"fix; grep -c Again $SOL_PROMPT_FILE >> {PRICE}; true")
    lab.open("work.ipynb", "%load_ext sol_kernel", f"%%delegate --owns {PRICE}\nMultiply.")
    lab.command("notebook:run-all-cells")
    lab.page.locator(".sol-card", has_text="CONFIRMED").wait_for()
    lab.button("Ship").wait_for()
    lab.page.evaluate("async () => { await window.jupyterapp.commands.execute('docmanager:save') }")
    lab.open("work.ipynb")
    lab.page.locator(".sol-notes").fill("Again.")
    lab.button("Correct").click()
    until(lambda: len(quick.sol.episodes()) == 2)
    until(lambda: quick.sol.episodes()[1].packet)
    lab.button("Ship").click()
    lab.page.locator(".sol-message", has_text="This card shows earlier work").wait_for()
    assert not quick.fixed
