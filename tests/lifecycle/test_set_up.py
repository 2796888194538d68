"""A failure of the set-up is named as one, before a worker spends."""

import asyncio
import socket

import pytest
from support.marks import slow
from support.shop import PRICE, QUANTITIES, command, refused, until

PAID = {"local/script": command("fix", price=0.25)}


@pytest.fixture
def database():
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield server.getsockname()[1]


def needs(shop, body):
    shop.write({"tests/test_needs.py": f"import os, socket, subprocess\n\n\ndef test_needs():\n    {body}\n"})
    shop.models(PAID)


def for_this_project(shop, **sandbox):
    shop.configure(projects={str(shop.root): {"sandbox": sandbox}})


def advice_of(packet):
    assert packet.blockers == ["sandbox-lacks"]
    assert packet.facts["cost"] == 0
    assert not packet.diff
    return "\n".join(packet.judgement.findings[0].subjects)


@pytest.mark.slow
async def test_a_port(shop, backend, database):
    needs(shop, f"socket.create_connection(('127.0.0.1', {database})).close()")
    episode, packet = await shop.run()
    assert f"port {database}: add that port to sandbox.ports" in advice_of(packet)
    assert f'[projects."{shop.root}".sandbox]' in packet.render().partition(packet.fence)[0]
    for_this_project(shop, ports=[database])
    assert (await (await episode.correct("Go on.")).wait(120)).grade == "confirmed"


@pytest.mark.slow
async def test_a_server_that_has_stopped_is_not_the_workers_fault(shop, backend):
    shop.sh("fix")
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        needs(shop, f"socket.create_connection(('127.0.0.1', {port})).close()")
        for_this_project(shop, ports=[port])
        assert not (await shop.run(f"swap EUR USD {PRICE}"))[1].blockers
    assert advice_of((await shop.run(f"swap EUR GBP {PRICE}"))[1]) == f"the server on port {port}: start it"


@pytest.mark.slow
async def test_a_variable(shop, monkeypatch):
    needs(shop, "assert os.environ['SHOP_REGION']")
    assert "SHOP_REGION, which is not set here either" in advice_of((await shop.run())[1])
    monkeypatch.setenv("SHOP_REGION", "north")
    assert advice_of((await shop.run())[1]) == "the variable SHOP_REGION: add it to sandbox.env"
    for_this_project(shop, env=["SHOP_REGION"])
    assert (await shop.run())[1].grade == "confirmed"


@pytest.mark.slow
async def test_paths_and_programs(shop, backend, monkeypatch):
    (shop.outside / "rates.csv").write_text("20")
    (shop.outside / "rater").write_text("#!/bin/sh\n")
    (shop.outside / "rater").chmod(0o755)
    monkeypatch.setenv("PATH", str(shop.outside), prepend=":")
    shop.write({"build/table.txt": "1", ".env": "SHOP_TOKEN=kettle-kettle\n"})
    bodies = [
        f"open('{shop.outside}/rates.csv')",
        "open(os.path.abspath('build/table.txt'))",
        "subprocess.run(['rater'])",
        "os.environ['SHOP_TOKEN']",
        "open('nowhere.txt')",
    ]
    needs(shop, "".join(f"{body}\n\n\ndef test_{number}():\n    " for number, body in enumerate(bodies)) + "pass")
    _, packet = await shop.run()
    assert set(advice_of(packet).splitlines()) == {
        f"the path {shop.outside}/rates.csv: add it to sandbox.read_only",
        "the ignored path build/table.txt: add it to sandbox.include_ignored",
        f"the program {shop.outside}/rater: add it to sandbox.read_only",
        "the variable SHOP_TOKEN, from the ignored path .env: add it to sandbox.include_ignored",
    }
    assert "kettle" not in packet.render()


