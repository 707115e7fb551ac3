"""What the Train tab shows of one job: its state, time left, plot and log."""

from typing import Any

import qt
from slicer.i18n import tr as _

from surfaceseg_slicer.setup.panel import show_log
from surfaceseg_slicer.training.case_list import failure
from surfaceseg_slicer.training.jobs import Job
from surfaceseg_slicer.training.plot import draw_history


class JobView:
    def __init__(self, ui: Any) -> None:
        self._ui = ui
        self.job: Job | None = None
        self._drawn: object = None  # what the plot shows, so that it is painted only when that changes
        ui.jobView.visible = False

    def show(self, job: Job | None) -> None:
        self.job, self._drawn = job, None
        self._ui.jobView.visible = job is not None
        if job is not None:
            self._update(job)

    def poll(self) -> None:
        if self.job is not None and self._ui.jobView.visible:
            self._update(self.job)

    def _update(self, job: Job) -> None:
        ui, settings, running = self._ui, job.read("request"), job.running
        history = job.history()
        status = _progress(job, history.latest) if running else _result(job)
        ui.jobStatusLabel.text = f"{settings.get('name', '')}: {status}"
        ui.jobProgressBar.visible = running
        ui.jobProgressBar.maximum = 100 if history.latest else 0  # 0 makes it a busy indicator
        ui.jobProgressBar.value = round(100 * history.latest.get("fraction", 0))
        ui.resumeButton.visible = ui.discardButton.visible = job.resumable
        show_log(ui.jobLog, job.log())
        state = history.latest, ui.plotLabel.width, running
        if state != self._drawn:
            self._drawn = state
            _show_structures(ui.scoresTable, _by_structure(job))
            ink = ui.plotLabel.palette.color(qt.QPalette.Active, qt.QPalette.WindowText)
            ui.plotLabel.setPixmap(draw_history(history, settings.get("minutes", 1), max(ui.plotLabel.width, 200), ink))


def _progress(job: Job, latest: dict[str, Any]) -> str:
    if job.stop_requested:
        return _("Stopping, and keeping the best model so far...")
    if not latest:
        return _("Starting...")
    seconds = round(latest["seconds_left"])
    left = _("{count} min").format(count=round(seconds / 60)) if seconds >= 90 else _("{count} s").format(count=seconds)
    return _("{phase}, {time} left").format(phase=latest["phase"], time=left)


def _result(job: Job) -> str:
    if reason := failure(job):
        kept = _("The best model up to then is in the Segment tab.") if job.read("collected") else ""
        resume = _("You can resume it.") if job.resumable else ""
        return " ".join(filter(None, [_("Training did not finish."), reason, kept, resume]))
    ending = _("Stopped early.") if job.stop_requested else _("Finished.")
    place = _("The model is in the Segment tab.") if job.read("collected") else ""
    scores = job.read("outcome")["scores"]
    if not scores:
        unscored = _("It was not scored.") if job.stop_requested else _("There were too few cases to score it.")
        return " ".join(filter(None, [ending, place, unscored]))
    folds = job.read("request").get("folds")
    source = _("By {count}-fold cross-validation").format(count=folds) if folds else _("On cases set aside")
    if any("dice_margin" in means for means in scores.values()):
        source = _("{source}, with 95 % intervals").format(source=source)
    rows = [f"{prompt}: {_means(scores[prompt])}" for prompt in (["mean"] if "mean" in scores else scores)]
    return "\n".join([f"{ending} {place}".strip(), f"{source}:", *rows])


def _by_structure(job: Job) -> dict[str, dict[str, float]]:
    """Prior-Net's scores, apart from their mean."""
    scores = job.read("outcome").get("scores", {})
    return {name: means for name, means in scores.items() if name != "mean"} if "mean" in scores else {}


def _show_structures(table: Any, scores: dict[str, dict[str, float]]) -> None:
    table.visible = bool(scores)
    table.rowCount = len(scores)
    for row, (name, means) in enumerate(sorted(scores.items(), key=lambda item: item[1].get("dice", 0))):
        for column, text in enumerate((name, _means(means))):
            table.setItem(row, column, qt.QTableWidgetItem(text))
    table.resizeColumnToContents(0)


def _means(means: dict[str, float]) -> str:
    parts = []
    for key, text in (("dice", _("Dice {value}")), ("asd_mm", _("mean distance {value} mm"))):
        if figures := [f"{means[name]:.2f}" for name in (key, f"{key}_margin") if name in means]:
            parts.append(text.format(value=" \N{PLUS-MINUS SIGN} ".join(figures)))
    return ", ".join(parts)
