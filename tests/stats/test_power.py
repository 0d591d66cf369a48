import pytest

from seatrial.stats.power import cases_to_ship, chances
from seatrial.stats.verdict import Rule


@pytest.mark.parametrize(
    ("n", "points", "ship", "dont_ship"),
    [(20, -20, 0, 32), (100, 0, 26, 2), (200, -5, 2, 49), (500, 0, 93, 2), (1319, -2.5, 78, 22)],
)
def test_the_chances_of_each_verdict(n, points, ship, dont_ship):
    found = chances(Rule(), n, points / 100, max(10, 8 + abs(points)) / 100)
    assert (round(found.ship * 100), round(found.dont_ship * 100)) == (ship, dont_ship)


def test_cases_for_80_percent_power():
    needed = [cases_to_ship(Rule(), 0, share, 0.8) for share in (0, 0.02, 0.05, 0.1)]
    assert needed == pytest.approx([76, 127, 207, 342], abs=6)
    assert cases_to_ship(Rule(), -0.05, 0.1, 0.8) is None


@pytest.mark.parametrize("discordance", [0.05, 0.1, 0.5, 0.9, 1.0])
def test_a_drop_of_the_margin_ships_at_most_one_time_in_forty(discordance):
    assert max(chances(Rule(), n, -0.05, discordance).ship for n in (20, 27, 41, 76)) <= 0.025
