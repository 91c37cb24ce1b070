# Shared by .ci/binder and .ci/packages, whose arguments are lessons: 04, or 04_propagation.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
wanted=("$@")

# Nothing of the checkout or of its environment may help.
unset VIRTUAL_ENV PYTHONPATH PYTHONDONTWRITEBYTECODE TXKIT_POSTGRES_URL "${!JUPYTER_@}"
work=$(mktemp -d /tmp/txkit-ci-XXXXXX)
trap 'rm -rf "$work"' EXIT
cd "$work"

step() { printf '\n== %s (%s s)\n' "$1" "$SECONDS"; }
fail() { echo "$0: $1" >&2; exit 1; }
need() { command -v "$1" >/dev/null || fail "$1 must be on PATH."; }

# Sets `lessons` to the wanted notebooks of the given folders, or to all of them.
choose_lessons() {
    lessons=()
    for folder; do
        for name in "${wanted[@]:-}"; do
            found=("$folder/$name"*.ipynb)
            [ -f "${found[0]}" ] || fail "there is no $folder/$name*.ipynb in the last commit."
            lessons+=("${found[@]}")
        done
    done
}

nbval=(-m pytest -c /dev/null --rootdir . -p no:cacheprovider -q --nbval --nbval-current-env)
