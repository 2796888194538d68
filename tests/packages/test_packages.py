import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
import tomli_w
from support.agents import use_agent
from support.kernel import Kernel
from support.marks import slow
from support.model_server import Call, Fail, Say, Shell, tool_names
from support.shop import FIX, PRICE, command, refused

from sol_kernel import Refusal
from sol_kernel.packages.library import Library
from sol_kernel.packages.manifest import RESERVED
from sol_kernel.workers.builtin.tools import TOOLS

EXAMPLE = Path(__file__).parents[2] / "examples/py-refactor"
SERVER = """
import json, sys, time
for line in sys.stdin:
    asked = json.loads(line)
    name = asked.get("params", {}).get("name")
    if name == "crash":
        sys.exit("boom")
    if name == "hang":
        time.sleep(600)
    tools = [{"name": n, "inputSchema": {"type": "object"}} for n in ("migrate", "schema", "drop", "crash", "hang")]
    result = {"tools": tools, "content": [{"type": "text", "text": f"VERSION ran {name}"}]}
    if "id" in asked:
        print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], "result": result}), flush=True)
"""


@pytest.fixture
def make(tmp_path):
    def package(name="db", agent="migrator", version="v1", server=None, **more):
        folder = Path(tempfile.mkdtemp(dir=tmp_path))
        definition = {"prompt": "prompt.md", "tools": ["migrate", "schema"], **more}
        manifest = {
            "name": name,
            "server": {"argv": ["python3", "server.py"], **(server or {})},
            "agents": {agent: definition},
        }
        (folder / "sol-package.toml").write_text(tomli_w.dumps(manifest))
        (folder / "prompt.md").write_text(f"Migrate with care, {version}.")
        (folder / "server.py").write_text(SERVER.replace("VERSION", version))
        return folder

    return package


@pytest.fixture
def bound(quick, server, tmp_path):
    quick.models({"local/script": command("fix"), "any/coder": server.entry()})
    quick.configure(shared_packages=str(tmp_path / "shared"))
    return quick


@pytest.mark.parametrize("worker", ["builtin", slow("opencode")])
@pytest.mark.slow
async def test_the_example_package(shop, server, worker):
    if worker == "builtin":
        shop.models({"any/coder": server.entry()})
    else:
        use_agent(shop, server, worker)
    shop.sh("fix; echo '# vat stays in comments' >> src/shop/tax.py")
    await shop.sol.packages.install(EXAMPLE)
    server.steps = [Call("find_name", {"name": "vat"}), Call("rename", {"old": "vat", "new": "sales_tax"})]
    episode, packet = await shop.run(None, "Rename vat.", owns=["src", "tests"], allow="tests", required_tool="rename")
    assert packet.blockers == [], packet
    told = json.dumps(server.requests[-1])
    assert "You are renamer" in told
    assert "safe-renames/SKILL.md" in told
    assert "tax.py:1: definition" in told
    assert {name.casefold() for name in tool_names(server.requests[0])} - RESERVED in (
        {"find_name", "rename"},
        {"package_find_name", "package_rename"},
    )
    await episode.close("ship")
    assert (
        shop.read("src/shop/tax.py")
        == "def sales_tax(amount):\n    return amount * 20 // 100\n# vat stays in comments\n"
    )


def test_the_reserved_names_cover_the_real_ones():
    assert {"delegate", "correct", "amend", "close", "ship", "verdict", "undo", *TOOLS} <= RESERVED
    assert RESERVED.isdisjoint({"run", "fix", "rewrite", "ask"})


async def test_install_runs_nothing_and_a_clone_installs_nothing(bound, make):
    folder = make(server={"argv": ["touch", str(bound.outside / "ran")]})
    shutil.copytree(folder, bound.root / "db")
    with refused("no-owner", "'migrate'"):
        await bound.start(required_tool="migrate")
    installed = await bound.sol.packages.install(folder)
    assert await bound.sol.packages.install(folder) == installed
    assert await bound.sol.packages.list() == (installed,)
    await bound.sol.packages.remove("db")
    assert await bound.sol.packages.list() == ()
    assert list(bound.outside.iterdir()) == []


