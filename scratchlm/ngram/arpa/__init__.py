r"""ARPA, the text format in which toolkits exchange models: read leniently, written strictly.

    # scratchlm tokenizer: {"kind": "word", ...}         a comment, which other toolkits skip
    \data\
    ngram 1=4
    ngram 2=3

    \1-grams:
    -0.60206    cat    -0.30103         log₁₀ p, the n-gram, and log₁₀ of its back-off weight
    ...
    \end\
"""

from scratchlm.ngram.arpa.reading import read_arpa
from scratchlm.ngram.arpa.writing import write_arpa

__all__ = ["read_arpa", "write_arpa"]
