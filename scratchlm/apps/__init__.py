"""Everyday uses of any language model: autocomplete, correction, n-best rescoring and chat."""

from typing import TYPE_CHECKING

from scratchlm._lazy import lazy_exports

if TYPE_CHECKING:
    from scratchlm.apps.chat import Chat as Chat
    from scratchlm.apps.completion import complete as complete
    from scratchlm.apps.correction import correct as correct
    from scratchlm.apps.error_rate import word_error_rate as word_error_rate
    from scratchlm.apps.nbest import read_nbest as read_nbest
    from scratchlm.apps.rescoring import rescore as rescore

__getattr__, __dir__, __all__ = lazy_exports(__name__)
