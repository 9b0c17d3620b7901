"""Views of what a model does on a text, and the statistics of a text itself."""

from typing import TYPE_CHECKING

from scratchlm._lazy import lazy_exports

if TYPE_CHECKING:
    from scratchlm.explain.assembly import explain as explain
    from scratchlm.explain.comparison import compare as compare
    from scratchlm.explain.page import Page as Page
    from scratchlm.explain.text_stats import TextStats as TextStats, stats as stats

__getattr__, __dir__, __all__ = lazy_exports(__name__)
