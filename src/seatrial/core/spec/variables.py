"""Where a case keeps another tool's variable, whose name may mean something else here."""

from seatrial.core.case import FIELDS, FILES, column_key

PREFIX = "var_"
NOT_VARIABLES = "not_variables"  # lists the columns that the tool would not have handed to code
CHOOSING = {"tags", "critical"}  # for a gate
RESERVED = {
    *FIELDS, *CHOOSING, FILES, "turns", "turn_references", "simulated_user", "state",
    "tool_results", "fixture", "choices",
}  # fmt: skip


def column_of(variable: str) -> str:
    """Only `input`, spelt so, is the same in both."""
    is_reserved = column_key(variable) in RESERVED and variable != "input"
    return PREFIX + variable if is_reserved else variable


def variable_in(column: str) -> str:
    variable = column.removeprefix(PREFIX)
    return variable if column_of(variable) == column else column
