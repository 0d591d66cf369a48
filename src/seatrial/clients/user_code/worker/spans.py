"""The OpenTelemetry spans of one call. They are only watched, so exporters get them as before."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, wraps
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any

_current: ContextVar[Recording | None] = ContextVar("recording", default=None)
_open: set[Recording] = set()
_owners: dict[int, Recording] = {}  # by span ID


class Recording:
    def __init__(self) -> None:
        self.spans: list[Any] = []
        self.strays: list[Any] = []  # of no call, on a thread that was given no context
        self.thread = threading.get_ident()  # on which other spans are Seatrial's, as a judge's

    def as_data(self) -> dict[str, Any]:
        """In the shape that the SDK's own `to_json` writes."""
        return {"spans": list(map(_data, self.spans)), "strays": list(map(_data, self.strays))}


@contextmanager
def recording() -> Iterator[Recording]:
    _watch()
    token = _current.set(own := Recording())
    _open.add(own)
    try:
        yield own
    finally:
        _open.discard(own)
        _current.reset(token)
        for span in list(own.spans):
            _owners.pop(span.context.span_id, None)


def disown() -> None:
    """What an evaluator or a tool emits is no target's, and no stray."""
    _current.set(_current.get() or Recording())


def _started(span: Any) -> None:
    owner = _owners.get(span.parent.span_id if span.parent else 0) or _current.get()
    if owner in _open:
        _owners[span.context.span_id] = owner
        owner.spans.append(span)
    for each in list(_open) if owner is None else ():
        if each.thread != threading.get_ident():
            each.strays.append(span)


def _data(span: Any) -> dict[str, Any]:
    return {
        "name": span.name,
        "trace_id": f"{span.context.trace_id:032x}",
        "span_id": f"{span.context.span_id:016x}",
        "parent_id": span.parent and f"{span.parent.span_id:016x}",
        "start_time": span.start_time,
        "end_time": span.end_time,
        "status": {"code": span.status.status_code.name, "message": span.status.description},
        "attributes": dict(span.attributes),
        "events": [{"name": e.name, "attributes": dict(e.attributes or {})} for e in span.events],
        "scope": span.instrumentation_scope and span.instrumentation_scope.name,
    }


def _watch_sdk(sdk: Any) -> None:
    """On the class, as an app may make its providers at any time and tell no one of them."""
    start = sdk.Span.start

    @wraps(start)
    def watched(span: Any, *args: Any, **kwargs: Any) -> None:
        start(span, *args, **kwargs)
        _started(span)

    sdk.Span.start = watched


def _watch_api(api: Any) -> None:
    """Lends a provider to an app with none. It is not made global: only the first one can be."""
    given = api.ProxyTracer._tracer.fget

    def tracer(proxy: Any) -> Any:
        found = given(proxy)
        is_lent = isinstance(found, api.NoOpTracer) and _open and _own_provider()
        return _own_provider().get_tracer(proxy._instrumenting_module_name) if is_lent else found

    api.ProxyTracer._tracer = property(tracer)


@cache
def _own_provider() -> Any:
    try:
        from opentelemetry.sdk.trace import SpanLimits, TracerProvider, sampling
    except ImportError:
        return None
    limits = SpanLimits(max_span_attributes=100_000)  # some conventions have several a message
    return TracerProvider(sampling.ALWAYS_ON, shutdown_on_exit=False, span_limits=limits)


_WATCHED: dict[str, Callable[[Any], None]] = {
    "opentelemetry.trace": _watch_api,
    "opentelemetry.sdk.trace": _watch_sdk,
}


class _OnImport:
    """For an app that imports them during a call. One that never does pays nothing."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in _WATCHED or not (spec := PathFinder.find_spec(name, path)):
            return None
        loader: Any = spec.loader
        execute = loader.exec_module

        def and_watch(module: Any) -> None:
            execute(module)
            _WATCHED.get(module.__name__, id)(module)

        loader.exec_module = and_watch
        return spec


@cache
def _watch() -> None:
    sys.meta_path.insert(0, _OnImport())
    for name in _WATCHED.keys() & sys.modules.keys():
        _WATCHED[name](sys.modules[name])
