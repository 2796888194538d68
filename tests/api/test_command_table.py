"""The one table of commands, and what must stay in step with it."""

import inspect
import pydoc
import subprocess
import sys

import msgspec
import pytest
from sol_kernel_magics.magics import SolMagics
from support.shop import refused

from sol_kernel import Episode, Sol
from sol_kernel.api import arguments
from sol_kernel.api.commands import COMMANDS, MAGICS, SUBCOMMANDS, TOOLS
from sol_kernel.api.options import AMEND_OPTIONS, TASK_OPTIONS, Kind, Option
from sol_kernel.cli.handlers import HANDLERS
from sol_kernel.domain.spec import Spec
from sol_kernel.serving import handlers as serving

NAMES = {option.name for option in TASK_OPTIONS}
each_task_option = pytest.mark.parametrize("option", TASK_OPTIONS, ids=lambda option: option.name)


def test_the_static_type_names_the_options_of_the_table():
    assert set(arguments.Options.__annotations__) == NAMES


def test_a_spec_holds_the_task_and_the_options_of_the_table():
    assert set(Spec.__struct_fields__) == {"task", "draft", "waive", "live", *NAMES}


def test_amend_takes_the_amendable_options():
    parameters = set(inspect.signature(Episode.amend).parameters) - {"self", "replay"}
    assert parameters == {option.name for option in AMEND_OPTIONS}


@each_task_option
def test_an_option_is_checked_into_the_type_of_its_field(option, tmp_path):
    samples = {Kind.NUMBER: 2, Kind.COUNT: 2, Kind.SWITCH: True, Kind.SOURCE: "assert 1", Kind.GRADE: "Confirmed"}
    options = {"owns": "src", option.name: samples.get(option.kind, "word")}
    spec = arguments.make_spec(tmp_path, "A task.", options)
    assert option.name in spec.given
    assert msgspec.json.decode(msgspec.json.encode(spec), type=Spec) == spec


@each_task_option
def test_a_value_of_the_wrong_type_is_refused_by_name(option, tmp_path):
    with refused("bad-input", option.name):
        arguments.make_spec(tmp_path, "A task.", {"owns": "src", option.name: object()})


@pytest.mark.parametrize(("kind", "fit", "unfit"), [(Kind.COUNT, 3, 1.5), (Kind.SWITCH, True, "yes")])
def test_a_new_row_is_checked_by_its_kind(monkeypatch, tmp_path, kind, fit, unfit):
    monkeypatch.setitem(arguments._TASK_OPTIONS, "new", Option("new", kind, None, "a new option"))
    assert arguments.spec_fields(tmp_path, {"new": fit}) == {"new": fit}
    with refused("bad-input", "new cannot be"):
        arguments.spec_fields(tmp_path, {"new": unfit})


def test_the_help_of_delegate_explains_every_option():
    shown = " ".join(pydoc.render_doc(Sol.delegate).split())
    assert "With `replay`" in shown
    for option in TASK_OPTIONS:
        assert f"{option.name}: {option.help}" in shown


def test_every_command_has_its_code_and_all_such_code_a_command():
    assert len({command.name for command in COMMANDS}) == len(COMMANDS)
    assert set(SolMagics.magics["line"]) == set(MAGICS)
    assert {*HANDLERS, *serving.HANDLERS, "mcp", "completion"} == set(SUBCOMMANDS)
    assert set(TOOLS) <= set(serving.HANDLERS)


@pytest.mark.parametrize("command", MAGICS.values(), ids=list(MAGICS))
def test_a_magics_help_has_its_summary_and_its_flags(command):
    shown = " ".join(getattr(SolMagics, SolMagics.magics["line"][command.name]).__doc__.split())
    assert shown.startswith(command.summary)
    for option in command.options:
        assert option.flag in shown


def test_loading_the_table_loads_nothing_heavy():
    code = "import sys, sol_kernel.api.parsers; print({'asyncio', 'msgspec', 'sol_kernel.api.sol'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
