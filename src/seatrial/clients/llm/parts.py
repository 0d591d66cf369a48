"""Images and PDFs in chat messages. They travel as references until a request is sent."""

from base64 import b64encode
from collections.abc import Sequence
from typing import Any

from seatrial.core.case import PDF, File
from seatrial.core.util.json import without
from seatrial.core.util.text import as_text
from seatrial.core.workspace import Workspace
from seatrial.store.files import content_of

Message = dict[str, Any]
ATTACHED = "seatrial_files"  # a message's key for frozen files, and parts in OpenAI's format
# For some others, such as DeepSeek, litellm sends the words alone and says nothing.
CARRIED_TO = {
    "anthropic", "azure", "azure_ai", "bedrock", "cerebras", "cohere", "cohere_chat", "deepinfra",
    "fireworks_ai", "gemini", "groq", "hosted_vllm", "litellm_proxy", "lm_studio", "mistral",
    "moonshot", "nvidia_nim", "ollama_chat", "openai", "openrouter", "perplexity", "together_ai",
    "vertex_ai", "xai",
}  # fmt: skip


def attached(messages: list[Message], files: Sequence[File]) -> list[Message]:
    """The files go with the user's last words."""
    if not files:
        return messages
    places = [at for at, message in enumerate(messages) if message.get("role") == "user"]
    if not places:
        return [*messages, {"role": "user", "content": "", ATTACHED: files}]
    return [m | {ATTACHED: files} if at == places[-1] else m for at, m in enumerate(messages)]


def apart(messages: Sequence[Message]) -> tuple[list[Message], list[File]]:
    """The messages' text, and their files: those attached, and those written into them."""
    texts, files = [], []
    for message in messages:
        files += message.get(ATTACHED, ())
        if isinstance(parts := message.get("content"), list):
            files += filter(_is_file, parts)
            message = message | {"content": [part for part in parts if not _is_file(part)]}
        texts.append(without(message, ATTACHED))
    return texts, files


def _is_file(part: Any) -> bool:
    return isinstance(part, dict) and part.get("type") in ("image_url", "image", "file", "document")


def encoded(workspace: Workspace, file: File) -> dict[str, str]:
    data = b64encode(content_of(workspace, file)).decode()
    return {"name": file["name"], "type": file["type"], "data": data}


def data_url(file: dict[str, str]) -> str:
    return f"data:{file['type']};base64,{file['data']}"


def inlined(workspace: Workspace, message: Message) -> Message:
    """In OpenAI's format, which litellm translates. Providers advise files before words."""
    if ATTACHED not in message:
        return message
    words = message.get("content")
    if not isinstance(words, list):
        words = [{"type": "text", "text": as_text(words)}] if words else []
    parts = [_part(encoded(workspace, f)) if "sha256" in f else f for f in message[ATTACHED]]
    return without(message, ATTACHED) | {"content": parts + words}


def _part(file: dict[str, str]) -> dict[str, Any]:
    if file["type"] == PDF:
        return {"type": "file", "file": {"filename": file["name"], "file_data": data_url(file)}}
    return {"type": "image_url", "image_url": {"url": data_url(file)}}
