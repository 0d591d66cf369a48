"""How soon a large report can be used in Chromium. Each figure is the best of three.

Usage: python benchmarks/reports.py

The cases are synthetic: two recorded targets and three checks.
"""

import random
import shutil
import time
from pathlib import Path

from harness import scratch, seatrial, write_suite
from playwright.sync_api import sync_playwright

SIZES = ((10, 200), (12_000, 200), (50_000, 200), (5_000, 10_000))  # cases, characters an answer
TARGETS = {column: {"type": "recorded", "output": column} for column in ("old", "new")}
EVALUATORS = [
    {"type": "contains", "text": "right"},
    {"type": "not_contains", "text": "I cannot"},
    {"type": "regex", "pattern": "[0-9]+"},
]


def written_report(folder: Path, cases: int, characters: int) -> Path:
    noise = random.Random(0)

    def answer(number: int, every: int) -> str:
        words = noise.randbytes(characters // 2).hex(" ", 3)[:characters]
        return f"{number} is {'wrong' if number % every == 0 else 'right'}: {words}"

    rows = (
        {"row_key": f"k{n}", "input": f"What is {n}?", "old": answer(n, 7), "new": answer(n, 9)}
        for n in range(cases)
    )
    write_suite(folder, rows, TARGETS, EVALUATORS)
    return Path(seatrial(folder, "run", "suite.yaml")["report"])


def usable_after(report: Path) -> tuple[float, float]:
    """Seconds to open the file and filter to what broke, and then to search."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        times = []
        for _ in range(3):
            page, start = browser.new_page(), time.perf_counter()
            page.goto(report.as_uri())
            page.locator("[data-show=broke]").click()
            page.wait_for_selector("[data-show=broke][aria-pressed=true]")
            filtered = time.perf_counter()
            page.locator("#search").fill("wrong")
            times.append((filtered - start, time.perf_counter() - filtered))
            page.close()
    return min(times)


if __name__ == "__main__":
    for cases, characters in SIZES:
        with scratch() as folder:
            report = written_report(folder, cases, characters)
            opened, searched = usable_after(report)
            print(
                f"{cases:,} cases of {characters:,} characters: {report.stat().st_size / 1e6:.1f} "
                f"MB, usable in {opened:.2f} s, search {searched:.2f} s",
                flush=True,
            )
