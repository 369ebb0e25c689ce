import shutil

import pytest
import torch

from tests.released.write_format2 import narrow_families


@pytest.fixture
def among_stored_files(request, tmp_path, monkeypatch):
    """Works in a copy of the test module's `STORED`, with the backbones that its models were made on."""
    stored = request.module.STORED
    monkeypatch.chdir(shutil.copytree(stored, tmp_path / stored.name))  # The folder's name is a site in the answers.
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)  # oneDNN crashes on convolutions this narrow
    (tmp_path / "hub").mkdir()
    with narrow_families(tmp_path / "hub"):
        yield
