"""The deployments of prefect.yaml, with the schedules of a user's suites."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml
from prefect.client.schemas.schedules import CronSchedule
from pydantic import ValidationError

from seatrial.core.util.fingerprint import fingerprint
from seatrial.core.util.text import quoted
from seatrial.suites.catalogue import Listed, scheduled
from seatrial.tasks.support.artifacts import slug

OUR_SCHEDULES = "seatrial-"  # starts their slugs, unlike those that people add in the UI
# A wheel holds it beside this file, and a checkout at its top level.
_FOLDERS = Path(__file__).resolve().parents[:2]
DEFINITION = next(path for folder in _FOLDERS if (path := folder / "prefect.yaml").is_file())


def project_file(suites: Sequence[Listed]) -> tuple[dict[str, Any], list[str]]:
    """The content of prefect.yaml, and a line for each schedule that Prefect cannot follow."""
    project = yaml.safe_load(DEFINITION.read_text(encoding="utf-8"))
    schedules, problems = [], []
    for suite in scheduled(suites):
        assert suite.schedule
        times = {"cron": suite.schedule.cron, "timezone": suite.schedule.timezone}
        try:
            CronSchedule.model_validate(times)
        except ValidationError as error:
            what = error.errors()[0]["loc"][0]
            problems.append(f"{suite.reference}: {quoted(times[str(what)])} is not a valid {what}.")
            continue
        name = f"{OUR_SCHEDULES}{slug(suite.name)}-{fingerprint(suite.name)[:4]}"
        schedules.append(times | {"slug": name, "parameters": {"suite": suite.reference}})
    [nightly] = (entry for entry in project["deployments"] if entry["name"] == "nightly")
    nightly["schedules"] = schedules
    return project, problems
