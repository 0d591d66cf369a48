"""Whether each of a suite's targets could run now."""

from collections.abc import Iterator

from seatrial.clients.component import BindContext
from seatrial.core.errors import BadInput, PrerequisiteFailed
from seatrial.core.util.redaction import redact, remember_environment
from seatrial.core.workspace import Workspace
from seatrial.suites.collections import read_collections
from seatrial.suites.read import read_suite
from seatrial.suites.suite import Suite
from seatrial.targets.base import Target


def target_problems(
    workspace: Workspace, reference: str
) -> Iterator[tuple[str, Target, str | None]]:
    """Each target by the name of its run, and what stands in its way."""
    remember_environment()
    document, folder = read_suite(workspace, reference)
    suite = document.parse(Suite, document.data)
    collections = read_collections(workspace, folder, suite, document)
    bind_context = BindContext(workspace, folder, suite.judge, collections)
    for name, written in suite.targets.items():
        try:
            variants = written.bind(bind_context).variants(name)
        except (BadInput, PrerequisiteFailed, ValueError) as error:
            yield name, written, redact(str(error))
            continue
        for run_name, target in variants.items():
            try:
                target.check_prerequisites(workspace)
            except (BadInput, PrerequisiteFailed) as error:
                yield run_name, target, redact(str(error))
            else:
                yield run_name, target, None
