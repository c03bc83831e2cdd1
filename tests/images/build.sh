#!/usr/bin/env bash
# Builds flaregate.tar and stand-in.tar in target/images from debug binaries, with Docker or Buildah. It pulls nothing.
set -euo pipefail
cd "$(dirname "$0")/../.."

target=$(realpath -m "${CARGO_TARGET_DIR:-target}")
images=$target/images

# build NAME DOCKERFILE TAG: turns the folder NAME into NAME.tar.
build() {
  local args=(--build-arg FILES=prebuilt --file "$2" --tag "$3" "$images/$1")
  if docker info &>/dev/null; then
    docker build --quiet "${args[@]}"
    docker save --output "$images/$1.tar" "$3"
  else
    local buildah=(buildah --storage-driver vfs --root "$images/storage" --runroot "$images/run")
    "${buildah[@]}" bud --quiet --pull-never --isolation chroot "${args[@]}"
    "${buildah[@]}" push --quiet "$3" "docker-archive:$images/$1.tar:$3"
  fi
}

RUSTC_WORKSPACE_WRAPPER=$PWD/tests/images/static-rustc.sh cargo build --workspace

rm -rf "$images"
mkdir -p "$images/flaregate/dist" "$images/stand-in"
for binary in "$target"/debug/flaregate-*; do
  [[ $binary == *.d ]] || install -s "$binary" "$images/flaregate/dist/"
done
install -m 644 "${CA_ROOTS:-/etc/ssl/certs/ca-certificates.crt}" "$images/flaregate/dist/ca-certificates.crt"
install -s "$target/debug/stand-in" "$images/stand-in/"

build flaregate Dockerfile localhost/flaregate:test
build stand-in tests/images/Dockerfile localhost/flaregate-stand-in:test
rm -rf "$images"/{flaregate,stand-in,storage,run}
