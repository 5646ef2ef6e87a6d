# Sourced by the other scripts. `set_up EXTRAS [GROUP...]` makes and activates .venv, with tfwire
# installed from this tree. It does nothing that is already done.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

# Whether there is a Rust that can build the native back end.
has_rust() {
  python -B -c 'import runpy, sys; sys.exit(not runpy.run_path(sys.argv[1])["_is_native"]())' "$root/build_backend/tfwire_build.py"
}

set_up() {
  local extras=$1 venv=$root/.venv
  shift
  if [ ! -x "$venv/bin/python" ]; then
    echo "Setting up $venv, which takes a few minutes the first time." >&2
    "${PYTHON:-python3}" -c 'import sys; sys.exit(sys.version_info < (3, 11) and "tfwire needs Python 3.11 or later: set PYTHON to one")'
    "${PYTHON:-python3}" -m venv "$venv"
  fi
  source "$venv/bin/activate"
  for group in build "$@"; do
    if [ ! "$venv/group-$group" -nt "$root/pyproject.toml" ]; then
      pip install --quiet 'pip>=25.1' >&2
      pip install --quiet --group "$root/pyproject.toml:$group" >&2
      touch "$venv/group-$group"
    fi
  done
  local stamp=$venv/extras-$extras
  if [ ! -e "$stamp" ] || [ -n "$(find "$root"/{rust/core,rust/python,Cargo.*,pyproject.toml} -type f -newer "$stamp")" ]; then
    has_rust || echo "There is no recent Rust, so only the slower pure back end is set up." >&2
    pip install --quiet --no-build-isolation --editable "$root[$extras]" >&2
    touch "$stamp"
  fi
}
