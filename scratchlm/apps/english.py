"""Words that writers of English mix up, though their fingers did not slip."""

import re

_OFTEN_CONFUSED = (
    "a an, their there they're, its it's, your you're, whose who's, then than, lose loose, "
    "affect effect, affects effects, accept except, advice advise, principal principle"
)
_SOUND_ALIKE = (
    "to too, too two, were where we're, weather whether, passed past, peace piece, right write, "
    "hear here, know no, knew new, buy by, weak week, whole hole, sight site cite, threw through, "
    "brake break, quiet quite, led lead, chose choose, which witch, would wood, one won"
)
_AGREEMENT = "is are, was were, has have, does do, doesn't don't, this these, that those"
_CONTRACTIONS = (
    "isn't aren't wasn't weren't don't doesn't didn't hasn't haven't hadn't can't couldn't won't "
    "wouldn't shouldn't mustn't needn't ain't i'm i've you're you've you'll they're they've "
    "they'll we've he's she's that's there's what's"
)
WITH_APOSTROPHE = {word.replace("'", ""): word for word in _CONTRACTIONS.split()}
"""The contraction that each of these spellings stands for."""

_NEGATIVE_PREFIXES = ("un", "in", "im", "il", "ir")
_NEGATIONS = {"no", "not", "never", "nor", "none", "neither"}

_VOWEL_SOUND = re.compile(r"(?i:(?!eu|ew|on[ce])[aeio])[a-z]")
_CONSONANT_SOUND = re.compile(r"(?i:[bcdfgj-np-tvwyz])[a-z]")
"""The sound of an h, a u, an x, a digit or an initial varies, so those are left to the model."""


def _table(groups: str, likelihood: float) -> list[tuple[str, str, float]]:
    sets = [group.split() for group in groups.split(",")]
    return [(a, b, likelihood) for words in sets for a in words for b in words if a != b]


# A model of another kind of text may think one word of a pair rare, and agreement depends on words
# that may be far away. So a model needs more evidence to change those.
_CONFUSIONS: dict[str, dict[str, float]] = {}
for _typed, _meant, _likelihood in [
    *_table(_OFTEN_CONFUSED, 3.0),
    *_table(_SOUND_ALIKE, 0.1),
    *_table(_AGREEMENT, 0.1),
    ("to", "too", 3.0),  # The opposite mistake is much less common.
]:
    _CONFUSIONS.setdefault(_typed, {})[_meant] = _likelihood


def confusions(typed: str, following: str) -> dict[str, float]:
    """p(typed | meant) for each word that this is taken for, as a multiple of the error rate."""
    found = _CONFUSIONS.get(typed, {})
    if is_wrong_article(typed, following):
        return dict.fromkeys(found, 20.0)
    return {meant: p for meant, p in found.items() if not is_wrong_article(meant, following)}


def is_wrong_article(word: str, following: str) -> bool:
    """Whether the next letters speak against "a" or "an": a model cannot see them in `<unk>`."""
    sound = {"a": _VOWEL_SOUND, "an": _CONSONANT_SOUND}.get(word)
    return bool(sound and sound.match(following.lstrip(" \t\n\"'“‘([*_")))


def reverses_meaning(typed: str, meant: str, is_known: bool) -> bool:
    """Whether a change adds or removes a negation, as "unseen" to "seen" or "not" to "now"."""
    short, long = sorted((typed, meant), key=len)
    if long == short + "nt" or any(long == prefix + short for prefix in _NEGATIVE_PREFIXES):
        return True
    return is_known and (typed in _NEGATIONS) != (meant in _NEGATIONS)
