r"""ARPA, the text format in which toolkits exchange models: read leniently, written strictly.

    # scratchlm tokenizer: {"kind": "word", ...}         a comment, which other toolkits skip
    \data\
    ngram 1=4
    ngram 2=3

    \1-grams:
    -0.60206    cat    -0.30103         log₁₀ p, the n-gram, and log₁₀ of its back-off weight
    ...
    \end\

Reading allows a preamble of under 10,000 lines, spaces for tabs, padded counts, exponents, CRLF,
and `<UNK>`, `<S>` and `</S>`. As in KenLM, only spaces and tabs separate fields. A missing back-off
weight is 1, a missing prefix gets what back-off would give it, and `<s>` gets the probability 0.
Any other fault, such as a wrong count or a repeated n-gram, is an error with its line number.
"""

from scratchlm.ngram.arpa.reading import read_arpa
from scratchlm.ngram.arpa.writing import write_arpa

__all__ = ["read_arpa", "write_arpa"]
