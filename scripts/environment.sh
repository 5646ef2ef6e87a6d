# Sourced by the other scripts. `set_up EXTRA_OR_GROUP...` makes and activates .venv, with tfwire
# installed from this tree. It does nothing that is already done.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
venv=$root/.venv
stamp=$venv/has-tfwire

# Whether there is a Rust that can build the native back end.
has_rust() {
  python -B -c 'import runpy, sys; sys.exit(not runpy.run_path(sys.argv[1])["_is_native"]())' "$root/build_backend/tfwire_build.py"
}

# Prints what some extras and dependency groups need, one requirement a line.
requirements() {
  python - "$root/pyproject.toml" "$@" <<'PYTHON'
import sys, tomllib

with open(sys.argv[1], "rb") as file:
    settings = tomllib.load(file)
lists = settings["project"]["optional-dependencies"] | settings["dependency-groups"]
names = sys.argv[2:]
for name in names:
    for item in lists[name]:
        if item.startswith("tfwire["):
            names += item[7:-1].split(",")
        else:
            print(item)
PYTHON
}

install() {
  local name stale=()
  for name in "$@"; do
    [ "$venv/has-$name" -nt "$root/pyproject.toml" ] || stale+=("$name")
  done
  [ ${#stale[@]} -gt 0 ] || return 0
  # Python compiles the few modules that are used far sooner than pip compiles them all.
  pip install --quiet --no-compile --requirement <(requirements "$@") >&2
  touch "${stale[@]/#/$venv/has-}"
}

# pip says either nothing or everything, so this shows only cargo's progress, and all on failure.
build() {
  local log=$venv/build.log
  pip install --verbose --no-build-isolation --no-deps --editable "$root" 2>&1 | tee "$log" |
    { grep --line-buffered -o 'Compiling [^ ]*' >&2 || true; } ||
    { cat "$log" >&2 && false; }
}

activate() {
  unset PYTHONDONTWRITEBYTECODE
  if [ ! -x "$venv/bin/python" ]; then
    echo "Setting up $venv." >&2
    "${PYTHON:-python3}" -c 'import sys; sys.exit(sys.version_info < (3, 11) and "tfwire needs Python 3.11 or later: set PYTHON to one")'
    "${PYTHON:-python3}" -m venv "$venv"
  fi
  source "$venv/bin/activate"
}

set_up() {
  local building=
  activate
  install build
  if [ ! -e "$stamp" ] || [ -n "$(find "$root"/{rust/core,rust/python,Cargo.*,pyproject.toml} -type f -newer "$stamp")" ]; then
    if has_rust; then
      echo "Building the Rust core. The first time, that takes about a minute and a half on two cores." >&2
    else
      echo "There is no recent Rust, so only the slower pure back end is set up." >&2
    fi
    # The compiler and the downloads run side by side.
    { build && touch "$stamp"; } &
    building=$!
  fi
  install "$@"
  [ -z "$building" ] || wait "$building"
}
