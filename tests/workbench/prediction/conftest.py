import pytest

import part_mm


@pytest.fixture
def model(fitted_on_overlapping):
    return part_mm.load_model(fitted_on_overlapping.checkpoint)


@pytest.fixture
def checkpoint(fitted_on_overlapping):
    return fitted_on_overlapping.checkpoint
