"""Our models in lm-evaluation-harness. Importing this module registers them as "scratchlm".

The harness finds no plugins by itself, so running this module runs the harness's command line.
"""

from typing import Any

import numpy as np

from scratchlm.errors import MissingExtraError, install_command
from scratchlm.inference.continuations import encode_continuation, score_continuations
from scratchlm.inference.generation import generate
from scratchlm.inference.protocol import LanguageModel, require_language_model
from scratchlm.inference.scoring import score_sentences
from scratchlm.loading import load

try:
    import lm_eval.models  # noqa: F401  # Its own models would be missing if ours came first.
    from lm_eval.api.model import LM
    from lm_eval.api.registry import register_model
except ImportError as error:
    problem = f"this needs lm-evaluation-harness ({error}): run {install_command('lm-eval')}"
    raise (SystemExit if __name__ == "__main__" else MissingExtraError)(problem) from error


@register_model("scratchlm")
class HarnessModel(LM):
    """A model, or the path of one. It makes its own batches, and runs on the CPU."""

    def __init__(self, path: str | LanguageModel, **batch_size_and_device: object) -> None:
        super().__init__()
        self.model = require_language_model(load(path) if isinstance(path, str) else path)

    def loglikelihood(self, requests: list[Any]) -> list[tuple[float, bool]]:
        """log p of each continuation, and whether greedy decoding would write it."""
        vocabulary = self.model.vocabulary
        texts = [
            encode_continuation(vocabulary, each.args[0], each.args[1], False) for each in requests
        ]
        scored = score_continuations(self.model, texts, lambda log_probs: log_probs.argmax(axis=1))
        return [
            (float(log_probs.sum()), np.array_equal(greedy, text.ids[text.start :]))
            for text, (log_probs, greedy) in zip(texts, scored, strict=True)
        ]

    def loglikelihood_rolling(self, requests: list[Any]) -> list[float]:
        return score_sentences(self.model, [each.args[0] for each in requests]).tolist()

    def generate_until(self, requests: list[Any]) -> list[str]:
        return [self._continue(*each.args) for each in requests]

    def _continue(self, prompt: str, asked: dict[str, Any]) -> str:
        until, is_sampled = asked.get("until", []), asked.get("do_sample")
        options: dict[str, Any] = {
            k: v for k, v in asked.items() if is_sampled and k in ("top_k", "top_p")
        }
        options["temperature"] = asked.get("temperature", 1) if is_sampled else 0
        options["max_tokens"] = asked.get("max_gen_toks", 256)
        options["stop"] = list(filter(None, [until] if isinstance(until, str) else until))
        return generate(self.model, prompt, truncate_prompt=True, **options)[len(prompt) :]


if __name__ == "__main__":
    from lm_eval.__main__ import cli_evaluate

    cli_evaluate()
