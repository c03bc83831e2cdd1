#!/usr/bin/env bash
# Puts the commit $1 into target/previous/source, and its image into target/previous/flaregate.tar.
set -euo pipefail
cd "$(dirname "$0")/../.."
# shellcheck source=tests/images/common.sh
source tests/images/common.sh

images=$target/previous
rm -rf "$images/source"
mkdir -p "$images/source"
git archive "$1" | tar -x -C "$images/source"
RUSTC_WORKSPACE_WRAPPER=$PWD/tests/images/static-rustc.sh cargo build --manifest-path "$images/source/Cargo.toml" \
  --target-dir "$images/target" --workspace --bin=flaregate-{operator,webhook,proxy}
gather_servers "$images/target/debug"
build flaregate "$images/source/Dockerfile" localhost/flaregate:previous
rm -rf "$images"/{flaregate,storage,run}
