# shellcheck shell=bash
# Sourced by every script here: strict mode, the project's root as working folder, shared steps.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# Root must leave no cache files in a user's checkout.
export PYTHONPATH=$PWD/tests PYTHONDONTWRITEBYTECODE=1

die() {
    echo "${0##*/}: $*" >&2
    exit 1
}

# Sets the array `as_root` to what must precede a command for it to run as root. sudo resets the
# environment, so the variables that the project's programs read are handed through.
need_root() {
    as_root=(env)
    if ((EUID != 0)); then
        command -v sudo >/dev/null || die "$1 needs root, and sudo is not installed"
        as_root=(sudo env)
        local name
        for name in PATH PYTHONPATH PYTHONDONTWRITEBYTECODE CI WORKERS "${!MAYFLY_@}"; do
            if [[ -v $name ]]; then
                as_root+=("$name=${!name}")
            fi
        done
    fi
}

# need_venv NAME: makes build/venv/NAME hold exactly what scripts/requirements/NAME.txt lists.
need_venv() {
    local venv=build/venv/$1 requirements=scripts/requirements/$1.txt
    # All of the lists are compared, since one may include another.
    if ! cmp -s <(cat scripts/requirements/*.txt) "$venv/installed"; then
        echo "Installing $requirements into $venv" >&2
        python3 -m venv --clear "$venv"
        "$venv/bin/pip" install --quiet --disable-pip-version-check -r "$requirements"
        cat scripts/requirements/*.txt >"$venv/installed"
    fi
}

# need_node_modules FOLDER: installs what FOLDER/package-lock.json pins.
need_node_modules() {
    if ! cmp -s "$1/package-lock.json" "$1/node_modules/.installed"; then
        echo "Installing $1/package-lock.json into $1/node_modules" >&2
        (cd "$1" && npm ci --ignore-scripts --no-audit --no-fund --loglevel=error >&2)
        cp "$1/package-lock.json" "$1/node_modules/.installed"
    fi
}

# need_base_tar PATH: makes the base template's root filesystem there, unless it exists.
need_base_tar() {
    if [[ ! -e $1 ]]; then
        mkdir -p "$(dirname "$1")"
        need_root "making the base template"
        "${as_root[@]}" sh worker/base_template.sh "$1"
    fi
}

# files PATHSPEC...: the matching files that git does not ignore, each ended by a NUL.
files() {
    local file
    git ls-files -z --cached --others --exclude-standard -- "$@" | while read -rd '' file; do
        [[ ! -f $file ]] || printf '%s\0' "$file"
    done
}
