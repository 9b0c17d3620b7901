# What .ci/windows and .ci/arm share. Both keep what they download in $cache, outside the project.
set -euo pipefail
cd "$(dirname "$0")/.."
cache=${XDG_CACHE_HOME:-$HOME/.cache}/scratchlm-ci/$(basename "$0")
mkdir -p "$cache"

# need COMMAND PACKAGE...: install Debian's packages, unless the command is there.
need() {
  command -v "$1" >/dev/null && return
  local sudo=()
  [ "$(id -u)" = 0 ] || sudo=(sudo)
  "${sudo[@]}" apt-get update -qq
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${@:2}" >/dev/null
}

# wheels FOLDER PIP_ARGUMENT...: install the project's requirements for another platform's Python.
wheels() {
  local folder=$1 required wanted
  mapfile -t required < <(sed -n '/^install_requires/,/^$/s/^ \+\([a-z][^;]*\)$/\1/p' setup.cfg)
  wanted="${required[*]} $*"
  [ "$(cat "$cache/installed" 2>/dev/null)" = "$wanted" ] && return
  rm -rf "$folder"
  python3 -m pip install -q --no-compile --only-binary :all: --target "$folder" \
    "${required[@]}" "${@:2}"
  echo "$wanted" >"$cache/installed"
}
