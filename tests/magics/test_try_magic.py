import pytest
from support.shop import PRICE, TASK, until
from support.spending import writing

pytestmark = pytest.mark.slow


def test_try_from_a_notebook(quick, kernel):
    kernel.run("%load_ext sol_kernel\nlines = [(2, 3)]")
    assert "shown no episode" in kernel.attempt("%%try\n1").text
    kernel.run(f"%%delegate --owns {PRICE} --out episode\n{TASK}")
    for flags, words in (("--base --both", "not the two"), ("--vars nope", "not defined"), ("", "needs the code")):
        assert words in kernel.attempt(f"%%try {flags}\n{flags and 1}").text

    both = kernel.attempt("# Compare.\n%%try --both --vars lines\nfrom shop.price import total\nprint(total(lines))")
    (bundle,) = both.outputs.values()
    assert [part.split("\n")[1] for part in bundle["text/plain"].split("BEGIN MODEL TEXT")[1:]] == ["2", "6"]
    assert bundle["text/html"].count("sol-model-text") == 2

    request = kernel.client.execute("%%try\nprint('so far')\nopen('begun', 'w')\nwhile True: pass")
    until(lambda: list(quick.home.glob("cache/checkouts/*/runs/*/slot/files/begun")))
    kernel.manager.interrupt_kernel()
    interrupted = kernel.collect(request)
    assert not interrupted.ok
    assert "so far" in interrupted.text
    kernel.run("%%try --out result\ntotal(lines)")
    assert kernel.run("result.text") == "'6'"

    completing = "[c for c in get_ipython().complete(None, {!r})[1]]"
    assert kernel.run(completing.format("%%try --vars lines epi")) == "['episode']"
    assert "ep-" in kernel.run(completing.format("%%try e"))
    assert "--both" in kernel.run("%%try?")
    kernel.run("%verdict ship")
    assert quick.fixed


NOTEBOOK = """
%load_ext sol_kernel
import dataclasses, sol_kernel
RATE = 2

@dataclasses.dataclass
class Line:
    price: int

def fee(amount):
    return amount * RATE

def fees(lines):
    return [fee(line.price) for line in lines]

lines = [Line(1)]
old = fee
"""


def tried(kernel, flags, code):
    kernel.run(f"%%try --out result {flags}\n{code}")
    return kernel.run("print(result.text, end='')")


def test_a_rewrite_is_defined_in_its_kernel_and_takes_the_notebooks_objects(shop, kernel):
    shop.worker(writing("def fee(amount):\n    return amount * 20\n", "cell.py"))
    kernel.run(NOTEBOOK)
    kernel.run("episode = await sol_kernel.attach().rewrite(fee, 'Tidy it.', same_on=[(1,)])\nawait episode.wait()")
    assert tried(kernel, "--base", "fee(1)") == "2"
    assert tried(kernel, "--vars fees Line", "fee(1), fees([Line(2)]), 'RATE' in globals()") == "(20, [40], False)"
    assert tried(kernel, "--vars lines", "isinstance(lines[0], Line)") == "True"
    assert tried(kernel, "--vars old", "fee(1), old(1)") == "(20, 2)"
