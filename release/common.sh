# shellcheck shell=bash
# What the steps of a release share. They run in the repository's root, and put their files into $assets.
set -euo pipefail
cd "$(dirname "$0")/.."

version=$(sed -n 's/^version = "\(.*\)"$/\1/p' Cargo.toml)
assets=$(mkdir -p "${ASSETS:?}" && cd "$ASSETS" && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export version assets

fail() {
  echo "$*" >&2
  exit 1
}

if [[ -n ${TAG:-} && $TAG != "v$version" ]]; then
  fail "The tag is $TAG, but Cargo.toml has the version $version. Change one of them."
fi
