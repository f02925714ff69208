# What the scripts in this folder share. Each but `run` expects the README's test command to have made .venv.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# A run that this machine cannot offer is no failure of the project, but nobody must take it for a pass.
skip_run() {
  local rule='!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!'
  printf '\n%s\n!! NOT RUN: %s: %s\n%s\n\n' "$rule" "$0" "$1" "$rule" >&2
  [ -z "${GEMLOOP_NOT_RUN:-}" ] || echo "NOT RUN: $0: $1" >>"$GEMLOOP_NOT_RUN"
  exit 0
}

as_root() {
  if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

apt_install() {
  as_root apt-get update -qq && as_root apt-get install -y -qq --no-install-recommends "$@"
}
