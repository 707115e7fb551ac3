"""The one exception that users are meant to see."""


class SurfaceSegError(ValueError):
    """Bad input. The message is one sentence that names the cause; the fronts show it without a traceback."""
