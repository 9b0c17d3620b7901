"""How to rank documents, and how to find concepts."""

from dataclasses import dataclass

from scratchlm._support.settings import Settings, setting

_DIRICHLET = ("background", "mu", "concept_weight")
METHODS = {
    "mle": (),
    "jm": ("background", "background_weight", "concept_weight"),
    "dirichlet": _DIRICHLET,
    "rm3": (*_DIRICHLET, "feedback_documents", "feedback_terms", "feedback_weight"),
    "positional": (*_DIRICHLET, "kernel", "sigma", "best_positions", "document_weight"),
}
"""Each method, and the settings that it reads besides `top`."""


@dataclass(frozen=True)
class Ranking(Settings):
    """The settings of a search."""

    top: int = setting(10, "results for each query", at_least=1)
    method: str = setting(
        "dirichlet",
        "unsmoothed, Jelinek-Mercer, Dirichlet, Dirichlet with feedback, or by the best passage",
        choices=tuple(METHODS),
    )
    background: str | None = setting(
        None,
        "smooth with document or collection frequencies (default: df, and cf for positional)",
        choices=("df", "cf"),
    )
    mu: float | None = setting(
        None,
        "Dirichlet's μ: the background's weight, in words (default: 500, and 250 for rm3)",
        at_least=1e-9,
        at_most=1e9,
    )
    background_weight: float = setting(0.7, "jm: the background's share, λ", at_least=1e-9, below=1)
    feedback_documents: int = setting(10, "rm3: documents to learn from", at_least=1)
    feedback_terms: int = setting(30, "rm3: terms to take from them", at_least=1)
    feedback_weight: float = setting(0.5, "rm3: their share of the query", at_least=0, at_most=1)
    kernel: str = setting(
        "gaussian",
        "positional: how a word's count fades with distance",
        choices=("gaussian", "triangle", "cosine", "circle", "passage"),
    )
    sigma: float = setting(
        175.0, "positional: the kernel's width σ, in terms", at_least=1e-9, at_most=1e9
    )
    best_positions: int = setting(1, "positional: positions to average", at_least=1)
    document_weight: float = setting(
        0.0, "positional: the whole document's share of the score", at_least=0, at_most=1
    )
    concept_weight: float = setting(
        0.15, "what a concept counts for, where a word counts 1", at_least=0, at_most=1e9
    )

    @property
    def frequencies(self) -> str:
        """The background. The positional model is for long documents, in which df overrates a
        rare word until a position at an empty edge beats the passage that has it.
        """
        return self.background or ("cf" if self.method == "positional" else "df")

    @property
    def prior(self) -> float:
        """μ. Feedback lengthens the query with the documents' own words, so it needs less."""
        return self.mu or (250.0 if self.method == "rm3" else 500.0)


@dataclass(frozen=True)
class Matching(Settings):
    """How loosely a text may spell a concept."""

    max_gap: int = setting(2, "content words to skip between two of a concept's", at_least=0)


@dataclass(frozen=True)
class Mining(Settings):
    """Which runs of words become concepts."""

    min_count: int = setting(5, "a mined concept occurs at least this often", at_least=1)
    min_npmi: float = setting(
        0.3, "and its normalised mutual information is at least this", at_least=-1, at_most=1
    )
