import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def data_folder():
    """The folder of real labelled scans, which is not part of the project."""
    if "SURFACESEG_DATA" not in os.environ:
        pytest.skip("SURFACESEG_DATA is not set")
    return Path(os.environ["SURFACESEG_DATA"]).resolve()
