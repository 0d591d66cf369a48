"""The label, fields and similar checks: their speed, and their figures beside other libraries'.

    python benchmarks/graders.py speed
    python benchmarks/graders.py agree OUTPUTS PYTHON

OUTPUTS holds bbh_direct_vs_cot.jsonl and gsm8k_openai_4models.jsonl. PYTHON is an interpreter
that has scikit-learn and rouge-score.
"""

import json
import random
import resource
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from harness import seatrial, write_suite

ANSWERS, TRIES = 50_000, 3
TOPICS = ["refund", "fraud", "delivery", "billing", "other"]
PEER = """
import json, sys
from rouge_score.rouge_scorer import RougeScorer
from sklearn.metrics import accuracy_score, f1_score, precision_recall_fscore_support

job = json.load(sys.stdin)
if "pairs" in job:
    scorer = RougeScorer(["rougeL"])
    print(json.dumps([scorer.score(*pair)["rougeL"].fmeasure for pair in job["pairs"]]))
else:
    truth, named, classes = job["truth"], job["named"], sorted(set(job["truth"]))
    found = {"accuracy": accuracy_score(truth, named)}
    found["macro_f1"] = f1_score(truth, named, labels=classes, average="macro")
    each = precision_recall_fscore_support(truth, named, labels=classes, zero_division=0)
    for name, precision, recall in zip(classes, *each[:2]):
        found |= {f"label.precision.{name}": precision, f"label.recall.{name}": recall}
    print(json.dumps(found))
"""


def run(folder: str, cases: list[Any], check: dict[str, Any]) -> Any:
    write_suite(Path(folder), cases, {"bot": {"type": "recorded", "output": "out"}}, [check])
    return seatrial(Path(folder), "run", "suite.yaml")["runs"][0]


def cpu_seconds(cases: list[Any], check: dict[str, Any]) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    with tempfile.TemporaryDirectory() as folder:
        run(folder, cases, check)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def speed() -> None:
    pick, kinds = random.Random(0), dict[str, list[Any]]()
    for n in range(ANSWERS):
        topic = pick.choice(TOPICS)
        said = topic if pick.random() < 0.8 else pick.choice(TOPICS)
        order = {"id": n, "topic": topic, "customer": {"city": "Oslo"}, "tags": ["new", "web"]}
        for kind, expected, out in (
            ("label", topic, f"Ticket {n} looks like a {said} question to me."),
            ("fields", order, json.dumps(order | {"topic": said})),
            ("similar", f"Order {n} went to our {topic} team.", f"We sent order {n} to {said}."),
        ):
            kinds.setdefault(kind, []).append(
                {"row_key": f"k{n}", "expected": expected, "out": out}
            )
    methods = ({"type": "similar", "method": each} for each in ("rouge_l", "token_f1", "edit"))
    for check in ({"type": "label"}, {"type": "fields"}, *methods):
        cases, plain = kinds[check["type"]], {"type": "contains"}
        tries = [[cpu_seconds(cases, each) for each in (check, plain)] for _ in range(TRIES)]
        own, contains = map(min, zip(*tries, strict=True))
        print(
            f"{' '.join(check.values())}: {own:.1f} s of CPU, {own / contains:.2f} times contains"
        )


def agree(outputs: Path, python: str) -> None:
    def peer(**job: Any) -> Any:
        done = subprocess.run(
            [python, "-c", PEER], input=json.dumps(job).encode(), stdout=-1, check=True
        )
        return json.loads(done.stdout)

    def read(name: str) -> list[Any]:
        return [json.loads(line) for line in (outputs / name).read_bytes().splitlines()]

    bbh = read("bbh_direct_vs_cot.jsonl")
    for classes in ([f"({letter})" for letter in "ABCDEF"], ["True", "False", "Yes", "No"]):
        rows = [row for row in bbh if row["expected"] in classes]
        for column in ("output_direct", "output_cot"):
            cases = [
                {"row_key": r["id"], "expected": r["expected"], "out": r[column]} for r in rows
            ]
            with tempfile.TemporaryDirectory() as folder:
                ours = run(folder, cases, {"type": "label"})["metrics"]
            # The benchmark's own way of reading an answer.
            named = [r[column].split("the answer is ")[-1].strip().removesuffix(".") for r in rows]
            theirs = peer(truth=[row["expected"] for row in rows], named=named)
            gap = max(abs((ours[name] or 0) - value) for name, value in theirs.items())
            print(f"{column}, {len(rows)} cases of {classes}: the largest gap is {gap:.1g}")

    gsm8k = read("gsm8k_openai_4models.jsonl")
    pairs = [(row["output_175b_verification"], row["output_6b_finetuning"]) for row in gsm8k]
    cases = [{"row_key": f"k{n:04}", "expected": a, "out": b} for n, (a, b) in enumerate(pairs)]
    with tempfile.TemporaryDirectory() as folder:
        run(folder, cases, {"type": "similar"})
        scores = seatrial(Path(folder), "sql", "select score from judgments order by row_key")
    both = zip(pairs, scores, peer(pairs=pairs), strict=True)
    differing = [pair for pair, row, score in both if abs(row["score"] - score) > 1e-9]
    in_ascii = sum("".join(pair).isascii() for pair in differing)
    print(f"ROUGE-L: {len(differing)} of {len(pairs)} differ, {in_ascii} of them in ASCII")


if __name__ == "__main__":
    speed() if sys.argv[1] == "speed" else agree(Path(sys.argv[2]), sys.argv[3])
