"""Texts, a cell of a user's own, and a reader of HTML."""

import json
from html.parser import HTMLParser
from typing import NamedTuple

import numpy as np

import scratchlm
from scratchlm.nn import Cell

TRAIN = "the cat sat on the mat .\nthe dog sat on the cat .\na dog saw a bird .\nthe bird sat ."
TEXT = "the cat saw a zebra .\nthe dog sat on the mat ."
PAIRS = [("die katze", "the cat"), ("der hund sitzt", "the dog sits"), ("ein hund", "a dog")]
MARKUP = (
    "</script><script>document.title=1</script> <img/src=x/onerror=alert(1)> </s> <!-- "
    '&amp; "quoted" $x^$ #ffffff id="text_1" 猫 </svg> \u202eevil'
)


class LeakyCache(NamedTuple):
    x: np.ndarray
    h: np.ndarray
    fresh: np.ndarray


class LeakyCell(Cell):
    """h′ = h / 2 + tanh z."""

    def forward(self, x, state):
        fresh = np.tanh(self.project(x, state[0]))
        return (state[0] / 2 + fresh,), LeakyCache(x, state[0], fresh)

    def backward(self, d_state, cache, grads):
        dx, dh = self.project_backward(d_state[0] * (1 - cache.fresh**2), cache.x, cache.h, grads)
        return dx, (dh + d_state[0] / 2,)


def induction_model():
    """A transformer built by hand: layer 0's head 1 copies each token to the next position, and
    layer 1's head 0 looks for the position that holds a copy of the token being read.

    The residual stream has four parts of n: the token, its position, the copy, and a spare.
    """
    n, vocabulary = 24, scratchlm.Corpus.from_text(TRAIN).vocabulary
    sizes = {"hidden": 4 * n, "layers": 2, "heads": 2, "head_size": n, "context": n}
    model = scratchlm.TransformerModel(vocabulary, style="gpt2", **sizes)
    for name, parameter in model.parameters().items():
        parameter.value[...] = name.endswith("norm.weight")
    read = np.eye(4 * n).reshape(4, n, -1)
    token, position, copy = read[:3] - read[3]  # So the mean, which a norm subtracts, is 0.
    model.embedding.weight.value[...] = token[: len(vocabulary)]
    model.positions.weight.value[...] = position
    first, second = (block.attention for block in model.blocks)
    qkv = first.qkv.weight.value.reshape(3, 2, n, -1)
    qkv[:, 1] = 9 * np.roll(read[1], -1, axis=0), read[1], read[0] / 5
    first.output.weight.value[:, n:] = copy.T
    second.qkv.weight.value.reshape(3, 2, n, -1)[:2, 0] = 9 * read[0], read[2]
    return model


class Parsed(HTMLParser):
    """A page's `tags` as (name, attributes), its visible `texts`, and its widgets' `data`."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.texts, self.data, self.raw = [], [], {}, None
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))
        self.raw = dict(attrs) if tag in ("script", "style") else None

    def handle_endtag(self, tag):
        self.raw = None

    def handle_data(self, data):
        if self.raw is None:
            self.texts.append(data)
        elif "data-widget" in self.raw:
            self.data[self.raw["data-widget"]] = json.loads(data)
