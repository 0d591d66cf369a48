"""Notifications, delivered through Prefect's own blocks."""

import asyncio
import html
import logging
from collections.abc import Mapping
from typing import Any

import httpx
import msgspec
from prefect.blocks.abstract import NotificationBlock
from prefect.blocks.core import Block
from prefect.blocks.webhook import Webhook
from pydantic import SecretStr

from seatrial.clients.reachability import ca_bundles, proxy_for, trusting
from seatrial.core.errors import PrerequisiteFailed
from seatrial.core.spec.schedule import Channel
from seatrial.core.util.redaction import redact, secret
from seatrial.core.util.text import printable

TIMEOUT_S = 30

# httpx logs each request's URL, and a webhook's URL is its password.
logging.getLogger("httpx").setLevel(logging.WARNING)


def deliver(channel: Channel, subject: str, body: str, data: Mapping[str, Any]) -> None:
    """Tries once, and raises PrerequisiteFailed unless the message was accepted.

    A webhook gets `data` and `text` as JSON; Slack and other blocks get the text alone.
    """
    subject, body = (printable(redact(text)) for text in (subject, body))
    try:
        asyncio.run(asyncio.wait_for(_send(channel, subject, body, data), TIMEOUT_S))
    except Exception as error:  # each block has errors of its own, which may quote its URL
        cause = str(error) if isinstance(error, PrerequisiteFailed) else type(error).__name__
        raise PrerequisiteFailed(f"Could not notify {channel.label}: {cause}") from None


async def _send(channel: Channel, subject: str, body: str, data: Mapping[str, Any]) -> None:
    block = await _block(channel)
    if isinstance(block, NotificationBlock):
        with block.raise_on_failure():
            await block.notify(body, subject)
        return
    if not isinstance(block, Webhook):
        raise PrerequisiteFailed("it is neither a webhook nor a notification block.")
    # Chat services read `text`, where <!channel> would page everyone.
    text = {"text": html.escape(f"{subject}\n{body}", quote=False)}
    reply = await _call(block, text if channel.slack_env else msgspec.to_builtins(data) | text)
    if not reply.is_success:
        raise PrerequisiteFailed(f"it answered HTTP {reply.status_code}.")


async def _call(webhook: Webhook, payload: dict[str, Any]) -> httpx.Response:
    """The block's own client takes no proxy, and of the variables for certificates only one."""
    if not webhook.allow_private_urls:  # only that client can keep this promise
        return await webhook.call(payload)
    url = httpx.URL(webhook.url.get_secret_value())
    async with httpx.AsyncClient(
        proxy=proxy_for(url.scheme, url.host),
        verify=webhook.verify and trusting(ca_bundles()),
        trust_env=False,
    ) as client:
        headers = webhook.headers.get_secret_value()
        return await client.request(webhook.method, url, headers=headers, json=payload)


async def _block(channel: Channel) -> Block:
    if channel.block is None:
        url = channel.webhook or secret(channel.variable or "")
        return Webhook(url=SecretStr(url))
    try:
        return await Block.aload(channel.block)
    except ValueError:
        raise PrerequisiteFailed(
            "there is no such block. Add it on Prefect's Blocks page."
        ) from None
