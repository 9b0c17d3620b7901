"""What an instructor's settings file may say. docs/instructors.md has examples."""

import re
import unicodedata
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import product

from scratchlm._support.settings import Settings, setting
from scratchlm.errors import SettingsError

_REQUIREMENT = re.compile(r"([A-Za-z0-9][\w.-]*)(?:(?:[=<>~!]=|[<>])[\w.*]+)?", re.ASCII)
_TIME = re.compile(
    r"(?P<day>.+?\d)(?:[, T]+(?P<clock>\d+:[\d:]+(?: ?[AP]M)?) *(?P<zone>Z|UTC|[+-][\d:]+)?)?"
)
_DAYS = ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")
_CLOCKS = ("%H:%M", "%H:%M:%S", "%I:%M%p")


@dataclass(frozen=True)
class Rules(Settings):
    """The section [assignment]."""

    name: str | None = setting(None, "the handout's file name, without its suffix")
    seed: int = setting(0, "draws the inputs of the visible tests", at_least=0)
    hidden: float = setting(0.0, "the share of the points on hidden tests", at_least=0, at_most=1)
    hidden_seed: int | None = setting(None, "draws the secret inputs", at_least=0)
    visibility: str = setting(
        "after_published",
        "when Gradescope shows the scores of hidden tests",
        choices=("hidden", "after_due_date", "after_published"),
    )
    banned: str = setting("scratchlm, torch, jax, autograd", "modules that may not be imported")
    packages: str = setting("", "packages that may be imported besides NumPy, as pip names them")
    python: str | None = setting(None, "the grader's version of Python, such as 3.11")
    seconds: float = setting(3.0, "CPU time for all the calls of a function", above=0, at_most=3600)
    megabytes: int = setting(512, "memory, besides that of Python and NumPy", at_least=128)
    deadline: float = setting(540.0, "seconds by the clock for one run on Gradescope", above=0)
    exercises: str | None = setting(None, "a Python file of the instructor's own exercises")
    column: str | None = setting(None, "the gradebook's column for this assignment")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.name and not re.fullmatch(r'[^/\\:*?"<>|]+', self.name):
            raise SettingsError(f"name must be usable as a file's name, not {self.name!r}")
        if self.python and not re.fullmatch(r"3\.[1-9]\d", self.python):
            raise SettingsError(f"python must be a version from 3.10 on, not {self.python!r}")
        for package in self.requirements:
            if not _REQUIREMENT.fullmatch(package):
                raise SettingsError(
                    f"packages cannot hold {package!r}: write a list such as scipy, tqdm>=4.60"
                )
        if both := set(self.package_names) & set(self.banned_modules):
            raise SettingsError(f"{min(both)} is in packages, but is banned: set banned without it")

    @property
    def banned_modules(self) -> list[str]:
        """The names in `banned`."""
        return self.banned.replace(",", " ").split()

    @property
    def requirements(self) -> list[str]:
        """The entries of `packages`, each with its version if it has one."""
        return re.sub(r"\s*([=<>~!]+)\s*", r"\1", self.packages).replace(",", " ").split()

    @property
    def package_names(self) -> list[str]:
        """The entries of `packages`, without their versions."""
        return [re.split("[=<>~!]", package)[0] for package in self.requirements]


@dataclass(frozen=True)
class ModelRules(Settings):
    """The section [model]: how a trained model's file earns points."""

    text: str = setting("", "the hidden text")
    vocabulary: str = setting("", "a model whose words and tokenizer every entry must have")
    full_marks: float = setting(0.0, "the perplexity that earns all the points")
    no_marks: float = setting(0.0, "the perplexity that earns none")
    points: float = setting(10.0, "what the model is worth", at_least=0)
    seconds: float = setting(240.0, "CPU time to load and score it", above=0, at_most=86400)
    megabytes: int = setting(2048, "memory, besides that of the libraries", at_least=256)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (self.text and self.vocabulary and 1 <= self.full_marks < self.no_marks):
            raise SettingsError(
                "[model] needs text, vocabulary, and two perplexities: "
                "full_marks, and a higher no_marks"
            )


@dataclass(frozen=True)
class LateRules(Settings):
    """The section [late]. A penalty is a share of the points that the student earned."""

    due: str | None = setting(None, "the due time; without it, the platform says who is late")
    penalty: float = setting(0.0, "the share that late work loses", at_least=0, at_most=1)
    per_day: float = setting(0.0, "and the share for each day begun", at_least=0, at_most=1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.due:
            read_time(self.due, "due")
        elif self.per_day:
            raise SettingsError("per_day counts the days from a due time: also set due")


def read_time(text: str, name: str, needs_zone: bool = False) -> datetime:
    """The last moment of a day or a minute. A date such as 01/03/2027 could be read in two ways."""
    if written := _TIME.fullmatch(unicodedata.normalize("NFKC", text).upper()):
        day, clock, zone = written["day"], written["clock"] or "23:59", written["zone"] or ""
        moment = (
            f"{re.sub('[-/., ]+', ' ', day)} {clock.replace(' ', '')}{zone.replace('UTC', 'Z')}"
        )
        for days, clocks in product(_DAYS, _CLOCKS) if zone or not needs_zone else ():
            with suppress(ValueError):
                time = datetime.strptime(moment, f"{days} {clocks}" + "%z" * bool(zone))
                return time if "%S" in clocks else time.replace(second=59, microsecond=999_999)
    example = "2027-03-01 17:00" + " -05:00, with its time zone for Gradescope" * needs_zone
    raise SettingsError(f"{name} must be a time such as {example}, not {text!r}")
