#!/usr/bin/env bash
# Completes the assets, once the archives and the chart are there: plain manifests, the SBOM, Krew's manifest, checksums.
# shellcheck source=release/common.sh
source "$(dirname "$0")/common.sh"

chart=$assets/flaregate-$version.tgz
[[ -f $chart ]] || fail "$chart is missing. Run make release-publish first."
{
  printf '%s\n' 'apiVersion: v1' 'kind: Namespace' 'metadata:' '  name: flaregate-system'
  helm template flaregate "$chart" --namespace flaregate-system |
    sed -E '/^# Source: |^ +(helm\.sh\/[a-z-]+|app\.kubernetes\.io\/managed-by): /d'
} >"$assets/flaregate.yaml"

SYFT_CHECK_FOR_APP_UPDATE=false syft scan --quiet file:Cargo.lock --source-name flaregate --source-version "$version" \
  --output "spdx-json=$assets/flaregate_$version.spdx.json"

# Krew's manifest is of use only with every platform, so a trial with fewer has none.
export VERSION=$version REPOSITORY=${REPOSITORY:?set it to OWNER/NAME on GitHub}
missing=()
for platform in {linux,darwin}_{amd64,arm64}; do
  archive=$assets/flaregate_${version}_$platform.tar.gz
  if [[ -f $archive ]]; then export "SHA256_$platform=$(sha256sum <"$archive" | cut -c-64)"; else missing+=("$platform"); fi
done
if ((${#missing[@]} == 0)); then
  sed '/^#/d' cli/krew.yaml | envsubst >"$assets/krew.yaml"
elif [[ -n ${TAG:-} ]]; then
  fail "The plugin's archives for ${missing[*]} are missing."
else
  echo "No Krew manifest: there is no archive for ${missing[*]}." >&2
fi

cd "$assets"
rm -f checksums.txt
sha256sum -- * >"$scratch/checksums.txt"
mv "$scratch/checksums.txt" .
