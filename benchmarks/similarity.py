"""Whether `similarity.csv` finds ten disguised copies among 300 independent correct solutions.

    python benchmarks/similarity.py [--seeds N] [--first-seed N] [--save FOLDER]

synthetic_class.py says how the class is made. Eight copies are of a classmate, and two of our key.
A copy's rank is that of the pair of it and its source. If copydetect is installed, it ranks the
same files, with the starter as boilerplate and the key as one more submission.
"""

import argparse
import copy
import importlib.util
import itertools
import random
import tempfile
import time
from functools import cache
from pathlib import Path

from synthetic_class import DISGUISES, disguise, solve

from scratchlm.course import write_handout
from scratchlm.course.assignments.assignment import model_solution
from scratchlm.course.assignments.loading import load_assignment
from scratchlm.course.platforms.similarity import Comparison

STUDENTS, COPIES, COPIES_OF_THE_KEY, TOP = 300, 10, 2, 15

Pair = frozenset[str]


def make_class(assignment: str, level: str, seed: int) -> tuple[dict[str, str], set[Pair]]:
    """Each student's code, and the pairs of a copy and its source."""
    files, rng = copy.deepcopy(_independent(assignment, seed))
    sources = rng.sample(sorted(files), COPIES - COPIES_OF_THE_KEY)
    sources += [_key(assignment)] * COPIES_OF_THE_KEY
    pairs = set()
    for number, source in enumerate(sources, STUDENTS):
        code = files.get(source) or model_solution(assignment)
        files[f"student{number}"] = disguise(code, solve(assignment, rng), level, rng)
        pairs.add(frozenset([f"student{number}", source]))
    return files, pairs


def rank_by_ours(assignment: str, files: dict[str, str]) -> list[Pair]:
    """All that `course grade` does for `similarity.csv` and its page."""
    comparison = Comparison(load_assignment(assignment), {n: [code] for n, code in files.items()})
    comparison.page()
    return [frozenset(pair[:2]) for pair in comparison.pairs]


def rank_by_copydetect(assignment: str, files: dict[str, str]) -> list[Pair]:
    """With its default of 25 characters to a fingerprint, by the larger of a pair's two shares."""
    from copydetect import CodeFingerprint, compare_files

    with tempfile.TemporaryDirectory() as folder:
        starter = list(CodeFingerprint(str(write_handout(assignment, folder)), 25, 1).hashes)
        path, prints = Path(folder, "file.py"), {}
        for name, code in {**files, _key(assignment): model_solution(assignment)}.items():
            path.write_text(code, "utf-8")
            prints[name] = CodeFingerprint(str(path), 25, 1, starter)
    pairs = itertools.combinations(prints, 2)
    scores = {frozenset([a, b]): max(compare_files(prints[a], prints[b])[1]) for a, b in pairs}
    return sorted(scores, key=scores.__getitem__, reverse=True)


@cache
def _independent(assignment: str, seed: int) -> tuple[dict[str, str], random.Random]:
    rng = random.Random(f"{assignment} {seed}")
    return {f"student{n}": solve(assignment, rng) for n in range(STUDENTS)}, rng


def _key(assignment: str) -> str:
    return f"scratchlm/key of {assignment}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=5, help="classes of each kind (default: 5)")
    parser.add_argument("--first-seed", type=int, default=1)
    parser.add_argument("--save", type=Path, help="also write each class into this folder")
    args = parser.parse_args()
    rankers = {"scratchlm": rank_by_ours}
    if importlib.util.find_spec("copydetect"):
        rankers["copydetect"] = rank_by_copydetect
    print(f"| Assignment | Disguise | Program | Of {COPIES}, in the top {TOP} | CPU seconds |")
    print("| --- | --- | --- | --- | --- |")
    for assignment, level in itertools.product(("backprop", "ngram"), DISGUISES):
        seeds = range(args.first_seed, args.first_seed + args.seeds)
        classes = {seed: make_class(assignment, level, seed) for seed in seeds}
        for seed, (files, _) in classes.items() if args.save else ():
            (folder := args.save / f"{assignment}-{level}-{seed}").mkdir(parents=True)
            for name, code in files.items():
                (folder / f"{name}.py").write_text(code, "utf-8")
        for program, rank in rankers.items():
            started = time.process_time()
            found = [len(copies & {*rank(assignment, f)[:TOP]}) for f, copies in classes.values()]
            seconds = (time.process_time() - started) / len(seeds)
            counts = ", ".join(map(str, found))
            print(f"| {assignment} | {level} | {program} | {counts} | {seconds:.1f} |", flush=True)


if __name__ == "__main__":
    main()
