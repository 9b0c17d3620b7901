"""How long a user waits, as whole processes: python benchmarks/startup.py"""

import statistics
import tempfile
from pathlib import Path

from harness import print_row, python

with tempfile.TemporaryDirectory() as name:
    folder = Path(name)

    def scratchlm(*arguments, cache="cache"):
        return python("-m", "scratchlm", *arguments, env={"NUMBA_CACHE_DIR": str(folder / cache)})

    def median(*arguments):
        return statistics.median(scratchlm(*arguments).seconds for _ in range(5))

    scratchlm("sample", folder)
    train = ["train", "lstm", folder / "train.txt", "--max-steps", 1, "-o", folder / "model.npz"]
    generate = ["generate", folder / "model.npz"]
    first = scratchlm(*train).seconds + scratchlm(*generate).seconds
    compiled = scratchlm(*train).seconds + scratchlm(*generate).seconds
    print_row("`--help`", f"{median('--help'):.2f} s")
    print_row("`train lstm --help`", f"{median('train', 'lstm', '--help'):.2f} s")
    print_row("`generate`, 100 tokens, once compiled", f"{median(*generate):.2f} s")
    print_row("Compiling for the first `train lstm` and `generate`", f"{first - compiled:.1f} s")
    print_row(
        "`demo`, with all its compilation", f"{scratchlm('demo', cache='demo').seconds:.0f} s"
    )
