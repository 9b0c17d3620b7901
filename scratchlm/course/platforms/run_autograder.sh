#!/usr/bin/env bash
# Gradescope runs this for each submission, as root. AUTOGRADER_ROOT is as in setup.sh.
set -euo pipefail
cd "${AUTOGRADER_ROOT:-/autograder}"
root="$PWD"

# The student's code runs as nobody. The metadata holds earlier results, hidden tests among them.
mkdir -p results submission
chmod 700 source results submission
if [ -e submission_metadata.json ]; then
    chmod 600 submission_metadata.json
fi

cd source
exec "$root/venv/bin/python" -E -m scratchlm.course.platforms.bundle "$root"
