#!/usr/bin/env bash
# Pushes one image with every architecture that has an archive of the servers, and the chart that names that image.
# They go to $REGISTRY/flaregate and $REGISTRY/charts/flaregate. Log in with buildah and helm first.
# shellcheck source=release/common.sh
source "$(dirname "$0")/common.sh"

# A GitHub owner may have capitals, and an image's name may not.
registry=$(tr '[:upper:]' '[:lower:]' <<<"${REGISTRY:?set it to a host and an owner, such as ghcr.io/OWNER}")
image=$registry/flaregate
if [[ $registry =~ ^(localhost|127\.0\.0\.1)[:/] ]]; then is_plain=true has_tls=false; else is_plain=false has_tls=true; fi

buildah=(buildah --storage-driver vfs --root "$scratch/storage" --runroot "$scratch/run")
for archive in "$assets/flaregate-servers_${version}_linux_"*.tar.gz; do
  [[ -f $archive ]] || fail "$assets has no archive of the servers. Run make release-archives on Linux first."
  architecture=$(basename "${archive##*_}" .tar.gz)
  mkdir -p "$scratch/$architecture/dist"
  tar -xzf "$archive" -C "$scratch/$architecture/dist"
  "${buildah[@]}" bud --quiet --pull-never --isolation chroot --build-arg FILES=prebuilt --file Dockerfile \
    --platform "linux/$architecture" --manifest flaregate \
    --label "org.opencontainers.image.version=$version" \
    --label "org.opencontainers.image.source=https://github.com/${REPOSITORY:?set it to OWNER/NAME on GitHub}" \
    "$scratch/$architecture"
done
"${buildah[@]}" manifest push --quiet --all --tls-verify="$has_tls" --digestfile "$scratch/digest" flaregate "docker://$image:$version"
echo "$image@$(<"$scratch/digest")" >"$assets/image.txt"
# Layers belong to other users where Buildah runs without root.
"${buildah[@]}" rmi --all --force >/dev/null

cp -R charts/flaregate "$scratch/chart"
sed -i "s|^  repository: localhost/flaregate$|  repository: $image|" "$scratch/chart/values.yaml"
grep -qxF "  repository: $image" "$scratch/chart/values.yaml" || fail "values.yaml has no image.repository to replace."
helm package "$scratch/chart" --version "$version" --app-version "$version" --destination "$assets"
helm push --plain-http="$is_plain" "$assets/flaregate-$version.tgz" "oci://$registry/charts"
