"""What a `python` or `command` target needs to call code that was written for promptfoo."""

import json
from typing import Any, Self

from pydantic import Field, model_validator

from seatrial.clients.llm.reply import parse_usage, reported_cost
from seatrial.core.case import Case
from seatrial.core.errors import CallFailed
from seatrial.core.spec.base import Json, mistake_at
from seatrial.core.spec.json import json_or_text
from seatrial.core.spec.templates import Prompt, template
from seatrial.core.trace import Trace
from seatrial.core.util.json import with_texts
from seatrial.core.util.redaction import redact, secret
from seatrial.core.util.text import as_text
from seatrial.core.workspace import Workspace
from seatrial.datasets.formats.promptfoo_tests import ENV, variables_of
from seatrial.targets.base import Target

# For Node.js. The response is the last line, as a child of the provider may print too.
CALL_API = """
const [file, prompt, options, context] = JSON.parse(require("fs").readFileSync(0));
const reply = process.stdout.write.bind(process.stdout);
process.stdout.write = process.stderr.write.bind(process.stderr);
import(require("url").pathToFileURL(file)).then(async found => {
    const Provider = found.default?.default ?? found.default;
    const response = await new Provider(options).callApi(prompt, context);
    reply("\\n" + JSON.stringify(response ?? null), () => process.exit());
});
"""


class AsProvider(Target):
    promptfoo: dict[str, Json] | None = Field(
        None,
        description="Calls it as a promptfoo provider, with these options, such as {config: ...}. "
        "Secrets are written {{ env.NAME }}.",
    )
    prompt: Prompt | None = Field(None, description="A template for that provider's prompt.")

    @model_validator(mode="after")
    def _prompt_is_used(self) -> Self:
        if self.prompt and self.promptfoo is None:
            raise mistake_at("prompt", "prompt is for a target with `promptfoo`.")
        return self

    @property
    def reads_any_column(self) -> bool:
        return self.promptfoo is not None or super().reads_any_column

    def check_prerequisites(self, workspace: Workspace) -> None:
        self._options()
        super().check_prerequisites(workspace)

    def filled_prompt(self, case: Case) -> str:
        data = json_or_text(self.prompt or "{{ input }}")
        filled = with_texts(data, lambda text: template(text).text(case, {}))
        return (
            filled if isinstance(filled, str) else json.dumps(filled, indent=2, ensure_ascii=False)
        )

    def provider_arguments(self, case: Case) -> list[Any]:
        test = {"vars": variables_of(case)}
        return [self.filled_prompt(case), self._options(), test | {"test": test}]

    def _options(self) -> Any:
        return with_texts(self.promptfoo, lambda text: ENV.sub(lambda n: secret(n[1]), text))


def as_trace(response: Any) -> Trace:
    """A provider reports an outage as an `error`, so that is no fault of its answer."""
    if not isinstance(response, dict) or response.get("error") or response.get("output") is None:
        why = isinstance(response, dict) and response.get("error")
        raise CallFailed(redact(as_text(why or 'it returned no "output"')), permanent=True)
    counts = response.get("tokenUsage") or {}
    usage = {f"{part}_tokens": counts.get(part) for part in ("prompt", "completion")}
    cost = reported_cost(response.get("cost"))
    return Trace(response["output"], usage=parse_usage(usage), cost=cost)
