# Sourced by the other scripts. `environment [EXTRA]` makes or updates .venv at the root of the checkout.

root=$(cd "$(dirname "$0")/.." && pwd)
venv="$root/.venv"
unset PYTHONDONTWRITEBYTECODE  # Container images set it, and every start would compile mayirun afresh.

find_python() {
    for name in python3 python3.14 python3.13 python3.12 python3.11 python; do
        if "$name" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            echo "$name"
            return
        fi
    done
    echo "mayirun needs Python 3.11 or later; install it, or install uv, and try again." >&2
    return 1
}

# new_venv DIR
new_venv() {
    rm -rf "$1"
    if command -v uv >/dev/null; then
        uv venv --quiet --no-project --python '>=3.11' "$1"
    else
        python=$(find_python) || return 1
        "$python" -m venv "$1" || {
            rm -rf "$1"
            echo "Python could not make an environment; on Debian or Ubuntu, install python3-venv." >&2
            return 1
        }
    fi
}

# install_into DIR PIP_ARGUMENTS... It is quiet unless `progress` is set.
install_into() {
    target=$1
    shift
    [ -n "${progress:-}" ] || set -- --quiet "$@"
    if command -v uv >/dev/null; then
        uv pip install --compile-bytecode --python "$target/bin/python" "$@"
    else
        "$target/bin/python" -m pip install --disable-pip-version-check "$@"
    fi
}

environment() {
    # The path counts too: an environment stops working when its folder is moved.
    wanted=$({ echo "$root"; cat "$root/pyproject.toml" "$root/requirements.txt"; } | cksum)
    stamp="$venv/installed-${1:-app}"
    if [ -x "$venv/bin/python" ] && [ "$(cat "$stamp" 2>/dev/null)" = "$wanted" ]; then
        return
    fi
    echo "Setting up .venv${1:+ with the extra $1}; this takes a minute the first time." >&2
    [ -x "$venv/bin/python" ] || new_venv "$venv"
    if [ $# = 0 ] && ldd --version 2>&1 | grep -q musl; then  # No marker of pip's can say that these need glibc.
        grep -vE '^(deno|xllamacpp)==' "$root/requirements.txt" >"$venv/requirements.txt"
        install_into "$venv" --no-deps --requirement "$venv/requirements.txt" --editable "$root"
    else
        (cd "$root" && install_into "$venv" --constraint requirements.txt --editable ".${1:+[$1]}") || return
    fi
    "$venv/bin/python" -m compileall -q "$root/app"
    echo "$wanted" >"$stamp"
}
