#!/bin/sh
# Stores FILE across two nodes, reads it back, and compares the bytes.
#
#   cargo run --release -- up --nodes 3 [--transport shm|tcp|verbs] -- examples/quickstart.sh [FILE]
set -eu

file=${1-$(dirname -- "$0")/../README.md}
case $file in -*) file=./$file ;; esac
region=quickstart-$$
copy=$(mktemp)
trap 'rm -f "$copy"; yonder region rm "$region" 2>/dev/null || true' EXIT
trap 'exit 129' HUP
trap 'exit 130' INT
trap 'exit 143' TERM

# put and get write their summary, or their error, to standard error.
summary() {
    if said=$("$@" 2>&1); then printf '%s\n' "$said"; else printf '%s\n' "$said" >&2; exit 1; fi
}

# n1 holds none of the region, so every byte crosses the link that these two lines name.
summary yonder region put "$region" "$file" --via n1 --on n2,n3
summary yonder region get "$region" "$copy" --via n1
cmp "$file" "$copy"

# Any other node sees the same bytes. Part of this read is n3's own memory, so it isn't reported.
summary yonder region get "$region" "$copy" --via n3 >/dev/null
cmp "$file" "$copy"
echo "the bytes read back through n1 and n3 are identical to the file"
