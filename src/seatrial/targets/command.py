"""A program in any language: the input on its standard input, the answer on its output."""

import asyncio
import os
import signal
import sys
from asyncio.subprocess import PIPE, Process
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field

from seatrial.clients.calls import Attempt
from seatrial.clients.component import BindContext
from seatrial.clients.user_code.call import Hosted
from seatrial.clients.user_code.modules import callers_variables, sources_version
from seatrial.clients.user_code.workers import ending, was_killed
from seatrial.core.case import FILES, Case
from seatrial.core.errors import (
    BadInput,
    CallFailed,
    PrerequisiteFailed,
    TargetCrashed,
    case_problem,
)
from seatrial.core.spec.base import CommandLine
from seatrial.core.spec.json import json_or_text
from seatrial.core.spec.templates import Prompt, template
from seatrial.core.trace import Trace
from seatrial.core.util.fingerprint import fingerprint
from seatrial.core.util.redaction import redact
from seatrial.core.util.text import COLOURS, as_text, to_json
from seatrial.core.workspace import Workspace
from seatrial.store.files import with_paths
from seatrial.targets.conversation import Conversational, Dialogue
from seatrial.targets.promptfoo import CALL_API, AsProvider, as_trace

LONGEST_OUTPUT = 32 * 2**20
TRY_AGAIN = 75  # EX_TEMPFAIL
SCRIPTS = {".py", ".js", ".mjs", ".cjs", ".ts", ".sh", ".rb", ".php", ".go", ".java", ".jar", ".R"}


class Command(Hosted, AsProvider, Conversational):
    """Runs a program for each case, with the input on stdin, and takes its stdout as the answer."""

    type: Literal["command"]
    run: CommandLine = Field(
        min_length=1, description="The program and its arguments. No shell reads them."
    )
    stdin: Prompt | None = Field(
        None, description="A template for what it reads; by default the case's input."
    )
    folder: str | None = Field(None, description="Where it runs; the suite's by default.")
    module: str | None = Field(
        None, description="A promptfoo provider in JavaScript, which `run: [node]` loads and calls."
    )

    def bind(self, bind_context: BindContext) -> Self:
        if self.module and self.promptfoo is None:
            raise BadInput("module is for a target with `promptfoo`.")
        folder = (bind_context.folder / (self.folder or "")).resolve()
        bound = super().bind(bind_context).replace(folder=str(folder))
        _ = bound.fingerprint  # of its scripts as they are now
        return bound

    def identity(self) -> Any:
        paths = (Path(self.folder or "", word) for word in (*self.run, self.module or ""))
        scripts = [path for path in paths if path.suffix in SCRIPTS and os.path.isfile(path)]  # noqa: PTH113
        versions = [
            sources_version(path) if path.suffix == ".py" else fingerprint(path.read_bytes())
            for path in scripts
        ]
        return super().identity() | {"folder": versions}

    def problem_with_turn(self, case: Case) -> str | None:
        if self.promptfoo is not None:
            return case_problem(lambda: self.filled_prompt(case))
        if case.input is None and not (self.stdin or case.frozen_files):
            return "the case has no input."
        return case_problem(lambda: self._given(case, "", Dialogue()))

    def check_prerequisites(self, workspace: Workspace) -> None:
        if not Path(self.folder or "").is_dir():
            raise PrerequisiteFailed(f"There is no folder {self.folder}.")
        if self.module and not Path(self.folder or "", self.module).is_file():
            raise PrerequisiteFailed(f"There is no file {self.module}.")
        _ = self._program
        super().check_prerequisites(workspace)

    async def reply(self, case: Case, attempt: Attempt, dialogue: Dialogue) -> Trace:
        meter = self.meter(f"the target {attempt.target}")
        async with with_paths(attempt.caller.workspace, case) as own:
            given = self._given(own, attempt.session_id, dialogue).encode(errors="replace")
            files = {"SEATRIAL_FILES": as_text(own[FILES] if case.frozen_files else [])}
            more = () if self.promptfoo is None else self.provider_arguments(own)
            if self.module:
                given, more = to_json([self.module, *more]), ["-e", CALL_API]
            send = partial(self._send, given, files, *map(as_text, more))
            return await attempt.pay(dialogue.step, send, Trace, meter)

    @cached_property
    def _program(self) -> str:
        return self.runtime.program(self.run[0], Path(self.folder or ""))

    def _given(self, case: Case, session_id: str, dialogue: Dialogue) -> str:
        if self.stdin is None:
            return as_text(case.input) if self.promptfoo is None else ""
        return template(self.stdin).text(case, {"session_id": session_id, **dialogue.values(case)})

    async def _send(self, given: bytes, files: dict[str, str], *arguments: str) -> Trace:
        try:
            child = await asyncio.create_subprocess_exec(
                self._program, *self.run[1:], *arguments, stdin=PIPE, stdout=PIPE, stderr=PIPE,
                cwd=self.folder, env=callers_variables() | self.runtime.environment() | files,
                start_new_session=True,  # so that a timeout ends its children, and Ctrl-C waits
            )  # fmt: skip
        except (OSError, ValueError) as error:  # the latter for a NUL in an argument
            why = getattr(error, "strerror", error)
            raise CallFailed(f"{self.run[0]} cannot be started: {why}") from None
        assert child.stdin and child.stdout and child.stderr
        try:
            child.stdin.write(given)
            child.stdin.close()
            out, err = await asyncio.gather(_read(child.stdout), _read(child.stderr))
            status = await child.wait()
        except BaseException:
            _kill(child)
            raise
        sys.stderr.write(err := redact(err))
        if not status and self.promptfoo is None:
            return Trace(out.removesuffix("\n").removesuffix("\r"))
        if not status and self.module:
            return as_trace(json_or_text(out.rpartition("\n")[2]))
        out = COLOURS.sub("", out).strip()  # as promptfoo reads it
        if not status and (out or not err.strip()):
            return Trace(out)
        why = f"{self.run[0]} {ending(status)}: {err.strip()[-500:]}".removesuffix(": ")
        raise CallFailed(why) if status == TRY_AGAIN or was_killed(status) else TargetCrashed(why)


async def _read(stream: asyncio.StreamReader) -> str:
    try:
        await stream.readexactly(LONGEST_OUTPUT + 1)
    except asyncio.IncompleteReadError as whole:
        return whole.partial.decode("utf-8-sig", "replace")
    raise CallFailed(f"it printed more than {LONGEST_OUTPUT // 2**20} MB", permanent=True)


def _kill(child: Process) -> None:
    with suppress(OSError):
        os.killpg(child.pid, signal.SIGKILL) if os.name == "posix" else child.kill()
