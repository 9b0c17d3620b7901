"""What a person sees of a long job, on standard error: the one progress bar, and training's log."""

import logging
import math
import sys
import time
from collections.abc import Mapping
from itertools import islice
from typing import Any

from tqdm import tqdm


def progress_bar(
    label: str, total: float | None, unit: str, *, show: bool | None = None, **style: Any
) -> tqdm:
    """A bar that appears on a terminal after a second, and is erased when the job ends.

    Unless `show` says otherwise, it is shown if progress is logged, as on the command line.
    `style` holds any more keywords for `tqdm`.
    """
    if show is None:
        show = logging.getLogger("scratchlm").isEnabledFor(logging.INFO)
    hidden = None if show else True  # With None, tqdm looks for a terminal.
    style = {"unit_scale": not total, "delay": 1, "leave": False} | style
    return tqdm(desc=label, total=total, unit=unit, disable=hidden, **style)


_SECONDS_BETWEEN_LOG_LINES = 15


class Progress:
    """A bar with the loss, tokens a second and the time left, and a line for each validation.

    In a log file or a notebook, the bar is a line now and then.
    """

    def __init__(self, done: float, shown: bool) -> None:
        self._shown, self._done_at_start, self._loss = shown, done, math.nan
        self._started = self._logged = time.perf_counter()
        layout = "{percentage:3.0f}% |{bar}| {desc}"
        self._bar = progress_bar("", 1.0, "", show=shown, miniters=0, delay=0, bar_format=layout)
        self._steps, self._tokens, self._since, self._rate = 0, 0, self._started, 0.0

    def step(
        self, epoch: int, loss: float, tokens: int, done: float, metrics: Mapping[str, float]
    ) -> None:
        """Note one step, after which this share of the run is done."""
        now = time.perf_counter()
        elapsed = max(now - self._since, 1e-9)
        if math.isnan(self._loss):  # The first step may have had to compile.
            self._loss, self._rate, self._since = loss, tokens / elapsed, now
            self._started, self._done_at_start = now, done
            return
        self._steps += 1
        self._loss += max(4 / (self._steps + 4), 0.02) * (loss - self._loss)  # A moving average.
        self._tokens += tokens
        self._rate = self._tokens / elapsed
        left = (now - self._started) * (1 - done) / max(done - self._done_at_start, 1e-9)
        main_metric = _others(dict(islice(metrics.items(), 1)))
        text = (
            f"epoch {epoch}, loss {self._loss:.3f}{main_metric}, {self._rate:,.0f} tokens/s, "
            f"{self._bar.format_interval(left)} left"
        )
        if not self._bar.disable:
            self._bar.set_description_str(text, refresh=False)
            self._bar.update(min(done, 0.999) - self._bar.n)
        elif now - self._logged >= _SECONDS_BETWEEN_LOG_LINES:
            self.note(f"{done:4.0%} {text}")

    def validation(
        self,
        when: str,
        training: Mapping[str, float],
        report: Mapping[str, float | None],
        is_best: bool,
    ) -> None:
        """Report a validation, or the end of an epoch that has none."""
        line = f"{when}: training loss {training['loss']:.3f}{_others(training)}"
        if report["loss"] is not None:
            line += f", {describe(report, is_best)}"
        self.note(f"{line}, {self._rate:,.0f} tokens/s")
        self._tokens, self._since = 0, time.perf_counter()

    def note(self, line: str) -> None:
        """Print a line above the bar."""
        self._logged = time.perf_counter()
        if self._shown:
            self._bar.write(line, file=sys.stderr)

    def close(self) -> None:
        """Take the bar away."""
        self._bar.close()


def describe(report: Mapping[str, float | None], is_best: bool = False) -> str:
    """An objective's report in words, such as "validation loss 4.605 (perplexity 100.00, best)"."""
    return f"validation loss {report['loss']:.3f}{_others(report, is_best)}"


def _others(report: Mapping[str, float | None], is_best: bool = False) -> str:
    others = [
        f"{name.replace('_', ' ')} {value:.{2 if abs(value) >= 1 else 3}f}"
        for name, value in report.items()
        if name != "loss" and value is not None
    ] + ["best"] * is_best
    return f" ({', '.join(others)})" if others else ""
