#!/usr/bin/env bash
# Fuzzes the parsers that are named, or all of them, for FUZZ_SECONDS each. It needs a C++ compiler for libFuzzer.
set -euo pipefail
cd "$(dirname "$0")"

host=$(rustc --print host-tuple)
export CARGO_TARGET_DIR=$PWD/../../target/fuzz
flags=(--cfg=fuzzing -Cpasses=sancov-module)
for option in level=4 inline-8bit-counters pc-table trace-compares; do flags+=("-Cllvm-args=-sanitizer-coverage-$option"); done
# The product's own versions of the crates.
cp ../../Cargo.lock .
RUSTFLAGS="${flags[*]}" cargo build --release --target "$host"

(($#)) || set -- hostname path http1 re2 duration annotations table
for parser; do
  corpus=$CARGO_TARGET_DIR/corpus/$parser
  mkdir -p "$corpus"
  if [[ $parser == table ]]; then cp table.json "$corpus"; fi
  if [[ $parser == http1 ]]; then
    printf 'POST /a?"b HTTP/1.1\r\nHost: a\r\nConnection: x\r\nContent-Length: 1\r\n\r\n' >"$corpus/request"
    printf 'HTTP/1.1 200 OK\r\nX: a\r\n b\r\nTransfer-Encoding: chunked\r\n\r\n' >"$corpus/response"
  fi
  PARSER=$parser "$CARGO_TARGET_DIR/$host/release/flaregate-fuzz" "$corpus" -dict=tokens.dict -max_len=2048 -timeout=10 \
    -max_total_time="${FUZZ_SECONDS:-180}" -artifact_prefix="$CARGO_TARGET_DIR/$parser-" -print_final_stats=1 -verbosity=0
done
