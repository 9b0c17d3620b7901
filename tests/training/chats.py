"""A tiny trained transformer, and records to tune it on."""

import copy
import json
from functools import cache

import scratchlm

ANIMALS = ["cat", "dog", "bird", "fish", "cow", "fox", "hen", "owl", "pig", "rat", "bee", "ant"]
CHATS = [{"prompt": f"the {animal} sat", "completion": f"yes {animal}"} for animal in ANIMALS]
PAIRS = [{"prompt": f"the {x} sat", "chosen": f"yes {x}", "rejected": "no no"} for x in ANIMALS]
PROMPTS = [{"prompt": f"the {animal} sat", "answer": "yes"} for animal in ANIMALS]


def share_of_e(record, completion):
    return completion.count("e") / (len(completion) or 1)


@cache
def _trained():
    text = "".join(f"User:\nthe {x} sat\n\nAssistant:\nyes no {x}\n" for x in ANIMALS) * 4
    tokenizer = scratchlm.Tokenizer("bpe")
    corpus = scratchlm.Corpus.from_text(text, tokenizer=tokenizer, vocab_size=300)
    model = scratchlm.TransformerModel(
        corpus.vocabulary, hidden=32, heads=2, layers=2, context=64, dropout=0.1
    )
    scratchlm.train(model, corpus, max_steps=10, valid_fraction=0, progress=False)
    return model


def base_model():
    return copy.deepcopy(_trained())


def write(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records), encoding="utf-8")
    return path
