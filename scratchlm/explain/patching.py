"""Activation patching: which parts of a model carry the difference between two texts."""

from functools import partial
from typing import Any

import numpy as np

from scratchlm._support.arrays import Floats, Ids, leaves
from scratchlm._support.progress import progress_bar
from scratchlm.errors import InputError
from scratchlm.explain.inside import hidden_states, ids_to_read, next_logits, replaced, stream
from scratchlm.explain.markup import code, grid, printable, scale
from scratchlm.explain.passage import Passage
from scratchlm.explain.texts import Text, rereadable, sentences_in
from scratchlm.explain.view import View
from scratchlm.models.neural import NeuralModel
from scratchlm.models.transformer import TransformerModel
from scratchlm.nn import SelfAttention, hook, named_layers
from scratchlm.nn.losses.softmax_head import log_softmax

MOST_TOKENS, _TOKENS_AT_ONCE = 64, 512
"""There is a run for each position, so the work grows with the square of a text's length."""


class Patching(View):
    """The model reads `versus`, with one activation put in from its run on `text`.

    `answers` are the next token that `text` favours most over `versus`, by the difference in
    probability, and the reverse. m is the first one's logit minus the second's, and a patch's
    effect is (m_patched − m_versus) / (m_text − m_versus). So 1 restores all of the difference.

    `by_position` (layers, 1 + T) patches each of `layers` at one position, the start being 0.
    `by_head` (blocks, heads) patches a head's output at every position. With no heads it is empty.
    """

    title = "Activation patching"

    def __init__(self, model: NeuralModel, text: Text, versus: Text) -> None:
        self._texts = _lined_up(model, text, versus)
        ids, other = (ids_to_read(model, words.ids(model.vocabulary)) for words in self._texts)
        logits = next_logits(model, np.stack([ids, other]))
        probs = np.exp(log_softmax(logits))
        answers = np.argsort(probs[0] - probs[1])[[-1, 0]]
        self.answers, self._probs = model.vocabulary.labels(answers), probs.T[answers]
        m_text, m_versus = logits[:, answers] @ [1, -1]
        if not m_text - m_versus > 1e-4:
            raise InputError("the model predicts the same after both texts: change a word it knows")

        heads = [f"{n}.attention" for n, x in named_layers(model) if isinstance(x, SelfAttention)]
        self.layers, most = stream(model), _TOKENS_AT_ONCE // len(ids)
        states = hidden_states(model, ids[1:], *self.layers, *heads)
        effects = {name: np.zeros(len(state)) for name, state in states.items()}
        for name, state in progress_bar("Patching", len(states), "layer", iterable=states.items()):
            first = 0 if name in heads else np.argmax(ids != other)  # Before it, nothing differs.
            for start in range(first, len(state), most):
                places = np.arange(start, min(start + most, len(state)))
                # The rows are all alike up to the patch. Our transformer can read one until then.
                rows = 1 if isinstance(model, TransformerModel) else len(places)
                with hook(model, name, partial(_patched, state, places, int(model.time_first))):
                    m = next_logits(model, np.tile(other, (rows, 1)))[:, answers] @ [1, -1]
                effects[name][places] = (m - m_versus) / (m_text - m_versus)
        self.by_position = np.array([effects[name] for name in self.layers])
        self.by_head = np.array([effects[name] for name in heads])

    def _body(self) -> str:
        pairs = zip(*(text.marked for text in self._texts), strict=True)
        columns = ["(start)", *(a if a == b else f"{a}/{b}" for a, b in pairs)]
        odds = " ".join(
            f"{code(answer)} comes next with p = {p:.3f} after the text, {q:.3f} after the other."
            for answer, (p, q) in zip(self.answers, self._probs, strict=True)
        )
        body = (
            f"<p>{odds} The model reads the other text, with one activation put in from its run on "
            "this one. Each number is how far that moves the difference between those two tokens' "
            "logits, in per cent of the way back.</p><h3>A layer's output at one position</h3>"
        ) + _shaded("Token", columns, self.layers, self.by_position)
        if self.by_head.size:
            layers, heads = (list(map(str, range(n))) for n in self.by_head.shape)
            body += "<h3>A head's output at every position</h3>"
            body += _shaded("Head", heads, [f"Layer {n}" for n in layers], self.by_head)
        return body


def _patched(state: Floats, places: Ids, batch_axis: int, output: Any) -> Any:
    """A batch whose row n has `state[places[n]]` in that place: a position, or a head."""
    x = next(leaves(output)).take([0] * len(places), axis=batch_axis)
    x.swapaxes(0, batch_axis)[np.arange(len(places)), places] = state[places]
    return replaced(output, x)


def _shaded(corner: str, columns: list[str], names: list[str], effects: Floats) -> str:
    most = max(np.abs(effects).max(), 0.01)
    cells = ([(str(round(100 * x) or "·"), x / most) for x in row] for row in effects.tolist())
    legend = scale(f"{most:.0%}", "Blue is below 0, and a dot is 0.")
    return legend + grid(corner, columns, dict(zip(names, cells, strict=True)))


def _lined_up(model: NeuralModel, *texts: Text) -> list[Passage]:
    """The two texts, without their last line ends. They must match position by position."""
    tokenizer, passages = model.vocabulary.tokenizer, []
    for text in texts:
        sentences = sentences_in(rereadable(text, MOST_TOKENS), tokenizer)
        words, is_cut = Passage.read(
            (x.rstrip("\n") for x in sentences), tokenizer, MOST_TOKENS + 1
        )
        if is_cut:
            raise InputError(f"patching takes texts of at most {MOST_TOKENS} tokens: shorten them")
        passages.append(Passage(words[:-1]).known_to(model.vocabulary))
    if len(passages[0]) != len(passages[1]):
        shown = " and ".join(f"{len(x)} ({printable('|'.join(x.marked))})" for x in passages)
        raise InputError(f"patching needs texts with equally many tokens, not {shown}: reword one")
    return passages
