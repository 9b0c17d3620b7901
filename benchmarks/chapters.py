"""Run the learning path's chapters, and print the figures for its table.

python benchmarks/chapters.py [NUMBER...]
"""

import json
import sys
import tempfile
import time
from os import chdir

import scratchlm
from scratchlm.course.chapters import notebooks
from scratchlm.text.sample import write_sample

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        write_sample(folder)
        chdir(folder)
        for name, notebook in notebooks().items():
            if sys.argv[1:] and int(name[:2]) not in map(int, sys.argv[1:]):
                continue
            names, started = {}, time.process_time()
            for cell in json.loads(notebook)["cells"]:
                if cell["cell_type"] == "code":
                    exec("".join(cell["source"]), names)
            print(f"## {name}: {time.process_time() - started:.0f} CPU seconds", flush=True)
            results = [names["result"]] if "result" in names else []
            if "mixture" in names:
                results.append(scratchlm.evaluate(names["mixture"], names["test"]))
            for result in results:
                print(f"## perplexity {result.perplexity:.1f}, bits {result.bits_per_byte:.2f}")
        chdir("..")  # Windows cannot delete the current folder.
