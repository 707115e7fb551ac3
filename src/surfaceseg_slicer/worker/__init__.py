"""Inference in a process of its own, so that torch never loads in Slicer and the window never waits for it."""
