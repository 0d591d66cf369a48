"""An embedding model simple enough to predict."""

import json
import re
import zlib


def counted_words(text, dimensions=256):
    """Letters alone count, so that only keyword search can tell two numbers apart."""
    vector = [0.0] * dimensions
    for word in re.findall(r"[^\W\d]+", text.lower()):
        vector[zlib.crc32(word.encode()) % dimensions] += 1
    return vector


def embeddings_reply(seen, embed=counted_words):
    """The rows come last first, as a server may send them."""
    texts = seen.body["input"]
    rows = [{"object": "embedding", "index": n, "embedding": embed(t)} for n, t in enumerate(texts)]
    usage = {"prompt_tokens": 10 * len(texts), "total_tokens": 10 * len(texts)}
    return {"object": "list", "model": seen.body["model"], "data": rows[::-1], "usage": usage}


def embedded(server):
    return [text for seen in server.seen for text in seen.body["input"]]


def flag(server, **more):
    return "--embedding", json.dumps(server.chat(**more))
