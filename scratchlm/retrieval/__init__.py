"""Search: every document is a language model, and the best one finds the query likeliest."""

from typing import TYPE_CHECKING

from scratchlm._lazy import lazy_exports

if TYPE_CHECKING:
    from scratchlm.retrieval.concepts import ConceptModel as ConceptModel, Lexicon as Lexicon
    from scratchlm.retrieval.files import read_documents as read_documents
    from scratchlm.retrieval.index import Index as Index
    from scratchlm.retrieval.mining import mine_concepts as mine_concepts
    from scratchlm.retrieval.results import Hit as Hit, Share as Share
    from scratchlm.retrieval.trec import trec_run as trec_run

__getattr__, __dir__, __all__ = lazy_exports(__name__)
