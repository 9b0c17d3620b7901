"""Finding copies, without running them."""

import csv
import html
import re
from pathlib import Path

import scratchlm
from scratchlm.course import write_handout
from scratchlm.course.assignments.loading import load_assignment
from scratchlm.course.platforms.fingerprints import definitions
from scratchlm.course.platforms.results import similarity_csv
from scratchlm.course.platforms.similarity import Comparison
from tests.course.helpers import solution

ORIGINAL = """
def norm(v):
    return sum(x * x for x in v) ** 0.5

def analogy(a, b, c, vectors):
    target = vectors[b] / norm(vectors[b]) - vectors[a] / norm(vectors[a])
    found = {"word": None, "cosine": -2}
    target += vectors[c] / norm(vectors[c])
    for word in sorted(set(vectors) - {a, b, c}):
        cosine = (vectors[word] * target).sum() / (norm(target) * norm(vectors[word]))
        if cosine > found["cosine"]:
            found = {"word": word, "cosine": cosine}
    return found["word"], found["cosine"]
"""
DISGUISED = """
%matplotlib inline
def analogy(p: str, q: str, r: str, table: dict) -> tuple:
    '''My own work.'''
    best = {"w": None, "score": -2}  # the best so far
    plus, minus = table[q] / size(table[q]), table[p] / size(table[p])
    goal = table[r] / size(table[r]) + (plus - minus)
    for w in sorted(set(table) - {p, q, r}):
        lengths: float = size(table[w]) * size(goal)
        score = (goal * table[w]).sum() / lengths
        assert score < 2
        if score > best["score"]:
            best = {"w": w, "score": score}
    return best["w"], best["score"]

def unused(n):
    return [i % 7 for i in range(n) if i]

def size(numbers):
    return sum(n * n for n in numbers) ** 0.5
"""


def fingerprints(code):
    found = definitions([code], ["analogy"]).values()
    return {one for definition in found for line in definition.fingerprints for one in line}


def compared(files, assignment="vectors"):
    return Comparison(load_assignment(assignment), {name: [code] for name, code in files.items()})


def others(count):
    return {f"s{n}": f"def analogy(a, b, c, v): return v[a][{n}], {n + 1}" for n in range(count)}


def test_a_disguise_changes_no_fingerprint_but_another_computation_does():
    assert fingerprints(ORIGINAL) == fingerprints(DISGUISED)
    assert fingerprints(ORIGINAL) != fingerprints(ORIGINAL.replace("+=", "-="))


def test_a_copy_comes_first_and_what_most_wrote_counts_for_nothing(tmp_path):
    starter = write_handout("vectors", tmp_path).read_text("utf-8")
    common = "def query_likelihood(q, ds, mu): return [sum(d.count(w) + mu for w in q) for d in ds]"
    files = {"ann": ORIGINAL, "bo": DISGUISED, **others(8)}
    files = {name: f"{starter}\n{common}\n{code}" for name, code in files.items()}
    (pair,) = compared(files | {"blank": starter, "empty": starter}).pairs
    assert (pair.first, pair.second, pair.functions) == ("ann", "bo", ["analogy", "norm"])
    assert pair.similarity > 0.7


def test_our_key_is_found_even_if_everyone_copies_it():
    pairs = compared(dict.fromkeys("abcde", solution("vectors"))).pairs
    assert [pair[:2] for pair in pairs] == [(name, "scratchlm/key of vectors") for name in "abcde"]


def test_a_layer_that_is_made_into_functions_is_found():
    layer = (Path(scratchlm.__file__).parent / "nn/layers/lstm_cell.py").read_text("utf-8")
    methods = definitions([layer], None)
    code = "\n".join(line[4:] for method in methods.values() for line in method.lines)
    names = [name.rpartition(".")[2] for name in methods]
    code = re.sub(r"self\.(\w+)(\.value)?", r"\1", code)
    code += f"\ndef lstm_cell_forward(): return {', '.join(names)}"
    first = compared({"ann": code, **others(5)}, "backprop").pairs[0]
    assert first[:2] == ("ann", "scratchlm/nn/layers/lstm_cell.py")
    assert first.similarity > 0.5


def test_students_text_stays_text_and_is_never_run(tmp_path):
    markup = "</pre><script>alert(1)</script> $pairs"
    code = ORIGINAL.replace("** 0.5", f"** 0.5  # {markup}")
    code += f"\nopen({str(tmp_path / 'ran')!r}, 'w')\nbroken(("
    long = "def analogy(): return " + "1 + " * 2000 + "1"
    comparison = compared({"=1+1": code, "<b>\ud800": code, "long": long, **others(3)})
    page = comparison.page().decode()
    assert "<script" not in page
    assert "<b>\ufffd" not in page
    assert page.count(f"** 0.5  # {html.escape(markup)}</mark>") == 2
    rows = list(csv.reader(similarity_csv(comparison.pairs).decode("utf-8-sig").splitlines()))
    assert rows[1][:3] == ["1", "'=1+1", "'<b>\ufffd"]
    assert not (tmp_path / "ran").exists()
