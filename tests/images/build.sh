#!/usr/bin/env bash
# Builds flaregate.tar, stand-in.tar and cloudflared.tar in target/images, with Docker or Buildah. It pulls no image.
# With WITH_SUITE_BACKEND set, it also builds echo-basic.tar for the conformance suite.
set -euo pipefail
cd "$(dirname "$0")/../.."
# shellcheck source=tests/images/common.sh
source tests/images/common.sh

RUSTC_WORKSPACE_WRAPPER=$PWD/tests/images/static-rustc.sh cargo build --workspace
programs=$("$target/debug/sandbox" edge-programs)

rm -rf "$images"
mkdir -p "$images"/{stand-in/certificate,cloudflared}
gather_servers "$target/debug"
install -s "$target/debug/stand-in" "$images/stand-in/"
install "$programs/edge" "$images/stand-in/"
"$programs/edge" certificate "$images/stand-in/certificate"
chmod -R a+rX "$images/stand-in/certificate"
install "$programs/cloudflared" "$images/cloudflared/"
install -m 644 "$images/stand-in/certificate/edge.crt" "$images/cloudflared/"

build flaregate Dockerfile localhost/flaregate:test
build stand-in tests/images/stand-in.Dockerfile localhost/flaregate-stand-in:test
build cloudflared tests/images/cloudflared.Dockerfile localhost/cloudflared:test
if [[ -n ${WITH_SUITE_BACKEND:-} ]]; then
  GOTOOLCHAIN=auto CGO_ENABLED=0 go -C tests/conformance build -trimpath -buildvcs=false -o "$images/echo-basic/" tool
  build echo-basic tests/images/echo-basic.Dockerfile localhost/echo-basic:test
fi
rm -rf "$images"/{flaregate,stand-in,cloudflared,echo-basic,storage,run}
