"""Seeded synthetic inputs from a help desk: varied lengths, several scripts, several columns."""

import csv
import json
import random
from collections.abc import Iterable, Iterator
from itertools import accumulate, product
from pathlib import Path
from typing import Any

REFUSAL = "Sorry, that is beyond me."
TOPICS = ("billing", "delivery", "returns", "warranty", "accounts", "Größen", "配送")
LOCALES = ("en-GB", "en-US", "de-DE", "fr-FR", "ja-JP", "ar-EG")
COMMON = (
    "the my order was not and to a of it is for with please when can you refund parcel invoice "
    "address card late broken again today week charged twice cancel exchange size account"
)
FOREIGN = 'café Rückgabe déjà naïve 返品 配送状況 заказ استرداد 📦 👍🏽 €49,90 "urgent" it’s'
SYLLABLES = ("ka", "lo", "mer", "tin", "sha", "ver", "on", "dri", "pa", "ul", "nes", "co", "bri")
WORDS = [*COMMON.split(), *FOREIGN.split(), *map("".join, product(SYLLABLES, repeat=3))]
ZIPF = list(accumulate(1 / rank for rank in range(3, len(WORDS) + 3)))


class HelpDesk:
    """Each call goes on where the last stopped, so no key or text comes twice."""

    def __init__(self, seed: str) -> None:
        self._random = random.Random(seed)

    def text(self, median_words: int) -> str:
        count = 3 + int(median_words * self._random.lognormvariate(0, 0.8))
        words = self._random.choices(WORDS, cum_weights=ZIPF, k=count)
        sentences = [" ".join(words[at : at + 13]).capitalize() for at in range(0, count, 13)]
        return "".join(each + self._random.choice([". ", ". ", "? ", ".\n"]) for each in sentences)

    def key(self, digits: int = 12) -> str:
        return self._random.randbytes(digits // 2).hex()

    def answer(self, *, refuses: bool) -> str:
        return f"{REFUSAL} {self.text(10)}" if refuses else self.text(60)

    def tickets(self, count: int) -> list[dict[str, Any]]:
        return [
            {
                "id": f"T-{self.key()}",
                "question": self.text(30),
                "expected": self.text(15),
                "topic": self._random.choice(TOPICS),
                "locale": self._random.choice(LOCALES),
                "priority": self._random.randint(1, 4),
            }
            for _ in range(count)
        ]

    def answered(self, count: int, **refuses_every: int) -> list[dict[str, Any]]:
        """Tickets with a column of answers for each keyword."""
        return [
            row | {name: self.answer(refuses=n % k == 0) for name, k in refuses_every.items()}
            for n, row in enumerate(self.tickets(count))
        ]

    def articles(self, folder: Path, count: int) -> None:
        for _ in range(count):
            path = folder / self._random.choice(TOPICS) / f"{self.key()}.md"
            path.parent.mkdir(parents=True, exist_ok=True)
            parts = range(self._random.randint(1, 4))
            sections = (f"## {self.text(1).strip()}\n\n{self.text(60)}\n" for _ in parts)
            path.write_text("\n".join(sections), encoding="utf-8")

    def traces(self, count: int, refuses_every: int) -> Iterator[dict[str, Any]]:
        """OpenInference spans in OTLP: a chain around a tool call and a model call."""
        for number in range(count):
            question, answer = self.text(30), self.answer(refuses=number % refuses_every == 0)
            trace, root = self.key(32), self.key(16)
            child = {"traceId": trace, "parentSpanId": root}
            spans = [
                _span("TOOL", "{}", self.text(20), spanId=self.key(16), **child),
                _span("LLM", question, answer, spanId=self.key(16), **child),
                _span("CHAIN", question, answer, spanId=root, traceId=trace),
            ]
            yield {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}


def _span(kind: str, given: str, gave: str, **ids: str) -> dict[str, Any]:
    texts = {"openinference.span.kind": kind, "input.value": given, "output.value": gave}
    attributes = [{"key": key, "value": {"stringValue": text}} for key, text in texts.items()]
    return {"name": kind.lower(), "attributes": attributes, **ids}


def write_csv(path: Path, rows: list[dict[str, Any]]) -> Path:
    """As a spreadsheet exports it."""
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


def append_lines(path: Path, rows: Iterable[Any]) -> None:
    with path.open("a", encoding="utf-8") as file:
        file.writelines(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
