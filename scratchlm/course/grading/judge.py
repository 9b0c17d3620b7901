"""Testing a submission on one exercise. The expected values stay in this process."""

from functools import partial

import numpy as np

from scratchlm.course.assignments.cases import Case, Tolerances, outcome
from scratchlm.course.assignments.exercise import Exercise, Function, signatures
from scratchlm.course.comparing import equal, is_finite, largest_error, largest_magnitude
from scratchlm.course.grading.marking import FLOAT32, Trial, Variants, Verdict, failure, mark, named
from scratchlm.course.grading.own_gradients import OwnGradients, is_usable
from scratchlm.course.grading.report import NOT_WRITTEN
from scratchlm.course.sandbox.sandbox import Disqualified, Sandbox

GLOBAL_CACHE = (
    "cache kept in a global: the answer changes if the forward pass is called again before the "
    "backward pass, as it is at every time step. Return all that the backward pass needs."
)
FINITE_DIFFERENCES = (
    "finite differences: they are for checking a gradient, and are far too slow for training. "
    "Derive the gradient with the chain rule."
)
_EXACT = 1e-13
"""A formula is this near the answer. An estimate by finite differences is not."""

_WATCHED_CASE = 6


class Judge:
    """Runs one exercise's cases on one submission, and gives the verdicts."""

    def __init__(self, exercise: Exercise, cases: list[Case], sandbox: Sandbox) -> None:
        self._exercise, self._sandbox = exercise, sandbox
        self._cases, self._tolerances = cases, Tolerances.of(exercise, cases)
        self._slots = {id(case): f"case {at}" for at, case in enumerate(self._cases)}
        self._forward, *second = signatures(exercise)
        self._backward = second[0] if second else None
        self._returned = self._forward.returns + (["cache"] if exercise.backward else [])

    def verdicts(self, with_backward: bool = True) -> list[Verdict]:
        """One for each result of the function, and then one for each gradient."""
        trials: list[Trial] = []
        try:
            trials = [self._call_forward(case) for case in self._cases]
            variants = {
                mistake: partial(outcome, self._exercise, wrong)
                for mistake, wrong in self._exercise.mistakes.items()
                if callable(wrong)
            }
            verdicts = mark(self._forward, trials, variants, self._tolerances.results)
        except (Disqualified, RecursionError) as reason:
            verdicts = [failure(str(reason))] * len(self._forward.returns)
        if self._backward is None or not with_backward:
            return verdicts
        try:
            return verdicts + self._judge_backward(trials, verdicts)
        except (Disqualified, RecursionError) as reason:
            return verdicts + [failure(str(reason))] * len(self._backward.returns)

    def _judge_backward(self, forwards: list[Trial], earlier: list[Verdict]) -> list[Verdict]:
        assert self._backward
        # Where the forward pass raised or overflowed, it has lost its marks already.
        forwards = [trial for trial in forwards if not trial.error]
        finite = [trial for trial in forwards if all(map(is_finite, trial.actual[:-1]))]
        cases = [trial.case for trial in finite or forwards]
        results = range(len(self._backward.returns))
        if not all(any(np.any(case.gradients[i]) for case in cases) for i in results):
            said = f"Not tested: it needs the cache, so {self._forward.name} must run first."
            is_unwritten = earlier[0].mistake == NOT_WRITTEN and self._is_unwritten_backward()
            return [Verdict(0, said, NOT_WRITTEN if is_unwritten else "")] * len(results)

        trials, stale = self._backward_trials(cases)
        if self._estimates(trials):
            return [named(FINITE_DIFFERENCES)] * len(results)
        usable = [trial for trial in forwards if is_usable(trial)]
        known = self._known_forward(earlier)
        own = OwnGradients(self._sandbox, self._forward, self._backward, usable, bool(known))
        is_wrong = any(verdict.credit == 0 for verdict in earlier)
        verdicts = mark(
            self._backward,
            trials,
            self._backward_variants(known),
            self._tolerances.gradients,
            excused=own.agree if is_wrong else lambda *_: False,
            inherited=self._inherited(known),
            after_float32=any(verdict.mistake == FLOAT32 for verdict in earlier),
        )
        return [named(GLOBAL_CACHE) if i in stale else verdicts[i] for i in results]

    def _is_unwritten_backward(self) -> bool:
        assert self._backward
        reply = self._sandbox.call(self._backward.name, [*self._cases[0].upstream, None])
        return failure(reply.error).mistake == NOT_WRITTEN

    def _backward_trials(self, cases: list[Case]) -> tuple[list[Trial], set[int]]:
        """The trials, and the gradients that change if other forward calls come in between."""
        trials, stale, raised = [], set(), False
        for case in cases:
            trial = self._call_backward(case, afresh=False)
            if trial.error or not equal(trial.actual, trial.expected):
                direct = self._call_backward(case)
                differs = not direct.error and not equal(trial.actual, direct.actual)
                # Blame the calls in between only if a repeated direct call gives the same result.
                if differs and equal(self._call_backward(case).actual, direct.actual):
                    raised |= bool(trial.error)
                    pairs = zip(trial.actual or (), direct.actual, strict=False)
                    stale |= {i for i, pair in enumerate(pairs) if not equal(*pair)}
                    trial = direct
            trials.append(trial)
        return trials, stale or set(range(len(cases[0].gradients) * raised))

    def _estimates(self, trials: list[Trial]) -> bool:
        """Whether the backward pass uses finite differences. One sign alone is not enough."""
        ran = [trial for trial in trials if not trial.error]
        if not ran:
            return False
        reply = self._call_backward(ran[min(_WATCHED_CASE, len(ran) - 1)].case, watch=True).reply
        return reply.nudges >= 4 or (
            (reply.nudges > 0 or reply.quotient) and not all(map(_is_exact, ran[:_WATCHED_CASE]))
        )

    def _known_forward(self, verdicts: list[Verdict]) -> tuple[str, Function] | None:
        """The known mistake that the student's forward pass makes, and its function."""
        for mistake, wrong in self._exercise.mistakes.items():
            said = named(mistake).feedback
            if callable(wrong) and any(v.feedback.startswith(said) for v in verdicts):
                return mistake, wrong
        return None

    def _inherited(self, known: tuple[str, Function] | None) -> Variants:
        """The right backward pass, after this wrong forward pass."""
        if not (known and self._exercise.backward):
            return {}
        mistake = (
            f"{named(known[0]).mistake}: that mistake of {self._forward.name} reaches this "
            "gradient through the cache. Correct it there."
        )
        return {mistake: partial(outcome, self._exercise, (known[1], self._exercise.backward))}

    def _backward_variants(self, known: tuple[str, Function] | None) -> Variants:
        """Each wrong backward pass, after this wrong forward pass or else after the right one."""
        return {
            mistake: partial(outcome, self._exercise, (known[1] if known else pair[0], pair[1]))
            for mistake, pair in self._exercise.mistakes.items()
            if isinstance(pair, tuple)
        }

    def _call_forward(self, case: Case) -> Trial:
        options = {"keep_as": self._slots[id(case)]} if self._backward else {}
        reply = self._sandbox.call(self._forward.name, case.arguments, **options)
        inputs = dict(zip(self._forward.parameters, case.arguments, strict=False))
        return Trial.of(case, inputs, case.results, reply, self._returned)

    def _call_backward(self, case: Case, afresh: bool = True, watch: bool = False) -> Trial:
        """Use the cache of a new forward call, or the one from when all the cases were run."""
        assert self._backward
        if afresh:
            self._call_forward(case)
        name, parameters, gradients = self._backward
        reply = self._sandbox.call(
            name, case.upstream, cache_from=self._slots[id(case)], watch=watch
        )
        inputs = dict(zip(parameters, case.upstream, strict=False))
        inputs.update(zip(self._forward.parameters, case.arguments, strict=False))
        return Trial.of(case, inputs, case.gradients, reply, gradients)


def _is_exact(trial: Trial) -> bool:
    error = largest_error(trial.actual, trial.expected)
    return error <= _EXACT * (1 + largest_magnitude(trial.expected))
