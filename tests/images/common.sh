# shellcheck shell=bash
# What the scripts that build images share. The functions work in the folder $images.

target=$(realpath -m "${CARGO_TARGET_DIR:-target}")
images=$target/images

# build NAME DOCKERFILE TAG: turns the folder NAME into NAME.tar.
build() {
  local args=(--build-arg FILES=prebuilt --file "$2" --tag "$3" "$images/$1")
  rm -f "$images/$1.tar"
  if docker info &>/dev/null; then
    docker build --quiet "${args[@]}"
    docker save --output "$images/$1.tar" "$3"
  else
    local buildah=(buildah --storage-driver vfs --root "$images/storage" --runroot "$images/run")
    "${buildah[@]}" bud --quiet --pull-never --isolation chroot "${args[@]}"
    "${buildah[@]}" push --quiet "$3" "docker-archive:$images/$1.tar:$3"
  fi
}

# gather_servers FOLDER: puts what the product's Dockerfile needs into the folder flaregate.
gather_servers() {
  mkdir -p "$images/flaregate/dist"
  install -s "$1"/flaregate-{operator,webhook,proxy} "$images/flaregate/dist/"
  install -m 644 "${CA_ROOTS:-/etc/ssl/certs/ca-certificates.crt}" "$images/flaregate/dist/ca-certificates.crt"
}
