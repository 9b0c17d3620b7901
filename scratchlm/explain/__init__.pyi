from .assembly import explain as explain
from .comparison import compare as compare
from .heads import head_scores as head_scores
from .inside import (
    ablate as ablate,
    gradient_x_input as gradient_x_input,
    hidden_states as hidden_states,
    steer as steer,
)
from .page import Page as Page
from .patching import Patching as Patching
from .text_stats import TextStats as TextStats, stats as stats
