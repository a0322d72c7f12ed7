# shellcheck shell=bash
# What the suite's scripts share. Source it in the repository's root, after scripts/common.sh.

suite=apps/cache/conformance
suite_built=$(realpath -m "${CARGO_TARGET_DIR:-target}/cache-conformance")

# Builds the Go and Java programs, and puts them on PATH and CLASSPATH. Any warning fails.
use_clients() {
  local jar=/usr/share/java/spymemcached.jar source=$suite/clients/java/Check.java
  need golang-go:go default-jdk-headless:javac "libspymemcached-java:$jar"
  mkdir -p "$suite_built"
  (cd "$suite/clients/go" && CGO_ENABLED=0 go build -buildvcs=false -o "$suite_built/" .)
  # The jar's manifest names optional libraries, which -path excuses for being absent.
  [[ $suite_built/Check.class -nt $source ]] ||
    javac -Xlint:all,-path -Werror -cp "$jar" -d "$suite_built" "$source"
  export PATH=$suite_built:$PATH CLASSPATH=$suite_built:$jar
}
