import sys

import pytest


@pytest.fixture
def panel(bench, fake_models):
    return bench.open_module("SurfaceSegCRF")


@pytest.fixture
def logic(bench, fake_models):
    """With no widget."""
    from slicer_bench.application import REPOSITORY

    bench.load_module(REPOSITORY / "SurfaceSegCRF" / "SurfaceSegCRF.py")
    made = sys.modules["SurfaceSegCRF"].SurfaceSegCRFLogic()
    yield made
    made.cancel()


@pytest.fixture
def seed(bench, panel, views, settle):
    """Presses Point and clicks a position."""

    def click(position, wait=True):
        bench.click(panel.ui.pointButton)
        views["Red"].click(position)
        bench.wait(0.02)
        return settle() if wait else None

    return click
