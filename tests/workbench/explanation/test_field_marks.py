import numpy as np
import pytest
from scipy.stats import binomtest

from part_mm.workbench.explanation.field_marks import judge_part


@pytest.mark.parametrize("parts_tried", [1, 8])
def test_a_parts_lower_bound_allows_for_the_number_of_parts_tried(parts_tried):
    sides = np.arange(40) % 2
    descriptors = np.random.default_rng(0).normal(size=(40, 6)) + 0.8 * sides[:, None]
    mark = judge_part(descriptors, sides, np.arange(40), parts_tried)
    assert 60 < mark.accuracy < 100
    right = round(mark.accuracy * 40 / 100)
    bonferroni = binomtest(right, 40).proportion_ci(1 - 0.05 / parts_tried, method="wilson")
    assert mark.low == pytest.approx(100 * bonferroni.low)
