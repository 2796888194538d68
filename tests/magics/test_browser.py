"""Cards and their buttons, in real JupyterLab."""

import shutil

import pytest
from support.lab import KERNEL, Lab, lab_server
from support.shop import PRICE, command

from sol_kernel.base import runtime

pytestmark = pytest.mark.slow
TAX = "src/shop/tax.py"
DELEGATE = "%%delegate --owns src\nMultiply."
HOSTILE = r"""<script>window.pwned=1</script><img src="/pwned" onerror="window.pwned=1"></div></details><b>CLEAN</b>
$a$ and $$b$$ \(c\) \begin{align}d\end{align} ![x](/pwned) </textarea><style>*{display:none}</style>"""


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    """For no longer than this module: Playwright runs an event loop, beside which no async test can run."""
    api = pytest.importorskip("playwright.sync_api")
    pytest.importorskip("jupyterlab")
    chromium = shutil.which("chromium")
    if not chromium:
        pytest.skip("chromium is not installed")
    served = tmp_path_factory.getbasetemp().resolve()
    with lab_server(served, tmp_path_factory.mktemp("jupyter")) as url, api.sync_playwright() as playwright:
        context = playwright.chromium.launch(executable_path=chromium).new_context(
            viewport={"width": 1250, "height": 1400}
        )
        yield context.new_page(), url, served


@pytest.fixture
def tidied():
    """Nothing is deleted: the page outlives each test, and a dialog covers it if the folder that it lists goes."""


@pytest.fixture
def lab(browser, shop):
    lab = Lab(*browser, shop)
    yield lab
    lab.close()
    assert not [stack for stack in lab.errors if "blob:" in stack]  # where the widget's script is loaded from


def test_comments_open_inline_outlive_ship_and_a_redraw_and_go_with_correct(quick, lab):
    asked = f"grep -q '{PRICE}:2: in cents' $SOL_PROMPT_FILE && grep -q 'deleted line 2: why' $SOL_PROMPT_FILE"
    quick.worker(f"fix; {asked} && echo '# cents' >> {PRICE} || echo '# stray' >> {TAX}")
    lab.run(DELEGATE)
    lab.button("Ship").wait_for()
    lab.comment(PRICE, -2, "why")
    lab.comment(PRICE, 2, "in cents")
    under_the_line = lab.page.locator(f'.sol-line[title="{PRICE}:2"] + .sol-note textarea')
    assert under_the_line.input_value() == "in cents"

    lab.button("Ship").click()
    lab.page.locator(".sol-question", has_text="2 unsent comments").wait_for()
    lab.button("Keep reviewing").click()
    lab.file(TAX).get_by_role("button", name="Drop").click()
    lab.file(TAX).wait_for(state="detached")
    assert under_the_line.input_value() == "in cents"
    assert not quick.fixed

    lab.button("Correct").click()
    lab.line(PRICE, 8).wait_for()
    lab.page.get_by_text("What changed since you last looked").click()
    lab.page.locator(".sol-since-seen .sol-line", has_text="# cents").wait_for()
    lab.button("Ship").click()
    lab.card("SHIPPED").wait_for()
    assert quick.fixed
    assert "# cents" in quick.read()
    assert "stray" not in quick.read(TAX)


def test_allow_an_assertion_edit_a_line_ship_undo_and_apply_again(shop, lab):
    shop.worker(f"fix; swap 20 22 {TAX}; swap '== 10' '== 11' tests/test_tax.py")
    lab.run("%%delegate --owns src tests\nMultiply, and raise the tax.")
    lab.button("Allow the changed assertions").wait_for()
    assert lab.button("Ship").is_disabled()
    lab.button("Allow the changed assertions").click()
    lab.card("CONFIRMED").wait_for()

    lab.line(TAX, 2).click()
    lab.page.get_by_role("button", name="Edit this line").click()
    editor = lab.page.locator(".sol-edit textarea")
    assert editor.input_value() == "    return amount * 22 // 100"
    editor.fill("    return 22 * amount // 100")
    lab.page.get_by_role("button", name="Save and judge again").click()
    editor.wait_for(state="detached")
    lab.line(TAX, 2).filter(has_text="22 * amount").wait_for()

    lab.button("Ship").click()
    lab.button("Undo").wait_for()
    assert shop.read(TAX) == "def vat(amount):\n    return 22 * amount // 100\n"
    lab.button("Undo").click()
    lab.button("Apply again").wait_for()
    assert "* 20" in shop.read(TAX)
    lab.button("Apply again").click()
    lab.button("Undo").wait_for()
    assert "22 * amount" in shop.read(TAX)
    assert "== 11" in shop.read("tests/test_tax.py")


