"""The one progress bar."""

import logging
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
