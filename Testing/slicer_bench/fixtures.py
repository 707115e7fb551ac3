"""The bench as pytest fixtures. Slicer and Qt are imported only by the tests that ask for them."""

import os

import pytest


@pytest.fixture
def bench(tmp_path_factory):
    from slicer_bench.application import running

    with running(tmp_path_factory.mktemp("slicer")) as started:
        yield started


@pytest.fixture
def views(bench):
    from slicer_bench.views import open_views, why_no_rendering

    if reason := why_no_rendering():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)
    return open_views()