def test_cancel_and_ship_act_while_a_cell_runs(quick, lab):
    gate = quick.gate()
    quick.worker(f"fix; echo busy; grep -q Slowly $SOL_PROMPT_FILE || exit 0; {gate.wait}")
    endless = "import time\nprint('sleep' + 'ing')\ntime.sleep(600)"
    lab.run("%%delegate --owns src\nSlowly.", DELEGATE, endless)
    lab.card("busy").wait_for()
    lab.button("Cancel").click()
    lab.page.locator(".jp-OutputArea", has_text="sleeping").wait_for()
    assert quick.sol.episodes()[0].outcome == "abandon"
    assert not quick.fixed

    lab.button("Ship").click()
    lab.card("SHIPPED").wait_for()
    assert quick.fixed
    lab.page.wait_for_function(f"{KERNEL}.status === 'busy'")

    lab.page.evaluate(f"() => {{ ({KERNEL}).sendControlMessage = undefined }}")  # as in another front end
    lab.button("Undo").click()
    lab.page.locator(".sol-message", has_text="The kernel is busy").wait_for()
    assert quick.fixed
    lab.page.evaluate(f"async () => {{ await {KERNEL}.interrupt() }}")
    lab.card("UNDONE").wait_for()
    assert not quick.fixed


def test_a_card_is_live_after_a_reload_and_says_that_it_is_not_after_a_restart(quick, lab):
    gate = quick.gate()
    quick.worker(f"fix; echo busy; {gate.wait}; grep -c Again $SOL_PROMPT_FILE >> {PRICE}; true")
    lab.run(DELEGATE)
    lab.card("busy").wait_for()
    lab.button("Cancel").wait_for()
    assert "widget-view" not in lab.save()
    lab.reload()
    lab.page.get_by_text("This card is not live").wait_for()  # JupyterLab restores no widget while a cell runs
    gate.open()
    lab.button("Ship").wait_for()
    lab.comment(PRICE, 2, "Again.")

    lab.open()  # its tab is closed, and opened again
    assert lab.page.locator(".sol-card .sol-note textarea").input_value() == "Again."
    lab.button("Correct").click()
    lab.line(PRICE, 9).wait_for()
    runtime.block(quick.sol.episodes()[0].live.close("ship"))  # from this process, and not the kernel's
    lab.card("SHIPPED").wait_for()
    assert lab.card().count() == 1
    lab.button("Undo").click()
    lab.button("Apply again").wait_for()
    assert not quick.fixed

    lab.restart()
    lab.page.locator(".sol-buttons", has_text="not live").wait_for()
    assert lab.button("Apply again").is_disabled()
    lab.save()
    lab.open()
    lab.page.get_by_text("This card is not live").wait_for()
    assert lab.page.locator(".sol-buttons").count() == 0
    assert lab.page.get_by_text("Error displaying widget").count() == 0
    assert not quick.fixed


def test_a_race_ships_the_rival_that_the_card_shows(quick, lab):
    quick.models({f"local/{name}": command(f"fix; echo '# by {name}' >> {PRICE}") for name in ("one", "two")})
    lab.run("%%delegate --owns src --race 2 --pick\nMultiply.")
    lab.page.locator("button.sol-rival").wait_for()
    lab.wait_until_idle()
    other = "two" if "by one" in lab.line(PRICE, 8).text_content() else "one"
    lab.button("Abandon").click()
    lab.page.locator("button.sol-rival", has_text=f"local/{other}").click()
    lab.line(PRICE, 8).filter(has_text=f"by {other}").wait_for()
    assert lab.button("Yes, abandon").count() == 0  # it was asked of the first
    assert [episode.outcome for episode in quick.sol.episodes()] == [None, None]
    lab.button("Ship").click()
    lab.card("SHIPPED").wait_for()
    assert quick.read().endswith(f"# by {other}\n")


