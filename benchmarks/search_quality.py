"""Mean average precision on Cranfield, beside BM25's.

    python benchmarks/search_quality.py

Titles and texts, the top 1,000, and only documents that share a term with the query. Every
setting that a row does not name is the default. BM25 gets the very same terms as we do.
"""

import warnings

import bm25s
import ir_measures
from harness import data_folder, print_row

from scratchlm.retrieval import Hit, Index, Lexicon, mine_concepts, read_documents, trec_run

METHODS = {
    "Unsmoothed": {"method": "mle"},
    "Jelinek-Mercer, cf background": {"method": "jm", "background": "cf"},
    "Jelinek-Mercer": {"method": "jm"},
    "Dirichlet, cf background": {"background": "cf"},
    "Dirichlet (the default)": {},
    "RM3": {"method": "rm3"},
    "Positional": {"method": "positional"},
    "Positional, df background": {"method": "positional", "background": "df"},
}


def ours(index, queries, **settings):
    return {key: index.search(text, top=1000, **settings) for key, text in queries.items()}


def bm25(index, queries):
    peer, ids = bm25s.BM25(), list(index.documents)
    peer.index([index.analyze(text) for text in index.documents.values()], show_progress=False)
    found = peer.retrieve(list(map(index.analyze, queries.values())), k=1000, show_progress=False)
    return {
        key: [Hit(ids[d], score) for d, score in zip(documents, scores, strict=True) if score > 0]
        for key, documents, scores in zip(queries, *found, strict=True)
    }


def main():
    warnings.filterwarnings("ignore", "no results")  # Unsmoothed, most queries have none.
    folder = data_folder() / "cranfield"
    documents = read_documents(folder / "corpus.jsonl")
    queries = read_documents(folder / "queries.jsonl")
    qrels = list(ir_measures.read_trec_qrels(str(folder / "qrels.txt")))

    def row(name, search, indexes, **settings):
        cells = []
        for index in indexes:
            lines = trec_run(search(index, queries, **settings).items())
            run = ir_measures.read_trec_run("\n".join(lines) + "\n")
            scores = ir_measures.iter_calc([ir_measures.AP], qrels, run)
            cells.append(f"{sum(score.value for score in scores) / len(queries):.3f}")
        print_row(name, *cells)

    print_row("Model", "MAP, no flags", "MAP, `--stem english`")
    print_row("---", "---", "---")
    indexes = [Index(documents, stem=stem) for stem in (None, "english")]
    row("BM25 (bm25s's defaults)", bm25, indexes)
    for name, settings in METHODS.items():
        row(name, ours, indexes, **settings)
    lexicon = Lexicon(mine_concepts(documents))
    indexes = [Index(documents, stem=stem, lexicon=lexicon) for stem in (None, "english")]
    row("Dirichlet with mined concepts", ours, indexes)
    row("RM3 with mined concepts", ours, indexes, method="rm3")


if __name__ == "__main__":
    main()