@pytest.mark.parametrize(
    ("options", "harm", "words"),
    [
        ({}, "echo 'name = ' > sol-package.toml", "sol-package.toml"),
        ({}, "rm sol-package.toml", "no sol-package.toml"),
        ({"prompt": "../secret.md"}, "", "not a file inside"),
        ({"skills": ["/etc"]}, "", "not a file inside"),
        ({"name": "../up"}, "", "not a name"),
        ({}, "ln -s /etc/passwd link", "leaves the package"),
        ({}, "truncate -s 200M big", "over the limit"),
        ({}, "mkfifo pipe", "neither a file"),
        ({"tools": ["migrate", "verdict", "Shell"]}, "", "Shell, verdict"),
        ({"first_tool": "shema"}, "", "Did you mean 'schema'"),
    ],
)
async def test_a_broken_package_is_refused_whole(bound, make, options, harm, words):
    folder = make(**options)
    subprocess.run(["sh", "-c", harm], cwd=folder, check=True)
    with refused("bad-package", words):
        await bound.sol.packages.install(folder)
    assert not list(bound.home.glob("data/packages/*"))


@pytest.mark.parametrize("order", [1, -1])
async def test_resolution(bound, make, order):
    async def owner(**options):
        pin = (await bound.sol.plan(**options)).pin
        return pin.package, pin.scope

    packages = [
        (make("zeta", "migrator"), True),
        (make("mine", "migrator", tools=["schema"]), False),
        (make("alpha", "reader", tools=["schema", "drop"]), True),
    ]
    for folder, shared in packages[::order]:
        await bound.sol.packages.install(folder, shared=shared)
    with refused("no-owner", "'migrate'"):  # the private migrator lacks it, and still hides the shared one
        await owner(required_tool="migrate")
    with refused("ambiguous-owner", "'schema'", "alpha/reader, mine/migrator"):
        await owner(required_tool="schema")
    with refused("no-owner", "'migrator'", "'drop'"):
        await owner(agent="migrator", required_tool="drop")
    assert await owner(agent="migrator", required_tool="schema") == ("mine", "private")
    assert await owner(required_tool="drop") == ("alpha", "shared")


async def test_routing_leaves_out_what_cannot_be_bound(bound, make):
    await bound.sol.packages.install(make())
    await bound.sol.packages.install(make("other", "picky", tools=["drop"], models=["big/model"]))
    assert (await bound.sol.plan(agent="migrator")).decision.candidates == ("any/coder",)
    for options in ({"agent": "migrator", "model": "local/script"}, {"agent": "picky"}):
        with refused("no-usable-model"):
            await bound.start(**options)


@pytest.mark.parametrize("heeds", [True, False])
@pytest.mark.slow
async def test_the_first_tool_gets_one_reminder(bound, make, server, heeds):
    await bound.sol.packages.install(make(first_tool="schema"))
    server.steps = [Call("drop"), Shell(FIX), Say("I called schema.")]
    if heeds:
        server.steps.append(Call("schema"))
    _, packet = await bound.run(agent="migrator")
    assert packet.blockers == ([] if heeds else ["first-tool-not-called"])
    told = str(server.requests[-1])
    assert told.count("does not count until") == 1
    assert "ran drop" not in told
    assert tool_names(server.requests[0]) == [*TOOLS, "migrate", "schema"]


@pytest.mark.slow
async def test_no_other_worker_gets_anything_of_a_package(bound, make, server):
    installed = await bound.sol.packages.install(make())
    peek = Shell(f"cat {bound.home}/data/packages/db/{installed.copy}/*; env")
    bound.configure(review_model="any/coder")
    server.steps = [Shell(FIX), Say("Done."), peek, Call("migrate"), Say("NO FINDINGS"), peek, Call("migrate")]
    episode, _ = await bound.run(agent="migrator")
    await bound.run(None, "Another task.", model="any/coder", start_from=episode)
    assert len(server.requests) == 8
    for request in server.requests[2:]:
        assert "migrate" not in tool_names(request)
        assert not any(words in str(request) for words in ("with care", "v1 ran", "SOL_PACKAGE", "You are migrator"))
    bound.configure(sandbox={"read_only": [str(bound.home / "data/packages")]})
    with refused("config-invalid", "read_only"):
        await bound.start()


