"""A made-up text whose right neighbours are known."""

import numpy as np

TOPICS = [[f"{topic}{i}" for i in range(8)] for topic in ("cat", "car", "sea", "law")]


def topic_lines(count, seed=0):
    """Each line has ten words of one topic."""
    rng = np.random.default_rng(seed)
    return [" ".join(rng.choice(TOPICS[rng.integers(len(TOPICS))], 10)) for _ in range(count)]


def knows_the_topics(vectors):
    """Whether each word's nearest words are exactly the rest of its topic."""
    return all(
        {word, *dict(vectors.similar(word, 7))} == set(topic) for topic in TOPICS for word in topic
    )
