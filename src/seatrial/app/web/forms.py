"""Forms that keep what was typed, and act once however often they are sent."""

import secrets
import threading
import time
from collections import OrderedDict
from collections.abc import Iterable, Mapping
from hashlib import sha256
from typing import Any
from weakref import WeakValueDictionary

from markupsafe import Markup
from yarl import URL

from seatrial.app.web.frame import Action, Done, Kept, Visit, local
from seatrial.app.web.mends import worded
from seatrial.core.errors import SeatrialError
from seatrial.core.util.files import replacing
from seatrial.core.util.redaction import redact
from seatrial.core.workspace import Workspace
from seatrial.reports.html.page import tag

KEPT = "kept"  # in a page's query, names what an action left for it
MOST_KEPT = 64
RECORDS, REMEMBERED_S = "serve/forms", 7 * 86400
Choices = Mapping[str, str] | Iterable[str]  # labels by value, or values


def notice(tone: str, text: str) -> Markup:
    """An error takes the focus, so that it is seen and read out."""
    if tone == "bad":
        return tag("div.notice.bad", worded(text), role="alert", tabindex=-1, autofocus=True)
    return tag(f"div.notice.{tone}", worded(text), role="status")


def button(label: Any, style: str = "primary", **attributes: Any) -> Markup:
    """`style` is primary, plain or danger. `data_key="y"` gives it a key."""
    return tag(f"button.{style}", label, **attributes)


def link(label: Any, address: str, style: str = ".button", **more: Any) -> Markup:
    return tag(f"a{style}", label, href=address, **more)


class Form:
    """`form = Form(visit, action)`, then `form(form.text("name", "Name"), buttons=button("Save"))`.

    Forms on one page have different actions, if only in their queries.
    """

    def __init__(self, visit: Visit, action: str) -> None:
        self.visit, self.action = visit, action
        self.kept = visit.kept if visit.kept and URL(visit.kept.action) == URL(action) else None

    def __call__(self, *fields: Any, buttons: Any, **hidden: Any) -> Markup:
        own = {"_once": secrets.token_hex(8), "_page": self.visit.url}
        own |= {"_kept": self.visit[KEPT]} if self.kept else {}
        hidden = {name: self.value(name, value) for name, value in hidden.items()} | own
        return tag(
            "form",
            (tag("input", type="hidden", name=name, value=value) for name, value in hidden.items()),
            fields,
            self.kept and self.kept.notice,
            tag("div.row", buttons),
            method="post",
            action=self.action,
            enctype="multipart/form-data",
        )

    def value(self, name: str, default: Any = "") -> Any:
        return self.kept.form.get(name, default) if self.kept else default

    def text(self, name: str, label: str, value: Any = "", hint: str = "", **more: Any) -> Markup:
        control = tag("input", name=name, value=self.value(name, value), dir="auto", **more)
        return _field(label, control, hint)

    def area(self, name: str, label: str, value: str = "", hint: str = "", **more: Any) -> Markup:
        text = "\n" + self.value(name, value)  # a browser drops the first line break
        return _field(label, tag("textarea", text, name=name, dir="auto", **more), hint)

    def select(self, name: str, label: str, of: Choices, value: str = "", hint: str = "") -> Markup:
        chosen = self.value(name, value)
        options = (tag("option", text, value=v, selected=v == chosen) for v, text in _labelled(of))
        return _field(label, tag("select", options, name=name), hint)

    def choices(
        self, name: str, label: str, of: Choices, values: Iterable[str] = (), kind: str = "checkbox"
    ) -> Markup:
        """Or of the kind "radio"."""
        chosen = self.kept.form.getall(name, []) if self.kept else list(values)
        boxes = (
            tag("label", tag("input", type=kind, name=name, value=v, checked=v in chosen), text)
            for v, text in _labelled(of)
        )
        return tag("fieldset.field", tag("legend", label), tag("div.row.options", boxes))

    def file(self, name: str, label: str, hint: str = "", **more: Any) -> Markup:
        if self.kept and name in self.kept.files:
            hint = f"Using {self.kept.files[name].name}, unless you choose another."
        return _field(label, tag("input", type="file", name=name, **more), hint)


def _field(label: str, control: Markup, hint: str) -> Markup:
    return tag("label.field", tag("span", label), control, hint and tag("span.muted", hint))


def _labelled(choices: Choices) -> Iterable[tuple[str, str]]:
    return choices.items() if isinstance(choices, Mapping) else ((each, each) for each in choices)


class Submissions:
    """Every POST ends in a redirect. What was typed is kept in memory alone."""

    def __init__(self, workspace: Workspace) -> None:
        for record in workspace.root.glob(f"{RECORDS}/*"):
            if record.stat().st_mtime < time.time() - REMEMBERED_S:
                record.unlink()
        self.kept: OrderedDict[str, Kept] = OrderedDict()
        self._locks: WeakValueDictionary[str, threading.Lock] = WeakValueDictionary()
        self._guard = threading.Lock()

    def submit(self, action: Action, visit: Visit) -> str:
        """Where to go next. The same form with the same input goes where it went before."""
        sent = [(name, value) for name, value in visit.form.items() if name != "_page"]
        files = {name: sha256(file.content).digest() for name, file in visit.files.items()}
        key = sha256(repr((visit.url, sent, files)).encode()).hexdigest()[:24]
        record = visit.workspace.folder(RECORDS) / key  # on disk, to outlast a restart
        with self._guard:
            lock = self._locks.setdefault(key, threading.Lock())
        with lock:
            if record.exists():
                return record.read_text()
            try:
                result, is_error = action(visit), False
            except SeatrialError as error:
                result, is_error = notice("bad", redact(str(error))), True
            if not isinstance(result, Done):
                shown = result if is_error else tag("div", result, tabindex=-1, autofocus=True)
                kept = Kept(shown, visit.url, visit.form, visit.files, is_error)
                return self._keep(key, kept, visit.form.get("_page", "/"))
            message = Kept(notice("good", result.message))
            address = self._keep(key, message, result.url) if result.message else result.url
            if not result.repeatable:
                with replacing(record) as file:
                    file.write(address.encode())
            return address

    def _keep(self, key: str, kept: Kept, page: str) -> str:
        with self._guard:
            self.kept[key] = kept
            while len(self.kept) > MOST_KEPT:
                self.kept.popitem(last=False)
        return str(URL(local(page), encoded=True).update_query({KEPT: key}))
