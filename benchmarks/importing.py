"""Time and peak memory of pushing, comparing and pulling synthetic cases.

    python benchmarks/importing.py [--rows 10000 100000 1000000] [--formats csv jsonl]

Each step is the real command in a process of its own, so start-up is included.
"""

import argparse
import csv
import json
from pathlib import Path

from harness import measured, scratch


def write_cases(path: Path, count: int, edited_every: int = 0) -> None:
    rows = (
        {
            "id": f"case-{n:07}",
            "question": f"A crate holds {n} parts and {n % 97} more arrive. How many now?",
            "answer": str(n + n % 97 + bool(edited_every and n % edited_every == 0)),
            "topic": f"topic-{n % 12}",
            "output": f"There are {n + n % 97} parts.",
        }
        for n in range(count)
    )
    with path.open("w", newline="") as file:
        if path.suffix == ".csv":
            writer = csv.DictWriter(file, ["id", "question", "answer", "topic", "output"])
            writer.writeheader()
            writer.writerows(rows)
        else:
            file.writelines(json.dumps(row) + "\n" for row in rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[10_000, 100_000, 1_000_000])
    parser.add_argument("--formats", nargs="+", choices=["csv", "jsonl"], default=["csv", "jsonl"])
    options = parser.parse_args()
    print(f"{'format':6} {'rows':>9}  {'step':22} {'wall s':>7} {'CPU s':>7} {'peak MiB':>8}")
    for form in options.formats:
        steps = {
            "push": ("push", f"a.{form}", "--name", "d"),
            "diff, 1% edited": ("diff", f"b.{form}", "--name", "d"),
            "push, 1% edited": ("push", f"b.{form}", "--name", "d"),
            "pull": ("pull", "d", "--output", f"pulled.{form}"),
        }
        for count in options.rows:
            with scratch() as folder:
                write_cases(folder / f"a.{form}", count)
                write_cases(folder / f"b.{form}", count, edited_every=100)
                for step, arguments in steps.items():
                    wall, cpu, peak = measured(folder, "datasets", *arguments)
                    figures = f"{wall:7.1f} {cpu:7.1f} {peak:8,.0f}"
                    print(f"{form:6} {count:9,}  {step:22} {figures}", flush=True)


if __name__ == "__main__":
    main()
