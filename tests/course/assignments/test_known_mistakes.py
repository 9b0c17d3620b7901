"""The grader, graded: the solution earns everything, the starter nothing, each variant its name.

SCRATCHLM_SEEDS=200 tries that many seeds, which takes minutes.
"""

import os

import pytest

from scratchlm.course import check_submission, write_handout
from scratchlm.course.assignments.assignment import BUILT_IN, built_in
from scratchlm.course.assignments.cases import Tolerances, draw_cases, passes, undetected
from scratchlm.course.assignments.exercise import signatures
from scratchlm.course.assignments.known_mistakes import variants
from tests.course.helpers import failures, solution, told, verdicts, write

SEEDS = range(1, 1 + int(os.environ.get("SCRATCHLM_SEEDS", "1")))

RELEASED_POINTS = {
    "ngram": 7,
    "backprop": 32,
    "training": 15,
    "vectors": 6,
    "transformer": 20,
    "posttraining": 14,
}
"""Classes are graded by these names, so these never change. See `EXTRA`."""


def homes(assignment):
    return {s.name: exercise for exercise in built_in(assignment) for s in signatures(exercise)}


@pytest.mark.parametrize("assignment", BUILT_IN)
def test_the_solution_earns_everything(assignment, tmp_path):
    report = check_submission(assignment, write(tmp_path / "a.py", solution(assignment)))
    assert (failures(report), report.notes) == ({}, [])
    assert report.score == report.max_score == RELEASED_POINTS[assignment]


@pytest.mark.parametrize("assignment", ["ngram", "backprop"])
def test_the_starter_earns_nothing_and_its_report_is_short(assignment, tmp_path):
    starter = write_handout(assignment, tmp_path, notebook=assignment == "ngram")
    report = check_submission(assignment, starter)
    assert (report.score, report.notes) == (0, [])
    assert {test.mistake for test in report.tests} == {"not written"}
    assert len(report.brief().splitlines()) <= 8


@pytest.mark.filterwarnings("error")  # A variant's warning would be printed in the student's check.
@pytest.mark.parametrize("assignment", BUILT_IN)
def test_every_variant_loses_marks_and_is_named(assignment):
    exercises, found, expected = homes(assignment), {}, {}
    for variant in variants(assignment):
        functions, key = vars(variant.solution) | {variant.name: variant}, variant.name
        pairs = verdicts(exercises[key], functions)
        found[key, variant.mistake] = told(pairs, key)
        expected[key, variant.mistake] = {f"Mistake: {variant.mistake}"}
        # A wrong forward pass may spoil the gradients, but no other mistake was made.
        short = variant.mistake.partition(":")[0]
        assert {v.mistake for _, v in pairs} <= {short, "", "unrecognised"}, (key, short)
    assert {key: said for key, said in found.items() if said != expected[key]} == {}


def test_no_mistake_hides_behind_another_of_the_same_name():
    for assignment in BUILT_IN:
        exercises = built_in(assignment)
        assert all(exercise.mistakes for exercise in exercises)
        assert sum(len(exercise.mistakes) for exercise in exercises) == len(variants(assignment))
    assert len(variants("backprop")) >= 25
    assert len({variant.mistake.partition(":")[0] for variant in variants("transformer")}) >= 30


@pytest.mark.parametrize("assignment", BUILT_IN)
def test_at_other_seeds_the_solution_passes_and_no_variant_does(assignment):
    module, wrong = variants(assignment)[0].solution, []
    for exercise in built_in(assignment):
        functions = tuple(getattr(module, signature.name) for signature in signatures(exercise))
        versions = [functions[0], functions] if exercise.backward else functions
        for seed in SEEDS:
            cases = draw_cases.__wrapped__(exercise, seed)
            tolerances = Tolerances.of(exercise, cases)
            if not all(passes(exercise, v, case, tolerances) for v in versions for case in cases):
                wrong.append((exercise.name, seed, "the solution fails"))
            wrong += [(exercise.name, seed, name) for name in undetected(exercise, cases)]
    assert wrong == []


