from .assembly import explain as explain
from .comparison import compare as compare
from .page import Page as Page
from .text_stats import TextStats as TextStats, stats as stats
