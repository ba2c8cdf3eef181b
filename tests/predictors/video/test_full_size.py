import pytest

from benchmarks.video_models import SMALL, count


@pytest.mark.parametrize("name", ["ltx_2b", "wan_i2v"])
def test_arithmetic_and_resident_weights_meet_their_targets(name):
    (_, flop_ratio, most_flops), (_, resident_gib, most_gib) = count(name, [SMALL])
    assert 0.5 < flop_ratio <= most_flops
    assert 5 < resident_gib <= most_gib
