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

# listed SECTION KEY: a list of requirements in setup.cfg, less those for particular platforms.
listed() {
  python3 -c 'import configparser, sys
setup = configparser.ConfigParser()
setup.read("setup.cfg")
print(*(line for line in setup.get(*sys.argv[1:]).splitlines() if ";" not in line))' "$@"
}

# wheels FOLDER PIP_ARGUMENTS: install the project's requirements, and more, for another Python.
# REQUIRE="numpy==1.26.4" in the environment chooses a version.
wheels() {
  local wanted
  read -ra wanted <<<"$(listed options install_requires) ${REQUIRE:-} ${*:2}"
  [ "$(cat "$cache/installed" 2>/dev/null)" = "${wanted[*]}" ] && return
  rm -rf "$1" "$cache/installed"
  python3 -m pip install -q --no-compile --only-binary :all: --target "$1" "${wanted[@]}"
  echo "${wanted[*]}" >"$cache/installed"
}
