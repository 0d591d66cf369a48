"""A team's own Prefect server."""

import asyncio
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
import yaml

from support.processes import wait_until
from support.project import ROOT, paired_rows, questions, recorded
from support.serving import Deployments, clean_environment, serving

SCORE = [{"type": "score"}]


def prefect(project, api, *args):
    done = subprocess.run(
        [sys.executable, "-m", "prefect", "--no-prompt", *args],
        env=clean_environment(project.folder, PREFECT_API_URL=api.url),
        capture_output=True,
        text=True,
        timeout=240,
    )
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.slow
def test_a_work_pool_runs_the_deployments_and_serve_leaves_them_alone(project, prefect_api):
    api = Deployments(prefect_api.url)
    suite = project.suite(
        paired_rows(0, 30, 99), recorded("old", "new"), SCORE, schedule="0 3 1 1 *"
    )
    project.write("prefect.yaml", project.process("deployments").out)
    prefect(project, api, "work-pool", "create", "seatrial", "--type", "process")
    prefect(project, api, "deploy", "--all")

    listed = yaml.safe_load((ROOT / "prefect.yaml").read_text())["deployments"]
    deployed = {each["name"]: each for each in api.call("/deployments/filter", {})}
    assert deployed.keys() == {each["name"] for each in listed}
    assert [s["parameters"] for s in deployed["nightly"]["schedules"]] == [{"suite": suite}]
    form = deployed["compare"]["parameter_openapi_schema"]["properties"]
    assert all(field["description"] for field in form.values())

    flow_run = api.start("compare", suite=suite)
    prefect(project, api, "worker", "start", "--pool", "seatrial", "--run-once")
    assert api.finish(flow_run)["name"] == "Don't ship"
    assert project.sql("select verdict from outcomes") == [{"verdict": "dont_ship"}]

    with serving(project.folder, PREFECT_API_URL=api.url) as served:
        assert httpx.get(served.console).status_code == 401
        assert served.token not in served.links["Compare"] + str(
            api.call("/deployments/filter", {})
        )
        assert served.token not in (project.folder / ".seatrial/serve/addresses.json").read_text()
        assert (served.api.url, served.interrupt()) == (api.url, 0)
    after = api.call("/deployments/name/nightly/nightly")
    assert (after["work_pool_name"], after["paused"]) == ("seatrial", False)


@pytest.mark.slow
def test_calls_that_outlast_a_workers_kill_are_not_paid_for_again(project, prefect_api, serve):
    api, may_reply = Deployments(prefect_api.url), threading.Event()

    async def reply(seen):
        await asyncio.to_thread(may_reply.wait, 240)
        return "yes"

    model, settings = serve(reply), {"concurrency": 2}
    cases = questions(6, expected="yes")
    suite = project.suite(cases, model.targets(), [{"type": "equals"}], settings=settings)
    project.write("prefect.yaml", project.process("deployments", "--pool", "slow").out)
    prefect(project, api, "work-pool", "create", "slow", "--type", "process")
    prefect(project, api, "deploy", "--name", "compare")
    flow_run = api.start("compare", suite=suite)
    with ThreadPoolExecutor() as pool:
        start = "worker", "start", "--pool", "slow", "--run-once"
        worker = pool.submit(prefect, project, api, *start)
        wait_until(lambda: len(model.seen) == 2, 240)
        api.set_state(flow_run, "CANCELLING", "Cancelling")
        assert api.finish(flow_run)["type"] == "CANCELLED"  # the worker says so once it has killed
        may_reply.set()
        worker.result()
    assert len(model.seen) == 2
    assert project.sql("select status from runs") == [{"status": "cancelled"}]
    project.ok("resume", "latest")
    assert len(model.seen) == 6


def test_a_saved_block_and_slack_hear_of_a_night_that_cannot_run(
    project, prefect_api, serve, monkeypatch
):
    hook = serve(lambda seen: {})
    save = (
        f"from prefect.blocks.webhook import Webhook; Webhook(url='{hook.url}/block').save('ops')"
    )
    project.python(save)
    monkeypatch.setenv("TEAM_SLACK", f"{hook.url}/slack")
    notify = ["webhook/missing", "webhook/ops", {"slack_env": "TEAM_SLACK"}]
    schedule = {"cron": "@daily", "notify": notify}
    suite = project.suite(
        paired_rows(0, 0, 5), recorded("old"), SCORE, name="<!here>", schedule=schedule
    )
    first = project.process("nightly", suite)
    assert (first.code, "is now its baseline" in first.out, hook.seen) == (6, True, [])

    (project.folder / "suite.jsonl").unlink()
    broken = project.process("nightly", suite)
    assert (broken.code, "Could not notify webhook/missing" in broken.err) == (2, True)
    told = {seen.path: seen.body for seen in hook.seen}
    assert told["/block"]["verdict"] == "need_more_data" and [*told["/slack"]] == ["text"]
    assert told["/slack"]["text"].startswith("Need more data: &lt;!here&gt;\n")


def test_a_cron_that_prefect_cannot_follow_is_refused(project):
    suite = project.suite(paired_rows(0, 0, 5), recorded("old"), SCORE, schedule="0 25 * * *")
    ran = project.process("deployments", suite)
    assert (ran.code, ran.err) == (2, 'suite.yaml: "0 25 * * *" is not a valid cron.\n')
