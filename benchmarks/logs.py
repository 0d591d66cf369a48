"""The time that it takes to compare two result logs of each tool.

    python benchmarks/logs.py [--results 10000]

The logs are those that the tools wrote for the tests, with their cases repeated under new IDs.
"""

import argparse
import json
import sys
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path
from typing import Any

from harness import measured, scratch

if sys.version_info >= (3, 14):
    import zipfile
else:
    from backports.zstd import zipfile

MADE = Path(__file__).parent.parent / "tests/fixtures/other-tools"


def repeated(items: list[Any], count: int) -> Iterator[tuple[int, Any]]:
    return zip(range(count), cycle(items))


def write_logs(folder: Path, side: str, count: int) -> None:
    with zipfile.ZipFile(MADE / f"inspect-scorers-{side}.eval") as made:
        header = json.loads(made.read("header.json"))
        samples = [json.loads(made.read(f"samples/{n}_epoch_1.json")) for n in range(2, 7)]
    header["eval"]["dataset"]["sample_ids"] = list(range(count))
    samples = [s | {"id": n, "input": f"{n}. {s['input']}"} for n, s in repeated(samples, count)]
    total = next(each for each in header["results"]["scores"] if each["name"] == "match")
    right = sum(sample["scores"]["match"]["value"] == "C" for sample in samples)
    total["metrics"]["accuracy"]["value"] = right / count
    with zipfile.ZipFile(folder / f"{side}.eval", "w", zipfile.ZIP_ZSTANDARD) as archive:
        archive.writestr("header.json", json.dumps(header))
        for sample in samples:
            archive.writestr(f"samples/{sample['id']}_epoch_1.json", json.dumps(sample))
    (folder / f"{side}.inspect.json").write_text(
        json.dumps(header | {"samples": samples}, indent=2)
    )

    log = json.loads((MADE / "promptfoo-providers.json").read_text())
    own = [result for result in log["results"]["results"] if side in result["provider"]["id"]]
    log["results"]["results"] = [
        result | {"testCase": result["testCase"] | {"vars": result["vars"] | {"n": n}}}
        for n, result in repeated(own, count)
    ]
    (folder / f"{side}.promptfoo.json").write_text(json.dumps(log, indent=2))

    lines = next(MADE.glob(f"lm-eval/{side}/samples_sums_2*")).read_text().splitlines()
    docs = repeated([doc for doc in map(json.loads, lines) if doc["filter"] == "flexible"], count)
    rows = [doc | {"doc_id": n, "doc": doc["doc"] | {"n": n}} for n, doc in docs]
    (folder / f"{side}.lm-eval.jsonl").write_text("\n".join(map(json.dumps, rows)))
    table = (f"{row['doc_id']},{row['exact_match']}\n" for row in rows)
    (folder / f"{side}.csv").write_text("".join(["id,score\n", *table]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=int, default=10_000)
    count = parser.parse_args().results
    print(f"{'log':15} {'MB each':>7} {'wall s':>7} {'CPU s':>7}")
    with scratch() as folder:
        for side in ("old", "new"):
            write_logs(folder, side, count)
        for kind in ("csv", "lm-eval.jsonl", "promptfoo.json", "eval", "inspect.json"):
            score = ["--score", "match"] if kind in {"eval", "inspect.json"} else []
            wall, cpu, _ = measured(folder, "compare", f"old.{kind}", f"new.{kind}", *score)
            size = (folder / f"old.{kind}").stat().st_size / 1e6
            print(f"{kind:15} {size:7.0f} {wall:7.1f} {cpu:7.1f}", flush=True)


if __name__ == "__main__":
    main()
