"""Quality and speed of search on a BEIR data set, through the command, with the defaults.

Usage: python benchmarks/retrieval.py FOLDER [WORKSPACE]

FOLDER holds corpus.jsonl, queries.jsonl and qrels.tsv. Give a WORKSPACE to keep the index between
runs. If pytrec_eval is installed, every query's rank metrics are also set against its.
"""

import json
import os
import resource
import sys
import time
from collections import defaultdict
from importlib.util import find_spec
from pathlib import Path

from harness import finished, scratch, seatrial

TREC_MEASURES = {
    "ndcg": "ndcg_cut_10",
    "recall": "recall_10",
    "precision": "P_10",
    "mrr": "recip_rank",
}


def run(label, data, folder, **target):
    suite = {
        "name": "beir",
        "collections": {"corpus": {"path": str(data / "corpus.jsonl")}},
        "cases": {"file": str(data / "queries.jsonl"), "qrels": str(data / "qrels.tsv")},
        "targets": {"search": {"type": "retrieval", "k": 10, **target}},
        "evaluators": [{"type": metric, "k": 10} for metric in TREC_MEASURES],
        "gate": {"metrics": ["ndcg"]},
        "settings": {"concurrency": 1},
    }
    (folder / "suite.yaml").write_text(json.dumps(suite))
    started, cpu = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    done = finished(folder, "run", "suite.yaml", "--json")
    outcome = json.loads(done.stdout)
    cpu = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - cpu
    print(
        f"{label}: {time.perf_counter() - started:.1f} s ({cpu:.1f} s of CPU, less PostgreSQL's), "
        f"{'embedded documents' if 'Indexing' in done.stderr else 'embedded no document'}\n"
        f"  {outcome['summary']}"
    )
    for result in outcome["runs"]:
        metrics = "  ".join(f"{name} {result['metrics'][name]:.4f}" for name in TREC_MEASURES)
        p50, p95 = (1000 * result[f"latency_{p}_s"] for p in ("p50", "p95"))
        print(f"  {result['target']:14} {metrics}  p50 {p50:.1f} ms  p95 {p95:.1f} ms")
    return outcome["runs"]


def largest_difference_from_trec_eval(data, folder, run_id):
    import pytrec_eval

    judgments = defaultdict(dict)
    for row in (data / "qrels.tsv").read_text().splitlines()[1:]:
        query, document, grade = row.split("\t")
        judgments[query][document] = int(grade)
    rankings = {}
    for row in seatrial(folder, "sql", f"select * from results where run_id = '{run_id}'"):
        names = dict.fromkeys(p["document"] for p in json.loads(row["evidence"])["passages"])
        rankings[row["row_key"]] = {name: -float(rank) for rank, name in enumerate(names)}
    theirs = pytrec_eval.RelevanceEvaluator(judgments, set(TREC_MEASURES.values())).evaluate(
        rankings
    )
    ours = seatrial(folder, "sql", f"select * from judgments where run_id = '{run_id}'")
    gaps = [abs(j["score"] - theirs[j["row_key"]][TREC_MEASURES[j["criterion"]]]) for j in ours]
    return f"{max(gaps):.1e} over {len(gaps):,} scores"


def main(data, workspace=None):
    data = Path(data).resolve()
    if workspace:
        os.environ["SEATRIAL_HOME"] = str(Path(workspace).resolve())
    with scratch() as folder:
        run("First run", data, folder)
        runs = run("Second run", data, folder)
        for result in runs if find_spec("pytrec_eval") else ():
            gap = largest_difference_from_trec_eval(data, folder, result["id"])
            print(f"  {result['target']:14} differs from pytrec_eval by at most {gap}")
        run("Hybrid with rerank: 20", data, folder, mode="hybrid", rerank=20)


if __name__ == "__main__":
    main(*sys.argv[1:])
