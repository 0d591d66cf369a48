import pytest

from seatrial.stats.power import cases_to_ship, chances
from seatrial.stats.verdict import Rule


@pytest.mark.parametrize(
    ("n", "points", "ship", "dont_ship"),
    [(20, -20, 0, 41), (100, 0, 29, 2), (200, -5, 2, 52), (500, 0, 93, 2), (1319, -2.5, 78, 22)],
)
def test_the_chances_of_each_verdict(n, points, ship, dont_ship):
    found = chances(Rule(), n, points / 100, max(10, 8 + abs(points)) / 100)
    assert (round(found.ship * 100), round(found.dont_ship * 100)) == (ship, dont_ship)


def test_cases_for_80_percent_power():
    assert cases_to_ship(Rule(), 0, 0.05, 0.8) == pytest.approx(205, abs=6)
    assert cases_to_ship(Rule(), -0.05, 0.1, 0.8) is None
