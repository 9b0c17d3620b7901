#!/usr/bin/env bash
# Gradescope runs this once, as root, to build its image.
# To try it elsewhere, set AUTOGRADER_ROOT to the folder that holds source/, and PYTHON if need be.
set -euo pipefail
root="${AUTOGRADER_ROOT:-/autograder}"
python="${PYTHON:-python@VERSION@}"

if ! "$python" -c "import ensurepip" 2>/dev/null; then
    if [ -n "${AUTOGRADER_ROOT:-}" ]; then
        echo "$python cannot make a virtual environment: install python@VERSION@-venv, or set PYTHON" >&2
        exit 1
    fi
    apt-get update
    DEBIAN_FRONTEND=noninteractive apt-get install -y python@VERSION@ python@VERSION@-venv
fi

# The student's user may read this environment. So scratchlm is put into it only if the settings
# let students import it, and then without the answer keys.
umask 022
"$python" -m venv "$root/venv"
"$root/venv/bin/python" -m pip install --quiet --no-cache-dir -r "$root/source/requirements.txt"
"$root/venv/bin/python" -m compileall -q "$root/source/scratchlm"
if @STUDENTS_MAY_IMPORT_SCRATCHLM@; then
    cp -R "$root/source/scratchlm" "$root"/venv/lib/python*/site-packages/
    rm -rf "$root"/venv/lib/python*/site-packages/scratchlm/course
fi
chmod 700 "$root/source"
