"""Real JupyterLab in headless Chromium."""

import os
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress

import nbformat

from support.shop import until

KERNEL = "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel"


@contextmanager
def lab_server(root, home):
    """Serves the folder `root`, and yields its address. Its kernels get none of the user's keys or settings."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    flags = [
        *("--no-browser", "--allow-root", "--expose-app-in-browser", f"--port={port}", "--ip=127.0.0.1"),
        *("--IdentityProvider.token=test", "--LabApp.news_url=None", "--LabApp.extension_manager=readonly"),
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--ServerApp.jpserver_extensions=jupyter_lsp=False",
        "--ServerApp.jpserver_extensions=jupyterlab=True",
    ]
    env = {name: os.environ[name] for name in ("PATH", "HOME", "LANG", "PYTHONPATH", "TMPDIR") if name in os.environ}
    env |= {f"JUPYTER_{name}_DIR": str(home / name) for name in ("CONFIG", "DATA", "RUNTIME")}
    env |= {"IPYTHONDIR": str(home / "ipython"), "GIT_CONFIG_GLOBAL": os.devnull, "SOL_HOME": str(home / "unused")}
    # Or a question about news would cover a corner of the notebook.
    settings = home / "CONFIG/lab/user-settings/@jupyterlab/apputils-extension"
    settings.mkdir(parents=True)
    (settings / "notification.jupyterlab-settings").write_text('{"fetchNews": "false"}')
    command = [sys.executable, "-m", "jupyterlab", *flags]
    server = subprocess.Popen(command, cwd=root, env=env, stderr=subprocess.DEVNULL)

    def listening():
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    try:
        until(listening)
        yield f"http://127.0.0.1:{port}"
    finally:
        server.terminate()
        server.wait()


class Lab:
    """One tab, with notebooks that work on one shop."""

    def __init__(self, page, url, served, shop):
        self.page = page
        self.errors = []  # of scripts on the page
        self._url = url
        self._shop = shop
        self._folder = shop.outside.relative_to(served)
        page.set_default_timeout(90_000)
        page.on("pageerror", lambda error: self.errors.append(error.stack))

    def run(self, *cells):
        """Open a new notebook, and start all its cells."""
        shop = self._shop
        start = f"%env SOL_HOME={shop.home}\n%cd -q {shop.root}\n%load_ext sol_kernel"
        notebook = nbformat.v4.new_notebook(
            cells=[nbformat.v4.new_code_cell(cell) for cell in (start, *cells)],
            metadata={"kernelspec": {"name": "python3", "display_name": "Python 3"}},
        )
        nbformat.write(notebook, shop.outside / "work.ipynb")
        self.open()
        self.page.evaluate("() => { window.jupyterapp.commands.execute('notebook:run-all-cells') }")

    def open(self, name="work.ipynb"):
        """Open it in place of the notebook that is open. The page is loaded only once, because that is slow."""
        if self.page.url == "about:blank":
            self.reload(name)
        else:
            self._close_notebooks()
            opening = "async (path) => { await window.jupyterapp.commands.execute('docmanager:open', { path }) }"
            self.page.evaluate(opening, f"{self._folder}/{name}")
        self.wait_until_idle()

    def reload(self, name="work.ipynb"):
        self.page.goto(f"{self._url}/lab/tree/{self._folder}/{name}?token=test&reset")

    def wait_until_idle(self):
        self.page.wait_for_function(f"{KERNEL}?.status === 'idle'")

    def save(self):
        """Return the notebook's text."""
        self.page.evaluate("async () => { await window.jupyterapp.shell.currentWidget.context.save() }")
        return (self._shop.outside / "work.ipynb").read_text()

    def restart(self):
        self.page.evaluate("async () => { await window.jupyterapp.shell.currentWidget.sessionContext.restartKernel() }")

    def card(self, text=""):
        return self.page.locator(".sol-card", has_text=text)

    def button(self, name):
        return self.page.locator(".sol-buttons").get_by_role("button", name=name, exact=True)

    def file(self, path):
        return self.page.locator(f'.sol-file[title="{path}"]')

    def line(self, path, number):
        return self.file(path).locator(f'.sol-line[title="{path}:{number}"]').last

    def comment(self, path, number, text):
        self.line(path, number).click()
        self.page.locator(".sol-note textarea:focus").press_sequentially(text)

    def _close_notebooks(self):
        self.page.evaluate("() => { for (const tab of [...window.jupyterapp.shell.widgets('main')]) tab.dispose() }")

    def close(self):
        self._close_notebooks()
        request = self.page.context.request
        headers = {"Authorization": "token test"}
        for session in request.get(f"{self._url}/api/sessions", headers=headers).json():
            request.delete(f"{self._url}/api/sessions/{session['id']}", headers=headers)