@pytest.mark.parametrize(
    ("assignment", "name", "code", "mistake"),
    [
        (
            "ngram",
            "interpolated_prob",
            """
            def interpolated_prob(w, h, counts, words, weight):
                low = interpolated_prob(w, h[1:], counts, words, weight) if h else 1 / len(words)
                total = counts[h] if h else sum(n for g, n in counts.items() if len(g) == 1)
                return weight * counts[(*h, w)] / total + (1 - weight) * low if total else low
            """,
            "c(h) from the lower order's counts",
        ),
        (
            "ngram",
            "stupid_backoff_score",
            """
            def stupid_backoff_score(w, h, counts, words):
                for i in range(len(h) + 1):
                    if counts[(*h[i:], w)]:
                        total = counts[h[i:]] if h[i:] else sum(counts[v,] for v in words)
                        return 0.4**i * counts[(*h[i:], w)] / total
                return 0.4 ** (len(h) + 1) / len(words)
            """,
            "c(h) from the lower order's counts",
        ),
        (
            "training",
            "rnn_backward",
            """
            def rnn_backward(dhs, cache):
                xs, (_, *hs), W_ih, W_hh = cache
                dzs, dh = np.zeros_like(dhs), 0
                for t in range(len(xs) - 1, -1, -1):
                    dzs[t] = (dh + dhs[t]) * (1 - hs[t] * hs[t])
                    dh = dzs[t] @ W_hh
                dW_hh = sum(dzs[t].T @ hs[t - 1] for t in range(len(xs)))
                return dzs @ W_ih, dh, np.einsum("tbh,tbi->hi", dzs, xs), dW_hh, dzs.sum((0, 1))
            """,
            "hs[t − 1] wraps round",
        ),
        (
            "vectors",
            "skipgram_backward",
            """
            def skipgram_backward(d_loss, cache):
                centers, contexts, negatives, W_in, W_out, *_ = cache
                dW_in, dW_out = np.zeros_like(W_in), np.zeros_like(W_out)
                for c, o, noise in zip(centers, contexts, negatives):
                    g = 1 / (1 + np.exp(-W_out[[o, *noise]] @ W_in[c]))
                    g[0] -= 1
                    dW_in[c] += g @ W_out[[o, *noise]]
                    dW_out[o] += g[0] * W_in[c]
                    dW_out[noise] += np.outer(g[1:], W_in[c])
                return d_loss * dW_in, d_loss * dW_out
            """,
            "+= on repeated negatives",
        ),
    ],
)
def test_a_classic_mistake_is_named_however_it_is_written(assignment, name, code, mistake):
    functions = {}
    exec(solution(assignment, code), functions)
    for seed in SEEDS:
        (said,) = told(verdicts(homes(assignment)[name], functions, seed), name)
        assert said.startswith(f"Mistake: {mistake}:")


def marks(assignment, name, code, seed=0):
    functions = {}
    exec(code, functions)
    return [(v.credit, v.mistake) for _, v in verdicts(homes(assignment)[name], functions, seed)]


def test_each_result_is_blamed_on_the_mistake_that_changed_it():
    code = solution("transformer").replace("-np.inf", "0")
    code = code.replace("weights.swapaxes(2, 3) @", "weights @")
    masked, transposed = (0, "masked score set to 0"), (0, "missing transpose in dv")
    assert marks("transformer", "causal_attention_forward", code) == [masked] * 3 + [transposed]


@pytest.mark.parametrize("seed", [0, *SEEDS])
def test_float32_earns_half_even_where_it_rounds_badly_or_the_dtype_hides_it(seed):
    code = solution("transformer").replace("(split_heads(x, heads)", "(split_heads(f32(x), heads)")
    code = (
        code.replace(
            "    centered = x -",
            "    x, gamma, beta = map(f32, (x, gamma, beta))\n    centered = x -",
        )
        + "f32 = np.float32"
    )
    half = (0.5, "float32")
    assert marks("transformer", "causal_attention_forward", code, seed) == [half] * 4
    assert marks("transformer", "layer_norm_forward", code, seed) == [half] * 3 + [(1, "")]


@pytest.mark.parametrize(
    ("old", "new", "mistake"),
    [
        ("0.044715 * x * x * x", "0.045 * x * x * x", "unrecognised"),
        ("x * (1 + t) / 2, (", "np.float32(x * (1 + t) / 2.01), (", "unrecognised"),
        ("np.tanh(inner)", "np.float32(np.vectorize(math.erf)(x / 2**0.5))", "exact GELU"),
    ],
)
def test_a_near_miss_is_not_taken_for_float32(old, new, mistake):
    code = solution("transformer").replace(old, new)
    assert marks("transformer", "gelu_forward", code)[0] == (0, mistake)


def test_no_mistake_is_named_from_the_few_inputs_that_did_not_raise():
    code = solution("training").replace("[*ids, token]", "[*ids, log_prob]")
    assert marks("training", "beam_search", code) == [(0, "error or limit")] * 2


def test_a_wrong_epsilon_is_not_taken_for_float32():
    for wrong in ("- 1e-8", "+ 2e-8", "+ 1e-7"):
        code = solution("transformer").replace("+ 1e-8", wrong)
        assert marks("transformer", "adam_step", code)[0] == (0, "unrecognised")


def test_the_inputs_are_small_enough_for_a_correct_but_slow_back_off():
    code = """
    calls = []
    def backoff_prob(word, h, counts, words, discount):
        calls.append(1)
        lower = dict.fromkeys(words, 1 / len(words))
        if h:
            lower = {w: backoff_prob(w, h[1:], counts, words, discount) for w in words}
        seen = {w: counts[(*h, w)] for w in words if counts[(*h, w)]}
        own = {w: (count - discount) / sum(seen.values()) for w, count in seen.items()}
        unseen = sum(p for w, p in lower.items() if w not in seen)
        return own.get(word, (1 - sum(own.values())) * lower[word] / unseen)
    """
    functions = {}
    exec(solution("ngram", code), functions)
    assert not told(verdicts(homes("ngram")["backoff_prob"], functions), "backoff_prob")
    assert len(functions["calls"]) < 10_000
