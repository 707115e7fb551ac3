"""The plot of a job's loss and validation Dice. It is painted: a Slicer plot would put nodes in the user's scene."""

import math
from itertools import pairwise

import qt
from slicer.i18n import tr as _

from surfaceseg_slicer.training.jobs import History

HEIGHT = 150
_SHARPNESS = 2  # pixels per point, for high-resolution screens
_LEFT, _TOP, _RIGHT, _BOTTOM = 36, 26, 10, 22  # margins around each chart's frame


def draw_history(history: History, minutes: float, width: int, ink: "qt.QColor") -> "qt.QPixmap":
    """Two charts side by side, over the time budget. `ink` is the theme's text colour."""
    pixmap = qt.QPixmap(_SHARPNESS * width, _SHARPNESS * HEIGHT)
    pixmap.fill(qt.QColor(0, 0, 0, 0))
    minutes = max([minutes, *(time for time, _value in history.loss + history.dice)])
    losses = [loss for _time, loss in history.loss] or [1.0]
    lowest_dice = min([0.9, *(dice for _time, dice in history.dice)]) if history.dice else 0.0
    painter = qt.QPainter()
    painter.begin(pixmap)
    try:
        painter.setRenderHint(qt.QPainter.Antialiasing, True)
        painter.scale(_SHARPNESS, _SHARPNESS)
        loss_range = (min(0.0, *losses), max(1e-6, *losses))
        _chart(painter, width // 2, _("Loss"), history.loss, minutes, loss_range, ink, qt.QColor(224, 120, 32))
        painter.translate(width // 2, 0)
        dice_range, blue = (math.floor(10 * lowest_dice) / 10, 1.0), qt.QColor(40, 130, 220)
        _chart(painter, width // 2, _("Validation Dice"), history.dice, minutes, dice_range, ink, blue)
    finally:
        painter.end()
    return pixmap


def _chart(
    painter: "qt.QPainter",
    width: int,
    title: str,
    curve: list[tuple[float, float]],
    minutes: float,
    limits: tuple[float, float],
    ink: "qt.QColor",
    color: "qt.QColor",
) -> None:
    right, bottom, (low, high) = width - _RIGHT, HEIGHT - _BOTTOM, limits

    def write(x: int, y: int, span: int, alignment: int, text: str) -> None:
        painter.drawText(x, y - 10, span, 20, int(alignment) | int(qt.Qt.AlignVCenter), text)

    painter.setPen(qt.QColor(128, 128, 128))
    painter.drawRect(_LEFT, _TOP, right - _LEFT, bottom - _TOP)
    painter.setPen(ink)
    write(_LEFT, 12, width - _LEFT, qt.Qt.AlignLeft, f"{title}  {curve[-1][1]:.3f}" if curve else title)
    write(0, _TOP, _LEFT - 4, qt.Qt.AlignRight, f"{high:.2g}" if high < 10 else f"{high:.0f}")
    write(0, bottom, _LEFT - 4, qt.Qt.AlignRight, f"{low:.2g}")
    write(_LEFT, bottom + 12, right - _LEFT, qt.Qt.AlignLeft, "0")
    write(_LEFT, bottom + 12, right - _LEFT, qt.Qt.AlignRight, _("{count} min").format(count=f"{round(minutes, 1):g}"))

    pen = qt.QPen(color)
    pen.setWidth(2)
    painter.setPen(pen)
    points = [
        qt.QPointF(_LEFT + (right - _LEFT) * time / minutes, bottom - (bottom - _TOP) * (value - low) / (high - low))
        for time, value in curve
    ]
    for start, end in pairwise(points):
        painter.drawLine(start, end)
    for point in points if len(points) <= 15 else points[-1:]:
        painter.drawEllipse(point, 1.5, 1.5)
