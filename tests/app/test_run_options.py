"""Every interface takes its run options from one model."""

import inspect

from seatrial.app.api.functions import ResumeOptions, RunOptions
from seatrial.app.assistant.tools.runs import RunEval
from seatrial.app.operations.run import Resume, RunSuite
from seatrial.core.settings import Limits, Settings
from seatrial.core.spec.operation import Hidden, Positional
from seatrial.flows.compare import compare
from seatrial.reports.export import Exports

# Python returns a verdict; `seatrial.call` gives the rest.
COMMAND_ONLY = {"no_wait", "wait_timeout", "dry_run", *Exports.model_fields}


def options_of(model):
    fields = model.model_fields.items()
    return {name for name, field in fields if not {Hidden, Positional} & set(field.metadata)}


def test_pythons_options_are_the_commands():
    for typed, model in ((RunOptions, RunSuite), (ResumeOptions, Resume)):
        assert set(typed.__annotations__) == options_of(model) - COMMAND_ONLY | {"workspace"}


def test_the_form_and_the_assistant_ask_only_what_the_command_does():
    offered = {*inspect.signature(compare.fn).parameters, *RunEval.model_fields}
    assert offered - options_of(RunSuite) == {"suite"}


def test_a_limit_overrides_the_setting_of_its_name():
    assert set(Limits.model_fields) <= set(Settings.model_fields)
