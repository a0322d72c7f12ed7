# shellcheck shell=bash
# What the scripts that run Python share. Source it in the repository's root, after scripts/common.sh.

python_dir=$(realpath -m "${CARGO_TARGET_DIR:-target}/python")
export MYPY_CACHE_DIR=$python_dir/mypy RUFF_CACHE_DIR=$python_dir/ruff

# Puts a virtual environment with requirements.txt first on PATH. PYTHON chooses the interpreter.
use_python() {
  local python=${PYTHON:-python3} wanted=bindings/python/requirements.txt venv
  "$python" -c 'import ensurepip' 2>/dev/null || need 'python3-venv:/usr/lib/python3*/ensurepip'
  venv=$python_dir/$("$python" -c 'import sys; print(sys.implementation.cache_tag)')
  if ! cmp -s "$wanted" "$venv/requirements.txt"; then
    "$python" -m venv --clear "$venv"
    "$venv/bin/pip" install --quiet --no-compile --disable-pip-version-check -r "$wanted" >&2
    cp "$wanted" "$venv"
  fi
  PATH=$venv/bin:$PATH
}

# use_build PROFILE CARGO_ARGUMENT...
# Builds the workspace, and makes its module and its programs the ones that Python finds.
use_build() {
  local built=$python_dir/../$1 site=$python_dir/$1
  cargo build --workspace --lib --bins "${@:2}"
  rm -rf "$site"
  mkdir -p "$site/yonder"
  cp bindings/python/yonder/*.py* bindings/python/yonder/py.typed "$site/yonder"
  cp "$built/libyonder_python.so" "$site/yonder/_native.abi3.so"
  export PYTHONPATH=$site PATH=$built:$PATH
}
