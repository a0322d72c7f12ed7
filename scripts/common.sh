# shellcheck shell=bash
# What the scripts in this folder share. Source it; don't run it.

cache=${YONDER_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/yonder}
export cache
# The module is for the stable ABI. Looking for a Python would rebuild it whenever PATH changes.
export PYO3_NO_PYTHON=1
# Debian keeps ip, depmod and their like off an ordinary user's PATH.
PATH=$PATH:/usr/sbin:/sbin

die() {
  echo "${0##*/}: $*" >&2
  exit 1
}

as_root() {
  if ((EUID == 0)); then
    "$@"
  else
    command -v sudo >/dev/null || die "this needs root or sudo: $*"
    sudo "$@"
  fi
}

# Brings apt's lists up to date, once for a script and all that it starts.
update_apt() {
  [[ ${YONDER_APT_IS_CURRENT:-} ]] || as_root apt-get update -qq >&2
  export YONDER_APT_IS_CURRENT=1
}

# need PACKAGE:FILE...
# Installs each Debian package whose FILE (a command, or a path pattern) is missing.
need() {
  local pair missing=()
  for pair; do
    command -v "${pair#*:}" >/dev/null || compgen -G "${pair#*:}" >/dev/null ||
      missing+=("${pair%%:*}")
  done
  ((${#missing[@]})) || return 0
  command -v apt-get >/dev/null ||
    die "install your system's equivalents of these Debian packages: ${missing[*]}"
  echo "Installing ${missing[*]}" >&2
  update_apt
  as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq --no-install-recommends "${missing[@]}" >&2
}

# meanwhile COMMAND...
# Runs a command beside the script, which must call `catch_up` to see its output and get its status.
# Only one of the two may use apt.
meanwhile() {
  exec {beside_output}< <(
    set +e
    said=$(set -e; "$@" 2>&1)
    printf '%s\n%s' "$?" "${said:+$said$'\n'}"
  )
}

catch_up() {
  local status
  read -r status <&"$beside_output"
  cat <&"$beside_output"
  exec {beside_output}<&-
  return "${status:-1}"
}

# The project's version. Like built_in, it needs the checkout's root as the working folder.
project_version() {
  sed -n 's/^version = "\(.*\)"$/\1/p' Cargo.toml
}

# built_in PROFILE
# Prints the folder in which Cargo puts what it builds with that profile.
built_in() {
  local target
  target=$(cargo metadata --format-version 1 --no-deps | sed 's/.*"target_directory":"\([^"]*\)".*/\1/')
  [[ $1 == dev ]] && echo "$target/debug" || echo "$target/$1"
}

# borrow PACKAGE:COMMAND...
# Unpacks the Debian packages of missing commands into the cache. Installing them would start a server.
borrow() {
  local pair downloads missing=()
  PATH=$PATH:$cache/tools/usr/bin
  for pair; do command -v "${pair#*:}" >/dev/null || missing+=("${pair%%:*}"); done
  ((${#missing[@]})) || return 0
  command -v apt-get >/dev/null ||
    die "install your system's equivalents of these Debian packages: ${missing[*]}"
  echo "Unpacking ${missing[*]} in $cache/tools" >&2
  update_apt
  downloads=$(mktemp -d)
  (cd "$downloads" && apt-get -qq -o APT::Sandbox::User="$(id -un)" download "${missing[@]}") >&2
  mkdir -p "$cache/tools"
  for pair in "$downloads"/*.deb; do dpkg-deb --extract "$pair" "$cache/tools"; done
  rm -r "$downloads"
}
