"""Slicer without the desktop application: real MRML, logics and views, and strict stand-ins for the Qt side.

In a test folder's conftest.py:

    from slicer_bench.fixtures import bench, views  # noqa: F401

`qt`, `ctk` and `slicer.app` exist only while the `bench` fixture does, so import them, and any code that imports
them, inside tests and fixtures:

    def test_start(bench, tmp_path):
        from surfaceseg_slicer.training.tab import TrainTab

        tab = TrainTab(...)
        bench.show(tab.widget)
        bench.dialogs.answers += [str(tmp_path), True]    # a file dialog, then a confirmation
        bench.click(bench.find(tab.widget, "startButton"))  # a real mouse click; fails if disabled or hidden
        bench.wait_until(lambda: bench.dialogs.shown)       # runs the event loop
        bench.grab(tab.widget).save("tab.png")              # a PIL image

`bench.open_module("SurfaceSegCRF")` loads a module as Slicer does and returns its widget. `bench.folder` holds the
settings and temporary files. The `views` fixture adds offscreen views that take clicks at RAS positions:
`views["Red"].click(ras)`, `.drag(start, end)`, `.grab()`. Outside pytest, use `with application.running(folder)`.

A test fails on an exception in a slot or an observer, on a VTK error, and on a question with no scripted answer
(`bench.errors` holds them until then). Like PythonQt, the stand-ins refuse: calling a property, setting a read-only or
unknown one, keyword arguments, an unknown signal, a destroyed object, and members that the real widget does not expose
(widget_members.ini). They prove names, not behaviour. Further stand-ins go in extra_widgets.py.
"""
