"""Texts, a cell of a user's own, and a reader of HTML."""

import json
from html.parser import HTMLParser
from typing import NamedTuple

import numpy as np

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
