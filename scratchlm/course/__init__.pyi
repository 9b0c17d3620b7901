from .assignments.assignment import list_assignments as list_assignments
from .assignments.exercise import Exercise as Exercise
from .assignments.handout import write_handout as write_handout
from .grading.checking import check_submission as check_submission
from .grading.running import run_submission as run_submission
from .platforms.bundle import write_bundle as write_bundle
from .platforms.classroom import grade_class as grade_class
