import gc

import pytest

from seatrial.core.util.process import COLLECT_AFTER_OBJECTS, collecting_seldom


@pytest.mark.parametrize(("own", "inside"), [(700, COLLECT_AFTER_OBJECTS), (0, 0)])
def test_the_process_gets_its_own_setting_back(own, inside):
    usual = gc.get_threshold()
    gc.set_threshold(own)
    try:
        with collecting_seldom(), collecting_seldom():
            assert gc.get_threshold()[0] == inside
        assert gc.get_threshold()[0] == own
    finally:
        gc.set_threshold(*usual)
