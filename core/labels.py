"""The sheets on which people give labels, and the labels that come back."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

LabelSource = Literal["human", "model"]


class SheetItem(Struct, frozen=True, gc=False):
    id: str
    run_id: str
    row_key: str


class Sheet(Struct, frozen=True, kw_only=True):
    """What a blind sheet hides: which run and case each of its rows came from."""

    id: str
    judge: str
    version: str
    run_ids: tuple[str, ...]
    enriched: bool
    row_keys: tuple[str, ...]  # every case drawn, those with no answer to label too
    items: tuple[SheetItem, ...]  # runs that gave the same answer share an ID
    created_at: datetime


class Labels(Struct, frozen=True, kw_only=True):
    """All the labels of one sheet, as of one import."""

    sheet: str
    source: str
    by: str
    labels: dict[str, bool]  # by item
    contents: dict[str, str]  # the fingerprint of what each item showed
    created_at: datetime
