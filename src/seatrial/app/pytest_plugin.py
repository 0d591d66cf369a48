"""Suite files as pytest tests. Until one is collected, nothing but pytest is imported."""

import os
import warnings
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import pytest

SUFFIXES = (".yaml", ".yml", ".json")
NEED_MORE_DATA = ("fail", "skip", "xfail", "warn")
VERDICT = "seatrial_summary"


class NeedMoreData(UserWarning):
    """A suite that neither shipped nor was blocked."""


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("seatrial", "Seatrial suites")
    group.addoption("--seatrial", action="store_true", help="Collect every suite file.")
    group.addoption(
        "--seatrial-need-more-data",
        choices=NEED_MORE_DATA,
        help="What a suite that needs more data does. By default it fails.",
    )
    group.addoption(
        "--seatrial-baseline", metavar="RUN", help="git:REF, a run, a file or `pinned`."
    )
    group.addoption("--seatrial-models", metavar="A,B", help="The first is the baseline.")
    group.addoption("--seatrial-max-cost", metavar="USD", help="A hard cap for each suite.")
    group.addoption("--seatrial-max-calls", metavar="N", help="A hard cap for each suite.")
    parser.addini(
        "seatrial_suites",
        "Globs of the suite files that are collected without being named.",
        type="args",
        default=["test_*.yaml", "test_*.yml"],
    )
    parser.addini("seatrial_need_more_data", " or ".join(NEED_MORE_DATA), default="fail")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "seatrial: a Seatrial suite file")
    if (policy := _policy(config)) not in NEED_MORE_DATA:
        raise pytest.UsageError(
            f'seatrial_need_more_data is "{policy}". Choose from: {", ".join(NEED_MORE_DATA)}.'
        )


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> "SuiteFile | None":
    if file_path.suffix.lower() not in SUFFIXES or not _is_wanted(file_path, parent):
        return None
    from seatrial.suites.detect import is_suite_file

    return SuiteFile.from_parent(parent, path=file_path) if is_suite_file(file_path) else None


def pytest_terminal_summary(terminalreporter: Any) -> None:
    """From the reports, which also cross from xdist's workers."""
    lines = sorted(
        f"{report.nodeid}: {value}"
        for reports in terminalreporter.stats.values()
        for report in reports
        if getattr(report, "when", None) == "call"
        for name, value in getattr(report, "user_properties", ())
        if name == VERDICT
    )
    if lines:
        terminalreporter.section("seatrial")
        terminalreporter.line("\n".join(lines))


class SuiteFile(pytest.File):
    def collect(self) -> Iterator["SuiteTest"]:
        test = SuiteTest.from_parent(self, name="verdict")
        test.add_marker("seatrial")
        yield test


class SuiteTest(pytest.Item):
    def runtest(self) -> None:
        import seatrial
        from seatrial.clients.user_code.modules import imports_restored
        from seatrial.core.util.redaction import redact
        from seatrial.core.util.text import printable

        names = ("baseline", "models", "max_cost", "max_calls")
        options = {name: self.config.getoption(f"seatrial_{name}") for name in names}
        try:
            with imports_restored():
                evaluation = seatrial.run(self.path, **options)
        except seatrial.SeatrialError as error:
            message = "\n".join([str(error), *getattr(error, "__notes__", [])])
            raise pytest.fail.Exception(printable(redact(message)), pytrace=False) from None
        summary = printable(evaluation.summary)
        self.user_properties += [
            (VERDICT, summary),
            ("seatrial_verdict", evaluation.verdict.value),
            ("seatrial_id", evaluation.id),
            ("seatrial_report", str(evaluation.report)),
        ]
        policy = _policy(self.config)
        if evaluation.verdict is not seatrial.Verdict.NEED_MORE_DATA or policy == "fail":
            try:
                evaluation.assert_ships()
            except AssertionError as failure:
                raise pytest.fail.Exception(str(failure), pytrace=False) from None
        elif policy == "warn":
            warnings.warn_explicit(summary, NeedMoreData, str(self.path), 1)
        elif policy == "skip":
            pytest.skip(summary)
        else:
            pytest.xfail(summary)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, f"suite {self.path.name}"


def _is_wanted(path: Path, parent: pytest.Collector) -> bool:
    """A suite may spend money, so it runs only where it was asked for."""
    config = parent.config
    if config.getoption("seatrial") or parent.session.isinitpath(path):
        return True
    relative = Path(os.path.relpath(path, config.rootpath)).as_posix()
    patterns = config.getini("seatrial_suites")
    return any(fnmatch(relative if "/" in pattern else path.name, pattern) for pattern in patterns)


def _policy(config: pytest.Config) -> str:
    name = "seatrial_need_more_data"
    return str(config.getoption(name) or config.getini(name))
