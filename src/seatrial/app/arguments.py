"""The command line, derived from the operations' input models."""

import argparse
from typing import TYPE_CHECKING, Any, NoReturn, get_origin

from seatrial import __version__
from seatrial.app.registry import COMMANDS, GROUPS, operations_of
from seatrial.core.errors import BadInput

if TYPE_CHECKING:
    from seatrial.core.spec.operation import Operation

EXIT_CODES = (
    "Exit codes: 0 Ship, 5 Don't ship, 6 Need more data,\n"
    "2 bad input, 3 a failed prerequisite, 4 a conflict."
)


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise BadInput(f"{self.prog}: {message}. See: {self.prog} --help")


def parse(argv: list[str]) -> "tuple[Operation[Any, Any, Any], dict[str, Any]]":
    """The operation, and its input as typed."""
    parser = Parser(
        prog="seatrial",
        usage="seatrial COMMAND [--help] ...",
        description=_overview(),
        epilog=EXIT_CODES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"seatrial {__version__}")
    commands = parser.add_subparsers(
        prog="seatrial", metavar="COMMAND", required=True, help=argparse.SUPPRESS
    )
    for command, (_, summary) in COMMANDS.items():
        command_parser = commands.add_parser(command, description=summary)
        if argv[:1] == [command]:
            _add_operations(command_parser, operations_of(command))
    known, unknown = parser.parse_known_args(argv or ["--help"])
    operation = (values := vars(known)).pop("_operation")
    if unknown:  # argparse would point to the help of `seatrial` itself
        parser.prog = f"seatrial {operation.name}"
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    values.pop("json", None)
    return operation, values


def _overview() -> str:
    lines = ["Regression tests for AI pipelines that end in a verdict."]
    for heading, group in GROUPS.items():
        lines += ["", f"{heading}:"]
        lines += [f"  {command:<13}{summary}" for command, (_, summary) in group.items()]
    return "\n".join(lines)


def _add_operations(parser: Parser, operations: "list[Operation[Any, Any, Any]]") -> None:
    if " " not in operations[0].name:
        _add_fields(parser, operations[0])
        return
    actions = parser.add_subparsers(metavar="ACTION", required=True)
    for operation in operations:
        summary = operation.summary.replace("%", "%%")
        _add_fields(actions.add_parser(operation.name.split()[1], help=summary), operation)


def _add_fields(parser: Parser, operation: "Operation[Any, Any, Any]") -> None:
    from seatrial.core.spec.operation import (  # plain --help needs no pydantic
        Bare,
        Hidden,
        Positional,
    )

    parser.description, parser.allow_abbrev = operation.summary, False
    parser.set_defaults(_operation=operation)
    for name, field in operation.input.model_fields.items():
        options: dict[str, Any] = {
            "help": (field.description or "").replace("%", "%%"),
            "default": argparse.SUPPRESS,
        }
        is_list = get_origin(field.annotation) in {tuple, list}
        if Positional in field.metadata:
            counts = ("+", None) if field.is_required() else ("*", "?")
            parser.add_argument(name, metavar=name.upper(), nargs=counts[not is_list], **options)
            continue
        if field.annotation is bool:
            options["action"] = argparse.BooleanOptionalAction if field.default else "store_true"
        elif is_list:
            options["action"] = "append"
        for mark in field.metadata:
            if isinstance(mark, Bare):
                options |= {"nargs": "?", "const": mark.value, "metavar": "RUN"}
            elif mark is Hidden:
                options["help"] = argparse.SUPPRESS
        flag = "--" + name.replace("_", "-")
        parser.add_argument(flag, dest=name, required=field.is_required(), **options)
    parser.add_argument("--json", action="store_true", help="Print one JSON document.")
    parser.add_argument(
        "--env-file",
        metavar="FILE",
        help="Set any environment variables not yet set from this file.",
    )
