"""An HTTP request with templates in its address, headers and body."""

from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, Any, Literal
from urllib.parse import quote

from pydantic import AfterValidator, BeforeValidator, Field

from seatrial.clients.headers import SecretTemplates
from seatrial.clients.llm.model import valid_address
from seatrial.clients.reachability import check_reachable
from seatrial.core.case import Case
from seatrial.core.errors import CaseError, PrerequisiteFailed
from seatrial.core.spec.base import Json, Spec
from seatrial.core.spec.templates import template, valid_template
from seatrial.core.util.json import leaves, with_texts
from seatrial.core.util.redaction import secret
from seatrial.core.util.text import as_text
from seatrial.targets.request_body import filled


class _Trusted(str):
    """From the environment: it may be a whole address, so it is not escaped."""


def _escaped(value: Any) -> str:
    if isinstance(value, _Trusted):
        return value
    if (text := as_text(value)) in {".", ".."}:
        raise ValueError(f'"{text}" would change the path of the address')
    return quote(text, safe="")


def _valid_body(body: Any) -> Any:
    with_texts(body, valid_template)
    return body


def _valid_url(url: str) -> str:
    host_is_a_template = "{{" in "/".join(url.split("/")[:3])
    return valid_template(url if host_is_a_template else valid_address(url))


class RequestTemplate(Spec):
    url: Annotated[str, AfterValidator(_valid_url)] = Field(
        description="A template. Values in it are escaped."
    )
    method: Annotated[
        Literal["GET", "POST", "PUT", "PATCH", "DELETE"], BeforeValidator(lambda m: str(m).upper())
    ] = Field("POST", description="The request's method.")
    headers: SecretTemplates = Field({}, description="Secrets are written {{ env.NAME }}.")
    body: Annotated[Json, AfterValidator(_valid_body)] = Field(
        None, description="JSON, a form or text, as Content-Type says. Texts are templates."
    )

    @cached_property
    def sources(self) -> list[str]:
        texts = (leaf for leaf in leaves(self.body) if isinstance(leaf, str))
        return [self.url, *self.headers.values(), *texts]

    @cached_property
    def variables(self) -> list[str]:
        return sorted(
            {name for text in self.sources for name in template(text).environment_variables}
        )

    def environment(self) -> dict[str, str]:
        return {name: _Trusted(secret(name)) for name in self.variables}

    @property
    def origin(self) -> str:
        """The part of the address that decides the host."""
        return "/".join(self.url.split("/")[: 3 if "://" in self.url else 1]).partition("?")[0]

    def check_origin(self, extras: Mapping[str, Any]) -> None:
        values = {**extras, "env": self.environment()}
        try:
            address = template(self.origin, _escaped).text(Case(""), values)
        except CaseError:
            return  # the host depends on the case
        try:
            check_reachable(valid_address(address))
        except ValueError as error:
            raise PrerequisiteFailed(f"url, once filled in: {error}") from None

    def address(self, case: Case, extras: Mapping[str, Any]) -> str:
        return template(self.url, _escaped).text(case, extras)

    def render(self, case: Case, extras: Mapping[str, Any]) -> tuple[str, dict[str, str], Any]:
        """The address, headers and body. `extras` includes `env`."""
        headers = {name: template(text).text(case, extras) for name, text in self.headers.items()}
        for name, value in headers.items():
            if not value.replace("\t", " ").isprintable():
                raise CaseError(f"the header {name} would hold a line break or control character.")
        return self.address(case, extras), headers, filled(self.body, headers, case, extras)
