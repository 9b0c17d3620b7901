from .concepts import ConceptModel as ConceptModel, Lexicon as Lexicon
from .files import read_documents as read_documents
from .index import Index as Index
from .mining import mine_concepts as mine_concepts
from .results import Hit as Hit, Share as Share
from .trec import trec_run as trec_run