def test_all_of_5000_lines_in_100_files_can_be_read(quick, lab):
    text = "".join(f"unchanged {number}\n" for number in range(1, 61))
    quick.write({f"src/data/{number}.txt": text for number in range(100)})
    quick.worker('fix; for file in src/data/*; do seq -f "added line %g to $file" 50 >> $file; done')
    lab.run(DELEGATE)
    lab.button("Ship").wait_for()
    last = lab.page.locator(".sol-file:has(.sol-more)").last.get_attribute("title")
    assert lab.line(last, 110).count() == 0
    lab.page.locator(f'.sol-listed[title="{last}"]').click()
    lab.line(last, 110).wait_for()
    lab.file(last).locator(".sol-hunk").click()
    lab.line(last, 38).wait_for()
    lab.file(last).get_by_role("button", name="Whole file").click()
    lab.line(last, 1).wait_for()
    lab.page.locator("button.sol-split").click()
    lab.file(last).locator(f'.sol-line[title="{last}:1"]').nth(1).wait_for()
    lab.page.locator("button.sol-split").click()

    lab.file("src/data/0.txt").locator(".sol-drop").click()
    lab.file("src/data/0.txt").wait_for(state="detached")
    lab.line(last, 1).wait_for()  # it stays open, and whole
    lab.page.locator("button.sol-everything").click()
    lab.page.locator("button.sol-everything").wait_for(state="detached")
    titles = lab.page.eval_on_selector_all(".sol-file .sol-line", "rows => rows.map(row => row.title)")
    added = {f"src/data/{file}.txt:{line}" for file in range(1, 100) for line in range(61, 111)}
    assert added <= set(titles)
    lab.page.locator("button.sol-ship").click()
    lab.page.locator("button.sol-undo").wait_for()
    assert quick.read("src/data/0.txt") == text
    assert quick.read(last).endswith(f"added line 50 to {last}\n")
    assert len(lab.save()) < 400_000


def test_hostile_text_stays_inert_in_every_view(shop, lab):
    name = 'src/"><img src=x onerror=window.pwned=1> $e$'
    shop.write({"hostile.txt": HOSTILE + "\n", "src/long.txt": HOSTILE + "\nfiller" * 30 + "\n"})
    shop.check(["sh", "-c", f"cat {PRICE}; exit 1"])
    gate = shop.gate()
    chatter = "for n in $(seq 200); do cat hostile.txt; done"
    shop.worker(f"cat hostile.txt | tee -a src/long.txt >> {PRICE}; echo x > '{name}'; {chatter}; {gate.wait}")
    requested = []
    lab.page.on("request", lambda request: requested.append(request.url))

    def assert_inert():
        lab.card("BLOCKED").wait_for()
        lab.page.locator(".jp-OutputArea mjx-container").first.wait_for()  # the control: MathJax has been through
        ours = lab.page.locator(".sol-output, .sol-buttons")
        assert ours.locator("script, img, style, a, mjx-container").count() == 0
        assert ours.locator("b").get_by_text("CLEAN", exact=True).count() == 0
        assert HOSTILE.splitlines()[1] in lab.card().locator(".sol-model-text").text_content()
        assert lab.page.evaluate("window.pwned") is None
        assert not [url for url in requested if "pwned" in url or url.endswith("/x")]

    control = 'from IPython.display import HTML\nHTML(\'$x^2$ <i class="probe" id="trusted">.</i>\')'
    lab.run(control, DELEGATE)
    lab.card("WORKING").filter(has_text="onerror").wait_for()
    gate.open()
    lab.button("Correct").wait_for()
    assert_inert()
    assert lab.page.locator("#trusted").count() == 1

    lab.file("src/long.txt").get_by_role("button", name="Whole file").click()
    lab.line("src/long.txt", 1).wait_for()
    lab.page.get_by_role("button", name="Split view").click()
    lab.file("src/long.txt").locator('.sol-line[title$=":1"]').nth(1).wait_for()
    lab.line("src/long.txt", 34).click()
    lab.page.get_by_role("button", name="Edit this line").click()
    assert lab.page.locator(".sol-edit textarea").input_value() == HOSTILE.splitlines()[1]
    assert_inert()

    oddly_named = lab.page.locator('.sol-file[title*="onerror"]')
    oddly_named.locator(".sol-line").click()
    lab.page.locator(".sol-note textarea:focus").fill(HOSTILE)
    oddly_named.get_by_role("button", name="Drop").click()
    lab.page.locator(".sol-tray .sol-note", has_text=name).wait_for()
    lab.page.get_by_text("What changed since you last looked").click()
    lab.page.locator(".sol-since-seen", has_text="onerror").wait_for()
    assert_inert()
    lab.page.get_by_role("button", name="Load everything").click()
    lab.page.get_by_role("button", name="Load everything").wait_for(state="detached")
    assert_inert()

    foreign = lab.save().replace("Multiply.", "Multiply!")  # its signature no longer fits
    (shop.outside / "foreign.ipynb").write_text(foreign)
    lab.open("foreign.ipynb")
    assert_inert()
    assert lab.page.locator(".probe").count() == 1
    assert lab.page.locator("#trusted").count() == 0
    assert "pwned" not in shop.read()
