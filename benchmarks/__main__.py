"""The measurements in the manual: python -m benchmarks [NAME...]

It prints the CPU and the versions, and then the figures of each NAME, or of all. Run it from the
top of a clone, with the `all` and `peers` extras and SCRATCHLM_DATA, while nothing else runs. All
of it takes many hours on two cores. Plots are written under build/. Each script beside this
one also runs alone, and has options of its own.
"""

import argparse
import shlex
import subprocess
import sys
from pathlib import Path

from benchmarks.tables import TABLES

HERE = Path(__file__).parent


def succeeds(command):
    script, *arguments = shlex.split(command)
    return subprocess.run([sys.executable, HERE / script, *arguments]).returncode == 0


parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(TABLES)}")
names = parser.parse_args().names or list(TABLES)
if not set(names) <= set(TABLES):
    parser.error(f"the names are {', '.join(TABLES)}")
if not succeeds("machine.py"):
    sys.exit('Install the peers first: pip install ".[all,peers]"')
failed = []
for name in names:
    for command in TABLES[name]:
        print(f"\n## {name}: python benchmarks/{command}\n", flush=True)
        if not succeeds(command):
            failed.append(command)
sys.exit(f"These did not finish: {'; '.join(failed)}" if failed else 0)
