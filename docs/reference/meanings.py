"""What the code does not say of itself. Anything that is missing here stops the script."""

from collections.abc import Iterable, Mapping
from typing import Any

from seatrial.core import errors
from seatrial.core.outcome import Verdict

VARIABLES = {
    "SEATRIAL_HOME": "The workspace: a folder, by default `.seatrial`, or `s3://BUCKET/PREFIX`.",
    "SEATRIAL_FILES": "Set for a command target: a JSON list of the paths of its case's files.",
    "SEATRIAL_JUDGE_MODEL": "The model of a judge, if neither it nor its suite names one.",
    "SEATRIAL_DATABASE_URL": "Your own PostgreSQL, for [search](../retrieval.md#the-database) "
    "and a [team's](../workspace.md#sharing-it-with-a-team) ledger.",
    "SEATRIAL_CACHE": "Where Seatrial installs PostgreSQL, if there is no `SEATRIAL_DATABASE_URL`.",
    "AWS_ENDPOINT_URL": "The server of an `s3://` workspace, if it is not Amazon's.",
    "SEATRIAL_DASK": "The address of a Dask scheduler, to run a flow's shards there.",
    "SEATRIAL_LINGER": "`0` ends a form's flow run at once, not 5 s later for Prefect's page.",
    "SEATRIAL_REPORTS_URL": "Where the `reports` folder is published, for links to a report.",
    "SEATRIAL_TOKEN": "The [token](../serve.md#the-token) of `seatrial serve`, in place of one "
    "that it makes.",
    "SEATRIAL_SERVED": "Set by `seatrial serve` for its flow runs: the suites that it was given.",
    "PYTHONPATH": "Passed on to your code. A git baseline puts its own checkout first.",
    "OPENAI_BASE_URL": "Another address for `openai/…` [models](../targets.md#providers).",
    "AZURE_API_BASE": "The resource that serves `azure/…` models.",
    "AZURE_OPENAI_ENDPOINT": "The same, if that is not set.",
    "AZURE_AD_TOKEN": "A Microsoft Entra token for `azure/…` models, in place of a key.",
    "OLLAMA_API_BASE": "Ollama's address, if it is not the usual one.",
    "LITELLM_LOCAL_MODEL_COST_MAP": "`False` has litellm fetch today's prices, and make every "
    "hosted call.",
    "PREFECT_API_URL": "A Prefect server. With one, every run is a flow run.",
    "PREFECT_API_AUTH_STRING": "That server's password, or the token of a `seatrial serve`.",
    "PREFECT__FLOW_RUN_ID": "Set by Prefect in a process that runs a deployment.",
    "PREFECT__FLOW_ENTRYPOINT": "Set by Prefect in that process too: the flow that it runs.",
    "PREFECT_PROFILE": "The Prefect profile that may name a server, if that is not set.",
    "PREFECT_PROFILES_PATH": "The file of profiles, if it is not in Prefect's folder.",
    "PREFECT_HOME": "Prefect's folder. Without it, `seatrial serve` keeps that in the workspace.",
    "GITHUB_HEAD_REF": "The branch that a run records when HEAD is detached, on GitHub Actions.",
    "CI_COMMIT_REF_NAME": "The same, on GitLab.",
    "XDG_CACHE_HOME": "In place of `~/.cache`: for PostgreSQL, and an S3 workspace's local files.",
}
EXIT_CODES = {
    Verdict.SHIP.exit_code: "Ship. For a command that gives no verdict, success.",
    Verdict.DONT_SHIP.exit_code: "Don't ship, for any candidate.",
    Verdict.NEED_MORE_DATA.exit_code: "Need more data: too few cases, errors, runs that cannot be "
    "compared, or a run that did not finish.",
    errors.BadInput.exit_code: "Bad input. No model was called.",
    errors.PrerequisiteFailed.exit_code: "A failed prerequisite, such as a missing key or an "
    "unreachable endpoint.",
    errors.Conflict.exit_code: "A conflict, such as a stale revision, or an idempotency key used "
    "for another request.",
    errors.SeatrialError.exit_code: "Anything else, such as a bug.",
}
ROWS = {
    "cases": "case in a revision of a dataset",
    "suites": "suite as a run froze it",
    "runs": "run",
    "results": "case and repeat of a run",
    "judgments": "evaluator on a result",
    "outcomes": "verdict",
    "comparisons": "candidate and metric of a verdict",
    "baselines": "time that a run was pinned. A suite and target's newest is its baseline",
    "library": "version of a saved definition",
    "documents": "document in a revision of a collection",
    "samples": "trace that a monitor has seen",
    "calibrations": "calibration of a judge",
    "activations": "time that a judge was activated or deactivated",
    "controls": "time that a judge was tried on controls",
    "pairwise": "pairwise comparison of two runs or columns",
    "sheets": "sheet that was drawn for labelling",
    "labels": "import of labels, or label given by itself",
    "monitors": "push, pause or resume of a monitor",
    "deliveries": "alert and channel that has had it",
    "failed_nights": "night that could not run",
    "archivings": "time that a suite was archived or restored",
    "notices": "time that a channel was told a suite's verdict",
}


def check_described(name: str, described: Mapping[Any, str], found: Iterable[Any]) -> None:
    if differing := set(found) ^ set(described):
        raise SystemExit(f"Add to {name} in {__file__}, or remove from it: {sorted(differing)}")
