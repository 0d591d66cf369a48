"""How many promptfoo configs convert whole, and whether both tools then do the same.

    python benchmarks/promptfoo_import.py FOLDER [--promptfoo COMMAND] [--only NAME ...]

FOLDER has a folder for each config. With --promptfoo, each config that converts whole is run by
both tools against one loopback mock, and each case's pass or fail and each request for an answer
are compared. That runs the config's own code. Providers that cannot be pointed at the mock are
left out of both runs.
"""

import argparse
import json
import os
import random
import re
import shutil
import subprocess
import tempfile
import zlib
from collections import Counter
from pathlib import Path
from typing import Any

from aiohttp import web
from harness import SEATRIAL, completion, serving

from seatrial.core.spec.base import as_list, as_plain
from seatrial.core.spec.yaml import YamlFile
from seatrial.core.util.json import leaves

CONFIG = "promptfooconfig.yaml"
BAD = "zzz"  # the mock judge fails an answer that has it
AT_AN_ADDRESS = ("openrouter:", "nscale:", "groq:", "anthropic:")


class Mock:
    """Answers with a seeded choice of the config's own texts, so that checks pass and fail."""

    def __init__(self) -> None:
        self.texts: list[str] = []
        self.requests: list[str] = []

    def answer(self, request: Any) -> str:
        chance = random.Random(json.dumps(request, sort_keys=True))
        share = chance.choice([0.0, 0.5, 1.0, 1.0])
        text = " ".join(["Well,", *(t for t in self.texts if chance.random() < share)])
        text += f" {BAD}" * (chance.random() < 0.2)
        as_json = json.dumps({"text": text})
        return chance.choice([text, text, as_json, as_json, f"```json\n{as_json}\n```"])

    async def reply(self, request: web.Request) -> web.Response:
        body = await request.json()
        if request.path.endswith("/embeddings"):
            rows = [
                {"index": i, "embedding": vector(t)} for i, t in enumerate(as_list(body["input"]))
            ]
            return web.json_response(
                {"data": rows, "usage": {"prompt_tokens": 1, "total_tokens": 1}}
            )
        if body.get("model") == "judge":
            return completion(verdict(body))
        self.requests.append(json.dumps([request.method, as_meant(body)], sort_keys=True))
        text = self.answer(as_meant(body))
        if request.path.endswith("/chat/completions"):
            return completion(text, body["model"])
        if request.path.endswith("/messages"):
            usage = {"input_tokens": 20, "output_tokens": 25}
            message = {"id": "m", "type": "message", "role": "assistant", "model": body["model"]}
            content = [{"type": "text", "text": text}]
            return web.json_response(
                message | {"content": content, "usage": usage, "stop_reason": "end_turn"}
            )
        return web.json_response({request.path.rpartition("/")[2]: text})


def verdict(body: Any) -> str:
    passes = BAD not in json.dumps(body)
    if "verdict" in json.dumps(body.get("response_format")):
        given = "pass" if passes else "fail"
        return json.dumps({"reason": "mock", "verdict": given, "confidence": 1})
    # One reply for all of promptfoo's graders: G-Eval, a rubric, factuality and closed QA.
    grade = {"steps": ["Read it"], "score": 10 * passes, "pass": passes, "reason": "mock"}
    return json.dumps(grade | {"category": "C" if passes else "D"}) + ("\nY" if passes else "\nN")


def vector(text: str) -> list[float]:
    counts = Counter(zlib.crc32(word.encode()) % 64 for word in re.findall(r"\w+", text.lower()))
    return [counts[place] + 0.01 for place in range(64)]


def as_meant(body: Any) -> Any:
    """Without what only spells out a default: `stream: false`, and a lone text as a block."""
    if isinstance(body, dict):
        return {k: as_meant(v) for k, v in body.items() if (k, v) != ("stream", False)}
    match body:
        case [{"type": "text", "text": text}]:
            return text
        case list():
            return list(map(as_meant, body))
    return body


def pointed_at(origin: str, config: dict[str, Any]) -> dict[str, Any]:
    providers = []
    for given in as_list(config.pop("providers", None) or config.pop("targets")):
        provider = given if isinstance(given, dict) else {"id": given}
        name, own = provider["id"], provider.get("config") or {}
        if name.startswith("http"):
            key = (own.get("transformResponse") or own.get("responseParser") or "all").split(".")[
                -1
            ]
            provider["id"], own["url"] = "http", f"{origin}/{key}"
        elif name.startswith(AT_AN_ADDRESS) or (name.startswith("openai:") and "apiBaseUrl" in own):
            own["apiBaseUrl"] = origin if name.startswith("anthropic") else f"{origin}/v1"
            own["apiKey"] = "{{ env.OPENAI_API_KEY }}"
        elif not re.match(r"echo|exec:|python:|file://|openai:(?!responses)", name):
            continue
        providers.append(provider | {"config": own})
    graders = {
        role: {"id": name, "config": {"apiBaseUrl": f"{origin}/v1"}}
        for role, name in (("text", "openai:chat:judge"), ("embedding", "openai:embedding:words"))
    }
    config = without_graders(config)
    config.setdefault("defaultTest", {}).setdefault("options", {})["provider"] = graders
    return config | {"providers": providers}