@pytest.mark.slow
async def test_modules(shop, monkeypatch):
    (shop.outside / "ratebook.py").touch()
    monkeypatch.setenv("PYTHONPATH", str(shop.outside))
    shop.write({"requirements.txt": "left-pad>=1\n", "tests/test_a.py": "import left_pad\n"})
    needs(shop, "import ratebook")
    shop.check([shop.python, "-m", "pytest", "-q", "--continue-on-collection-errors"])
    advice = advice_of((await shop.run())[1])
    assert "left_pad, which is declared: install it" in advice
    assert "add PYTHONPATH to sandbox.env, and that folder to sandbox.read_only" in advice


@pytest.mark.parametrize(("known", "options"), [slow(["test_needs"], {}), slow([], {"must_pass": [QUANTITIES]})])
async def test_a_tolerated_test_stops_nothing(shop, database, known, options):
    needs(shop, f"socket.create_connection(('127.0.0.1', {database})).close()")
    shop.check([shop.python, "-m", "pytest", "-q"], known_failures=known)
    assert (await shop.run(**options))[1].grade == "confirmed"


@pytest.mark.slow
async def test_what_the_task_is_to_write_is_no_gap(shop, monkeypatch):
    monkeypatch.setenv("SHOP_REGION", "north")
    shop.write({"src/shop/region.py": "import os\n\n\ndef region():\n    return os.environ['SHOP_REGION']\n"})
    needs(shop, "from shop.region import region; region()\n\n\ndef test_new():\n    import slugs")
    script = 'fix; touch src/slugs.py; swap "environ..SHOP_REGION.." "getenv(\'SHOP_REGION\')" src/shop/region.py'
    _, packet = await shop.run(script, "Fix total(), and make SHOP_REGION optional.", owns=["src"])
    assert packet.grade == "confirmed"


@pytest.mark.slow
async def test_a_correction_after_a_stop_quotes_no_holdout(shop):
    needs(shop, "assert os.environ['SHOP_REGION'] == 'hidden-answer'")
    episode, packet = await shop.run(holdout=["tests/test_needs.py"])
    assert "hidden-answer" in packet.output
    later = await episode.correct("Go on.")
    assert "hidden-answer" not in later.record.rounds[-1].began.feedback


@pytest.mark.slow
async def test_a_judged_change_is_not_blamed(shop, database):
    needs(shop, f"socket.create_connection(('127.0.0.1', {database})).close()")
    shop.sh("save; fix")
    packet = await (await shop.sol.judge()).wait(120)
    assert packet.blockers == ["sandbox-lacks", "tests-still-failing"]


@pytest.mark.slow
async def test_only_the_first_task_waits_for_the_base(shop):
    gate = shop.gate()
    shop.check(["sh", "-c", f"test ! -e slow || {gate.wait}"])
    await shop.run()
    shop.write({"slow": ""})
    episode = await shop.start()
    await asyncio.to_thread(until, lambda: len(shop.events("worked")) == 2)
    gate.open()
    assert not (await episode.wait(120)).blockers


async def test_named_tests_need_a_report(shop):
    shop.check(["grep", "-q", "qty for", PRICE])
    for option in ({"must_pass": [QUANTITIES]}, {"holdout": ["tests/test_price.py"]}):
        with refused("unenforceable", *option):
            await shop.start(**option)
    assert not shop.sol.episodes()
    episode, _ = await shop.run()
    with refused("unenforceable"):
        await episode.amend(must_pass=[QUANTITIES])


async def test_one_projects_section_stops_no_other(shop):
    others = {str(shop.outside): {"sandbox": {"read_onyl": ["/gone"]}}, "~/no/such/project": {"sandbox": {"ports": 0}}}
    own = {f"{shop.root}/": {"Sandbox": {"read-only": str(shop.outside), "memory_mb": 99}}}
    shop.configure(projects=others | own, sandbox={"processes": 77})
    sandbox = (await shop.sol.preflight()).config.sandbox
    assert sandbox.read_only == (str(shop.venv), str(shop.outside))
    assert sandbox.memory_mb == 99
    assert sandbox.processes == 77
    shop.configure(projects={str(shop.root): {"sandbox": {"prots": [1]}}})
    with refused("config-invalid", "sandbox.prots", "ports"):
        await shop.sol.preflight()
