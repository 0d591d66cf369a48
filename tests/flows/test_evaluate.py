from support.processes import wait_until
from support.project import ROOT, questions, recorded
from support.server import (
    free_port,
)

EXAMPLE = ROOT / "examples/durations/suite.yaml"
RESULTS = "select target, row_key, output, results.status from results join runs on id = run_id"


def test_the_flow_runs_real_tasks_and_equals_the_local_run(project, prefect_api, monkeypatch):
    flow = project.process("run", EXAMPLE, "--json")
    monkeypatch.delenv("PREFECT_API_URL")
    local = project.cli("run", EXAMPLE, "--json")
    assert (flow.code, flow.json["summary"]) == (0, local.json["summary"])
    rows = [
        project.sql(f"{RESULTS} where trial_id = '{ran.json['id']}' order by 1, 2")
        for ran in (flow, local)
    ]
    assert rows[0] == rows[1] and len(rows[0]) == 192

    artifacts = prefect_api.call("/artifacts/filter", {})
    [verdict] = [
        a for a in artifacts if (a["description"] or "").startswith("Ship: proposed is 28")
    ]
    own = {a["key"]: a for a in artifacts if a["flow_run_id"] == verdict["flow_run_id"]}
    assert "data:image/svg+xml" in own["durations-verdict"]["data"]
    assert "| proposed | 86 / 96 |" in own["durations-scorecard"]["data"]
    assert "expected 10, got 130" in own[f"cases-{flow.json['id']}"]["data"]
    assert own["durations-progress"]["data"] == 100
    flow_run = prefect_api.call(f"/flow_runs/{verdict['flow_run_id']}")
    assert (flow_run["name"], flow_run["state_name"]) == ("durations", "Ship")
    assert flow.err == ""

    def steps():
        wanted = {"flow_runs": {"id": {"any_": [verdict["flow_run_id"]]}}}
        return {task["name"] for task in prefect_api.call("/task_runs/filter", wanted)}

    shards = {f"current, proposed: cases {n + 1} to {n + 16}" for n in range(0, 96, 16)}
    wait_until(lambda: {name[:-4] for name in steps() - shards} == {"freeze", "compare", "publish"})
    assert shards <= steps()


def test_a_judges_controls_are_a_task(project, prefect_api, serve):
    server = serve(lambda seen: '{"verdict": "pass", "reason": "Fine."}')
    rows = [row | {"out": "a", "expected": f"It is {n}"} for n, row in enumerate(questions(20))]
    suite = project.suite(
        rows, recorded("out"), [{"type": "judge", "name": "lax", **server.chat()}]
    )
    assert project.process("run", suite).code == 6
    wanted = {
        "task_runs": {
            "name": {"any_": ["controls of lax"]},
            "state": {"type": {"any_": ["COMPLETED"]}},
        }
    }
    wait_until(lambda: prefect_api.call("/task_runs/filter", wanted))


def test_bad_input_in_a_flow_is_a_message(project, prefect_api):
    ran = project.process("run", project.write("s.yaml", "name: x\ncases: nowhere.csv"))
    assert (ran.code, "Traceback" in ran.err) == (2, False)


def test_the_temporary_server_works_and_lets_no_one_else_in(project):
    project.write(
        "probe.py",
        """
        import httpx
        def status(output):
            from prefect.server.api.server import SubprocessASGIServer
            url = SubprocessASGIServer().api_url
            return httpx.post(f"{url}/flows/filter", timeout=120).status_code == 401
        """,
    )
    check = {"type": "python", "function": "probe.py:status"}
    suite = project.suite(questions(1, out="a"), recorded("out"), [check])
    ran = project.process("run", suite, "--prefect", "--json")
    assert (ran.code, ran.json["verdict"], "Traceback" in ran.err) == (0, "ship", False)
    assert (project.folder / ".prefect/prefect.db").exists()


def test_a_configured_server_that_is_down(project):
    url = f"http://127.0.0.1:{free_port()}/api"
    project.write(
        ".prefect/profiles.toml", f'active = "a"\n[profiles.a]\nPREFECT_API_URL = "{url}"'
    )
    assert project.cli("run", EXAMPLE).code == 3


def test_no_env_file_is_loaded_and_libraries_are_told_to_stay_offline(project, prefect_api):
    project.write(".env", "DECOY_API_KEY=decoy\nOPENAI_API_KEY=decoy")
    project.write(
        "probe.py",
        """
        import os
        def answer(q):
            from prefect.settings import get_current_settings
            from seatrial.clients.llm.litellm import litellm
            litellm()
            analytics = get_current_settings().server.analytics_enabled
            return [os.getenv("DECOY_API_KEY"), os.getenv("LITELLM_OFFLINE_MODE"), analytics]
        """,
    )
    target = {"p": {"type": "python", "function": "probe.py:answer"}}
    suite = project.suite(
        questions(1, expected=[None, "true", False]), target, [{"type": "equals"}]
    )
    assert project.process("run", suite).code == 0
