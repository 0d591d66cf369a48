import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from seatrial.stats.detection import Detector


def first_alert(losses, detector):
    return next((n for n, loss in enumerate(losses.tolist(), 1) if detector.observe(loss)), None)


def test_the_detector_is_quick_on_a_rise_and_quiet_without_one():
    random, delays, false_alerts = np.random.default_rng(0), [], 0
    for _ in range(200):
        detector = Detector(0.1)
        false_alerts += first_alert(random.random(1000) < 0.1, detector) is not None
        delays.append(first_alert(random.random(3000) < 0.2, detector))
        assert detector.evidence == 0
    assert false_alerts <= 2 and np.median(delays) <= 200


@given(st.floats(0.001, 0.999), st.lists(st.floats(0, 1), max_size=40), st.integers(0, 40))
def test_a_detector_carries_on_from_its_statistics(tolerated, losses, cut):
    whole, first = Detector(tolerated), Detector(tolerated)
    alerts = [first.observe(loss) for loss in losses[:cut]]
    second = Detector(tolerated, first.statistics)
    alerts += [second.observe(loss) for loss in losses[cut:]]
    assert alerts == [whole.observe(loss) for loss in losses]
    assert second.statistics == whole.statistics and min(whole.statistics) >= 0
