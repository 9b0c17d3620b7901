"""Coursework: handouts, and a grader that says which gradient is wrong, and why."""

from typing import TYPE_CHECKING

from scratchlm._lazy import lazy_exports

if TYPE_CHECKING:
    from scratchlm.course.assignment import list_assignments as list_assignments
    from scratchlm.course.checking import check_submission as check_submission
    from scratchlm.course.classroom import grade_class as grade_class
    from scratchlm.course.exercise import Exercise as Exercise
    from scratchlm.course.gradescope import write_bundle as write_bundle
    from scratchlm.course.handout import write_handout as write_handout

__getattr__, __dir__, __all__ = lazy_exports(__name__)
