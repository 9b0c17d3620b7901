"""Coursework: handouts, and a grader that says which gradient is wrong, and why."""

from typing import TYPE_CHECKING

from scratchlm._lazy import lazy_exports

if TYPE_CHECKING:
    from scratchlm.course.assignments.assignment import list_assignments as list_assignments
    from scratchlm.course.assignments.exercise import Exercise as Exercise
    from scratchlm.course.assignments.handout import write_handout as write_handout
    from scratchlm.course.grading.checking import check_submission as check_submission
    from scratchlm.course.grading.running import run_submission as run_submission
    from scratchlm.course.platforms.bundle import write_bundle as write_bundle
    from scratchlm.course.platforms.classroom import grade_class as grade_class

__getattr__, __dir__, __all__ = lazy_exports(__name__)
