"""A pinned baseline follows a clear gain, and nothing else."""

from collections import Counter

import pytest

from seatrial.core.errors import PrerequisiteFailed
from seatrial.pipeline.evaluate import nightly
from support.baselines import YES, pins
from support.project import questions


class Nights:
    def __init__(self, project, serve):
        self.project, self.told, self.down = project, [], False
        self.server = serve(self._reply)

    def _reply(self, seen):
        self.asked[seen.prompt] += 1
        passing = self.passing if self.asked[seen.prompt] == 1 else self.later
        return "yes" if int(seen.prompt[1:]) < passing else self.otherwise

    def _deliver(self, channel, subject, body, news):
        if self.down:
            raise PrerequisiteFailed("down")
        self.told.append(news)

    def __call__(self, passing, later=None, otherwise="no", **more):
        self.passing, self.later, self.otherwise = passing, later or passing, otherwise
        self.asked = Counter()
        schedule = {"cron": "0 3 * * *", "notify": "slack-webhook/team", "baseline_repeats": 2}
        self.project.suite(questions(40), self.server.targets(), YES, schedule=schedule, **more)
        return nightly(self.project.workspace, "suite.yaml", self._deliver, renew=False).verdict

    @property
    def pinned(self):
        return [(run["passed"], run["repeats"]) for run in pins(self.project).values()]


@pytest.fixture
def night(project, serve):
    return Nights(project, serve)


def test_a_clear_gain_is_topped_up_pinned_and_told(night):
    night(20)
    night.down = True
    assert (night(38), night.pinned, set(night.asked.values())) == ("ship", [(38, 2)], {2})
    night.down = False
    assert (night(20), night(20), night.pinned) == ("dont_ship", "dont_ship", [(38, 2)])
    [news] = night.told
    assert list(news["new_baselines"].values()) == [r["id"] for r in pins(night.project).values()]


@pytest.mark.slow
def test_a_lucky_night_and_a_small_gain_move_nothing(night):
    night(20)
    assert (night(38, later=1), night(24), night.pinned, night.told) == (
        "ship",
        "ship",
        [(20, 2)],
        [],
    )


@pytest.mark.slow
def test_the_top_up_keeps_to_the_nights_cap(night):
    night(20)
    assert night(38, settings={"max_calls": 50}) == "ship"
    assert (night.asked.total(), night.pinned) == (50, [(20, 2)])


@pytest.mark.slow
def test_an_outage_is_not_pinned_and_is_told(night):
    assert (night(3), night(30, otherwise=""), night.pinned) == (*["need_more_data"] * 2, [])
    assert ["no baseline was pinned" in news["summary"] for news in night.told] == [True]
