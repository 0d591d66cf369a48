"""The suite's templates: sandboxed, rendered once, and strict about names."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Annotated, Any

from jinja2 import StrictUndefined, TemplateError, Undefined, meta, nodes
from jinja2.compiler import CodeGenerator, Frame
from jinja2.filters import do_urlencode
from jinja2.sandbox import ImmutableSandboxedEnvironment
from pydantic import AfterValidator

from seatrial.core.case import Case
from seatrial.core.errors import CaseError
from seatrial.core.spec.base import Text
from seatrial.core.spec.json import parse_json
from seatrial.core.spec.variables import column_of
from seatrial.core.util.text import as_text, did_you_mean, quoted, to_json


class JsonText(str):
    """What `tojson` gives, which a JSON body does not escape again."""


class UrlText(str):
    """What `urlencode` gives, which a form does not escape again."""


def in_json(value: Any) -> str:
    if isinstance(value, str) and not isinstance(value, JsonText):
        return to_json(str(value)).decode()[1:-1]
    return as_text(value)


class _Generator(CodeGenerator):
    """Only a call, as in `input.upper()`, looks for a method."""

    def visit_Call(self, node: nodes.Call, frame: Frame, forward_caller: bool = False) -> None:
        if isinstance(named := node.node, nodes.Getattr):
            arguments = [named.node, nodes.Const(named.attr)]
            node.node = nodes.Call(nodes.EnvironmentAttribute("method"), arguments, [], None, None)
            node.set_environment(self.environment)
        super().visit_Call(node, frame, forward_caller=forward_caller)

    def visit_For(self, node: nodes.For, frame: Frame) -> None:
        """`for key, value in object` reads its pairs, as in Nunjucks, and not its keys' letters."""
        if isinstance(node.target, nodes.Tuple):
            node.iter = nodes.Call(nodes.EnvironmentAttribute("pairs"), [node.iter], [], None, None)
            node.set_environment(self.environment)
        super().visit_For(node, frame)


class _Environment(ImmutableSandboxedEnvironment):
    """`order.items` is the data's own key, and never an attribute that Python gives it."""

    code_generator_class = _Generator

    def method(self, obj: Any, name: str) -> Any:
        return super().getattr(obj, name)

    def pairs(self, obj: Any) -> Any:
        return obj.items() if isinstance(obj, dict) else obj

    def getattr(self, obj: Any, attribute: str) -> Any:
        return self.getitem(obj, attribute)

    def getitem(self, obj: Any, argument: Any) -> Any:
        if not isinstance(obj, Case | dict | list | tuple | str | int | float):
            return super().getitem(obj, argument)  # the template's own, such as `loop`
        try:
            return obj[argument]  # type: ignore[index]
        except (TypeError, LookupError, AttributeError):
            if isinstance(obj, Case) and argument in ("columns", "messages", "references"):
                return getattr(obj, argument)
        return self.undefined(obj=obj, name=argument)


def _defined(value: Any) -> Any:
    if isinstance(value, Undefined):
        str(value)  # a strict undefined raises its own message here
    if callable(value):
        raise ValueError("it names a function, where it should name a column")
    return value


class Template:
    """`spell` turns each inserted value into text, which is where a URL does its escaping."""

    def __init__(self, source: str, spell: Callable[[Any], str] = as_text) -> None:
        environment = _Environment(
            undefined=StrictUndefined,
            keep_trailing_newline=True,
            finalize=lambda value: spell(_defined(value)),
        )
        environment.filters["tojson"] = lambda value: JsonText(to_json(_defined(value)).decode())
        environment.filters.update(dump=environment.filters["tojson"], load=parse_json)  # Nunjucks
        environment.filters["urlencode"] = lambda value: UrlText(do_urlencode(_defined(value)))
        try:
            tree = environment.parse(source)
            self.names = meta.find_undeclared_variables(tree)
            self._template = environment.from_string(source)
        except TemplateError as error:
            raise ValueError(f"the template is not valid: {error.message}") from None
        # A column may have the name of one of Jinja's functions, such as `range`.
        called = {id(call.node) for call in tree.find_all(nodes.Call)}
        read = {node.name for node in tree.find_all(nodes.Name) if id(node) not in called}
        names = self.names | (read & environment.globals.keys())
        # Where a case has both, an imported variable comes later, and takes the name.
        self._columns = [(n, column) for n in names for column in dict.fromkeys([n, column_of(n)])]
        self.environment_variables = _environment_variables(tree)
        self._expression = None
        if source.startswith("{{") and source.endswith("}}") and source.count("{{") == 1:
            inner = source[2:-2].strip("-")
            self._expression = environment.compile_expression(inner, undefined_to_none=False)

    def text(self, case: Case, extras: Mapping[str, Any]) -> str:
        return str(self._run(self._template.render, case, extras))

    def value(self, case: Case, extras: Mapping[str, Any]) -> Any:
        """A template that is one `{{ expression }}` keeps its type: a list stays a list."""
        value = self._run(self._expression or self._template.render, case, extras)
        return str(value) if isinstance(value, JsonText | UrlText) else value

    def _run(self, render: Callable[..., Any], case: Case, extras: Mapping[str, Any]) -> Any:
        values = {name: case[column] for name, column in self._columns if case.has(column)}
        try:
            return _defined(render({"case": case, **values, **extras}))
        except Exception as error:
            missing = sorted(self.names - {"case", *values, *extras})
            hint = did_you_mean(missing[0], [*case.names, *extras]) if missing else ""
            raise CaseError(f"the template cannot be filled in: {error}.{hint}") from None


@lru_cache(maxsize=1024)
def template(source: str, spell: Callable[[Any], str] = as_text) -> Template:
    return Template(source, spell)


def valid_template(source: str) -> str:
    template(source)
    return source


def not_a_file(text: str) -> str:
    """Other tools read such a file. Sent as it is, its name would stand in for the prompt."""
    if text.lstrip().startswith("file://") and "\n" not in text.strip():
        raise ValueError(f"{quoted(text)} would be sent as it is. Write {{file: PATH}}.")
    return text


Prompt = Annotated[Text, AfterValidator(not_a_file), AfterValidator(valid_template)]


def _environment_variables(tree: nodes.Template) -> set[str]:
    """The NAME of each `env.NAME` and `env["NAME"]`."""
    found = set()
    for node in tree.find_all((nodes.Getattr, nodes.Getitem)):
        match node:
            case nodes.Getattr(node=nodes.Name(name="env"), attr=name):
                found.add(name)
            case nodes.Getitem(node=nodes.Name(name="env"), arg=nodes.Const(value=name)):
                found.add(name)
    return found
