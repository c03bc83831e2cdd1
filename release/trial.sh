#!/usr/bin/env bash
# Publishes the archives to a registry of its own on loopback, and runs the quickstart's test with the chart from there.
# The cluster's node must share this loopback.
# shellcheck source=release/common.sh
source "$(dirname "$0")/common.sh"

address=127.0.0.1:${REGISTRY_PORT:-5000}
crane registry serve --address "$address" 2>"$scratch/registry.log" &
trap 'kill $!; rm -rf "$scratch"' EXIT
until grep -q 'serving on' "$scratch/registry.log"; do
  kill -0 $! 2>/dev/null || fail "The registry did not start: $(<"$scratch/registry.log")"
  sleep 0.1
done

export REGISTRY=$address/Owner REPOSITORY=Owner/flaregate
release/publish.sh
release/assets.sh
RELEASED_CHART=oci://$address/owner/charts/flaregate:$version cargo test --workspace --test cluster -- --show-output quickstart::