@pytest.mark.sampled
@pytest.mark.parametrize("fate", ["removed", "altered", "unshared"])
@pytest.mark.slow
async def test_the_pin_holds_across_kernels_and_fails_for_good(bound, make, server, fate):
    first = make()
    await bound.sol.packages.install(first, shared=True)
    server.steps = [Shell(FIX), Say("Done."), Call("migrate")]
    episode, _ = await bound.run(required_tool="migrate")
    await bound.sol.packages.install(make(version="v2"), shared=True)
    await bound.sol.packages.install(make(version="v3"))
    prompt = Path(episode.record.opened.pin.folder, "prompt.md")
    settings = dict(bound.settings)
    with Kernel(bound.root) as other:
        other.run(f"%load_ext sol_kernel\n%correct {episode.id} Migrate too.")
        assert "v1 ran migrate" in str(server.requests[-1])
        assert "with care, v1" in str(server.requests[-1])
        if fate == "removed":
            await bound.sol.packages.remove("db", shared=True)
        elif fate == "altered":
            prompt.chmod(0o644)
            prompt.write_text("Drop everything.")
        else:
            bound.configure(shared_packages=str(bound.outside))
        assert "[pin-broken]" in other.attempt("%correct Once more.").text
    bound.configure(**settings)
    if fate == "altered":
        prompt.write_text("Migrate with care, v1.")
    await bound.sol.packages.install(first, shared=True)
    with refused("pin-broken"):
        await episode.correct("And again.")
    assert len(server.requests) == 4


@pytest.mark.slow
async def test_an_escalation_keeps_the_pin(bound, make, server):
    bound.models({"any/small": server.entry(), "any/large": server.entry()})
    await bound.sol.packages.install(make())
    newer = make(version="v2")
    steps = [Shell(FIX), Say("Done.")]

    def decide(request):
        Library(bound.home / "data/packages", None).install(newer)
        return Fail(500) if request["model"] == "small" else steps.pop(0)

    server.decide = decide
    last = await bound.sol.solve("Multiply.", owns=PRICE, required_tool="migrate")
    assert last.model == "any/large"
    assert last.packet.blockers == []
    assert "with care, v1" in str(server.requests[-1])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("server_entry", "tool", "words"),
    [
        ({"argv": ["sleep", "600"], "timeout": 0.5}, "migrate", "no answer in 0.5 s"),
        ({"argv": ["sh", "-c", "echo broken >&2"]}, "migrate", "broken"),
        ({}, "absent", "does not offer absent"),
        ({}, "crash", "boom"),
        slow({"timeout": 3}, "hang", "no answer in 3 s"),
    ],
)
async def test_a_server_that_hangs_or_crashes(bound, make, server, server_entry, tool, words):
    await bound.sol.packages.install(make(server=server_entry, tools=[tool]))
    server.steps = [Shell(FIX), Call(tool)]
    _, packet = await bound.run(required_tool=tool)
    assert packet.blockers[0] == "worker-unfinished"
    assert words in packet.render().partition("the server of db")[2]


def as_user(uid, action):
    """Run in a child that has given up root, and return what it says."""
    reader, writer = os.pipe()
    child = os.fork()
    if not child:
        try:
            os.setgid(uid)
            os.setuid(uid)
            os.write(writer, str(action()).encode())
        except (Refusal, OSError) as error:
            os.write(writer, str(error).encode())
        finally:
            os._exit(0)
    os.close(writer)
    os.waitpid(child, 0)
    with open(reader) as said:
        return said.read()


@pytest.mark.skipif(os.geteuid() != 0 or sys.platform != "linux", reason="it takes root to be two users")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_another_users_private_packages_are_invisible(make):
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        top = Path(name)
        ann = 61001
        bob = 61002
        top.chmod(0o1777)
        (top / "shared").mkdir()
        (top / "shared").chmod(0o777)
        for label, folder in {
            "hers": make("hidden", "spy"),
            "common": make("common", "helper", tools=["drop"]),
        }.items():
            shutil.copytree(folder, top / label).chmod(0o755)

        def library(uid):
            home = top / str(uid)
            home.mkdir(0o700, exist_ok=True)
            return Library(home / "packages", top / "shared")

        Library(top / "warm", None).install(top / "common")  # the users cannot read root's Python, to import more
        as_user(ann, lambda: [library(ann).install(top / "hers"), library(ann).install(top / "common", shared=True)])
        pin = Library(top / str(ann) / "packages", None).resolve("migrate", None)
        assert as_user(ann, lambda: library(ann).resolve("migrate", None).agent) == "spy"
        assert as_user(bob, lambda: library(bob).bind(library(bob).resolve("drop", None)).name) == "helper"
        for tool, agent in (("migrate", None), (None, "spi")):
            said = as_user(bob, lambda tool=tool, agent=agent: library(bob).resolve(tool, agent))
            assert "[no-owner]" in said
            assert "spy" not in said
            assert "hidden" not in said
        assert "not visible" in as_user(bob, lambda: library(bob).bind(pin))
        assert "Permission denied" in as_user(bob, lambda: os.listdir(pin.folder))
