#!/usr/bin/env bash
# The last steps of `make conformance`, which gives the path of conformance-setup in SETUP. Arguments go to the suite.
set -euo pipefail
cd "$(dirname "$0")"
export GOTOOLCHAIN=auto CGO_ENABLED=0

# The experimental channel has HTTPRoute's retries.
go mod download sigs.k8s.io/gateway-api
crds=$(go list -m -f '{{.Dir}}' sigs.k8s.io/gateway-api)/config/crd/experimental
for crd in "$crds"/gateway.networking.k8s.io_*s.yaml; do
  [[ $crd == *_vap_* ]] || kubectl apply --server-side --force-conflicts --filename "$crd"
done

"$SETUP"
version=$(sed -n 's/^appVersion: *"\?\([^"]*\).*/\1/p' ../../charts/flaregate/Chart.yaml)
go test -trimpath -v -count=1 -timeout=1h . -args --report-output=report.yaml --version="$version" "$@"
