#!/usr/bin/env bash
# Packs what `make dist` built for the Rust target $1: the plugin, and on Linux the three servers.
# shellcheck source=release/common.sh
source "$(dirname "$0")/common.sh"

case $1 in
  x86_64-*-linux-*) platform=linux_amd64 ;;
  aarch64-*-linux-*) platform=linux_arm64 ;;
  x86_64-apple-darwin) platform=darwin_amd64 ;;
  aarch64-apple-darwin) platform=darwin_arm64 ;;
  *) fail "There is no release for $1. Set DIST_TARGET to a Linux or macOS target for x86_64 or aarch64." ;;
esac

cp LICENSE dist/
tar -czf "$assets/flaregate_${version}_$platform.tar.gz" -C dist kubectl-flaregate LICENSE
if [[ $platform == linux_* ]]; then
  tar -czf "$assets/flaregate-servers_${version}_$platform.tar.gz" -C dist \
    flaregate-{operator,webhook,proxy} ca-certificates.crt LICENSE
fi
