"""Words that writers of English mix up, though their fingers did not slip."""

import re

_SOUND_ALIKE = (
    "a an, their there they're, its it's, your you're, whose who's, to too, too two, then than, "
    "were where we're, lose loose, affect effect, affects effects, accept except, advice advise, "
    "weather whether, principal principle, passed past, peace piece, right write, hear here, "
    "know no, knew new, buy by, weak week, whole hole, sight site cite, threw through, "
    "brake break, quiet quite, led lead, chose choose, which witch, would wood, one won"
)
_AGREEMENT = "is are, was were, has have, does do, doesn't don't, this these, that those"


_VOWEL_SOUND = re.compile(r"(?i:(?!eu|ew|on[ce])[aeio])[a-z]")
_CONSONANT_SOUND = re.compile(r"(?i:[bcdfgj-np-tvwyz])[a-z]")
"""The sound of an h, a u, an x, a digit or an initial varies, so those are left to the model."""


def _table(groups: str, likelihood: float) -> list[tuple[str, str, float]]:
    sets = [group.split() for group in groups.split(",")]
    return [(a, b, likelihood) for words in sets for a in words for b in words if a != b]


# Agreement depends on words that may be far away, so a model needs more evidence to change it.
_CONFUSIONS: dict[str, dict[str, float]] = {}
for _typed, _meant, _likelihood in _table(_SOUND_ALIKE, 3.0) + _table(_AGREEMENT, 0.1):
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
