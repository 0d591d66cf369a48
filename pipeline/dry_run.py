"""Every check of a run, and its forecast, with nothing stored and nothing called."""

from seatrial.core.case import Dataset
from seatrial.core.errors import PrerequisiteFailed
from seatrial.core.notices import log
from seatrial.core.workspace import Workspace
from seatrial.datasets.results import load_results
from seatrial.pipeline.borrowing import asked_alike, sources_for
from seatrial.pipeline.checking import check_prerequisites
from seatrial.pipeline.controls import controls_due
from seatrial.pipeline.forecast import Forecast, forecast, refuse_unpriced
from seatrial.pipeline.loading import load
from seatrial.pipeline.request import RunRequest
from seatrial.pipeline.size_advice import too_small
from seatrial.pipeline.trial import Trial


def dry_run(workspace: Workspace, request: RunRequest) -> Forecast:
    loaded = load(workspace, request)
    suite, borrowed = loaded.suite, {}
    refuse_unpriced(suite.settings, [*suite.targets.values(), *loaded.grading.evaluators])
    try:
        check_prerequisites(workspace, suite.targets, loaded.grading)
    except PrerequisiteFailed as error:  # a forecast is of use without the keys
        log.warning(f"A real run would stop here. {error}")
    for name, source in sources_for(workspace, request, suite).items():
        keys = [c.row_key for c in asked_alike(workspace, source, loaded.cases, regrading=False)]
        results = load_results(workspace, [source.id], keys)
        borrowed[name] = {(r.row_key, r.repeat) for r in results if r.error is None or r.crashed}
    candidates = len(suite.targets) - (request.baseline is None)
    if advice := too_small(suite.gate, loaded.cases, candidates):
        log.warning(advice)
    unfrozen = Trial(workspace, suite, Dataset("", 0, "", loaded.cases), loaded.grading, [])
    controls = [(judge, c.case) for judge, each in controls_due(unfrozen) for c in each]
    return forecast(workspace, suite, loaded.cases, loaded.grading, borrowed, controls)