def without_graders(data: Any) -> Any:
    if isinstance(data, dict):
        return {key: without_graders(value) for key, value in data.items() if key != "provider"}
    return list(map(without_graders, data)) if isinstance(data, list) else data


def wanted_texts(data: Any) -> list[str]:
    """What the config's checks look for, also inside their code."""
    if isinstance(data, dict) and "type" in data and "value" in data:
        texts = [str(leaf) for leaf in leaves(data["value"])]
        if data["type"] in {"javascript", "python"}:
            return re.findall(r"""['"]([\w -]+)['"]""", texts[0])
        return texts if re.match("i?contains|equals|similar", data["type"]) else []
    items = data.values() if isinstance(data, dict) else data if isinstance(data, list) else []
    return [text for item in items for text in wanted_texts(item)]


def ran(command: list[str], folder: Path, origin: str) -> str:
    """With none of this user's keys."""
    env = {
        "PATH": os.environ["PATH"], "HOME": str(folder), "DO_NOT_TRACK": "1",
        "OPENAI_API_KEY": "made-up-key", "OPENAI_BASE_URL": f"{origin}/v1",
        "OPENAI_API_BASE": f"{origin}/v1", "PROMPTFOO_CONFIG_DIR": str(folder / ".promptfoo"),
    }  # fmt: skip
    env |= {
        f"PROMPTFOO_DISABLE_{each}": "1"
        for each in ("TELEMETRY", "UPDATE", "SHARING", "REMOTE_GENERATION")
    }
    return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True).stdout


def compared(folder: Path, promptfoo: str, mock: Mock, origin: str) -> str:
    config = pointed_at(origin, as_plain(YamlFile.read(folder / CONFIG).data))
    if not config["providers"]:
        return "not run"
    (folder / CONFIG).write_text(json.dumps(config))
    mock.texts, mock.requests = wanted_texts(config), []
    ran([promptfoo, "eval", "--no-cache", "--no-share", "-o", "theirs.json"], folder, origin)
    if not (folder / "theirs.json").exists():
        return "promptfoo cannot run it"
    results = json.loads((folder / "theirs.json").read_text())["results"]["results"]
    theirs = {(r["promptIdx"], r["testIdx"]): r["success"] for r in results}
    their_requests, mock.requests = Counter(mock.requests), []

    def seatrial(*args: str) -> Any:
        return json.loads(ran([*SEATRIAL, *args, "--json"], folder, origin))

    targets = seatrial("import", "promptfoo", "--force")["targets"]
    if "error" in (outcome := seatrial("run", "seatrial.yaml")):
        return f"Seatrial cannot run it: {outcome['error']}"
    rows = seatrial(
        "sql",
        "select runs.target, cases.position, results.status from results "
        "join cases using (row_key) join runs on runs.id = results.run_id",
    )
    ours = {(targets.index(r["target"]), r["position"]): r["status"] == "pass" for r in rows}
    differing = sorted(k for k in theirs.keys() | ours.keys() if theirs.get(k) != ours.get(k))
    our_requests = Counter(mock.requests)
    unsent, extra = their_requests - our_requests, our_requests - their_requests
    shown = (
        f"{len(theirs)} results, {sum(theirs.values())} pass, {len(differing)} differ; "
        f"{their_requests.total()} requests, {max(unsent.total(), extra.total())} differ"
    )
    details = [*differing, *(f"theirs {r}" for r in unsent), *(f"ours {r}" for r in extra)]
    return "\n      ".join([shown, *map(str, details)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--promptfoo")
    parser.add_argument("--only", nargs="+")
    args = parser.parse_args()
    sources = [p.parent for p in sorted(args.folder.glob(f"*/{CONFIG}"))]
    sources = [source for source in sources if not args.only or source.name in args.only]
    whole, mock = 0, Mock()
    with tempfile.TemporaryDirectory() as scratch, serving(mock.reply) as endpoint:
        origin = endpoint.removesuffix("/v1")
        for source in sources:
            folder = shutil.copytree(source, Path(scratch, source.name))
            found = json.loads(ran([*SEATRIAL, "import", "promptfoo", "--json"], folder, origin))
            lost = found["error"].splitlines() if "error" in found else found["not_carried"]
            whole += not lost
            shown = lost[0] if lost else "whole"
            if args.promptfoo and not lost:
                shown += f": {compared(folder, args.promptfoo, mock, origin)}"
            print(f"{source.name}: {shown}", flush=True)
    print(f"{whole} of {len(sources)} convert whole.")


if __name__ == "__main__":
    main()
