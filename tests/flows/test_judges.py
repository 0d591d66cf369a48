from support.judges import labelled
from support.project import lines
from support.saved import push_dataset, push_evaluator
from support.server import failure
from support.traffic import push_monitor, requests

FORMS = """
from seatrial.flows.judges import calibrate, pairwise
from seatrial.flows.monitors import monitors

print(calibrate(["exact"], "gold", return_state=True).name)
print(pairwise("no", "runs", return_state=True).name)
for _ in range(3):
    print(monitors(return_state=True).name)
"""


def test_the_forms_calibrate_and_tick_and_deliver_once(project, serve, prefect_api):
    hook = serve(lambda seen: failure(500) if len(hook.seen) == 1 else {"ok": True})
    push_dataset(project, "gold", labelled(30))
    push_evaluator(project, "exact", type="equals")
    push_monitor(project, notify=hook.url)
    project.write("traces/log.jsonl", lines(requests(0, 12, lambda i: True)))
    states = ["Qualified", "Bad input", "Prerequisite failed", "Ticked", "Ticked"]
    assert project.python(FORMS).splitlines() == states
    refused, accepted = (seen.body for seen in hook.seen)
    assert refused == accepted and accepted["text"].startswith("live: failures have risen above")
    described = {a["key"]: a["description"] for a in prefect_api.call("/artifacts/filter", {})}
    assert described["exact-calibration"].startswith("Qualified: exact")
    assert described["live-monitor"].startswith("Alerting: the failures of live")

    ran = project.process("judges", "calibrate", "exact", "--reference", "gold", "--label", "label")
    assert (ran.code, ran.out.startswith("Qualified"), ran.err) == (0, True, "")
