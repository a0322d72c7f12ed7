# shellcheck shell=bash
# The one build that scripts/fuzz and scripts/sanitize share. Source it; don't run it.

nightly=${YONDER_NIGHTLY:-nightly}
instrumented=${CARGO_TARGET_DIR:-$PWD/target}/instrumented

need_nightly() {
  need gcc:cc g++:c++ libc6-dev:/usr/include/stdio.h jq:jq llvm:llvm-symbolizer
  command -v rustup >/dev/null || die "this needs rustup, for a nightly compiler"
  rustc "+$nightly" --version >/dev/null 2>&1 || rustup toolchain install --profile minimal "$nightly"
}

# build_instrumented CARGO-ARGUMENT...
# Builds tests with AddressSanitizer and libFuzzer's counters, and prints each one's name and path.
build_instrumented() {
  local flags=(--cfg fuzzing -Zsanitizer=address -Cpasses=sancov-module
    -Cllvm-args=-sanitizer-coverage-{level=4,inline-8bit-counters,pc-table,trace-compares})
  # Naming the target keeps the flags off build scripts and macros.
  RUSTFLAGS=${flags[*]} cargo "+$nightly" test --no-run --workspace "$@" \
    --target "$(rustc "+$nightly" --print host-tuple)" --target-dir "$instrumented" \
    --message-format=json-render-diagnostics |
    jq -r 'select(.executable and .profile.test) | "\(.target.name) \(.executable)"'
}
