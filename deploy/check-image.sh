#!/bin/sh
# Build the Dockerfile without a container engine or a registry, and run the demo in the image as its user.
# Needs root, buildah and debootstrap. Debian with its own Python 3.11 stands in for the base image.
set -eu
cd "$(dirname "$0")/.."

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
chmod 755 "$scratch"
export BUILDAH_ISOLATION=chroot
buildah() { command buildah --root "$scratch/images" --runroot "$scratch/run" --storage-driver vfs "$@"; }

debootstrap --variant=minbase --include=python3,python3-venv,ca-certificates bookworm "$scratch/debian" >/dev/null
base=$(buildah from scratch)
buildah add --quiet "$base" "$scratch/debian" /
buildah commit --quiet --rm "$base" localhost/debian-python

# pip trusts what this machine trusts, so that a company's mirror works.
buildah build --pull-never --volume /etc/ssl/certs:/etc/ssl/certs:ro \
    --build-arg BASE=localhost/debian-python --file deploy/Dockerfile --tag localhost/fairgate .

container=$(buildah from --pull-never localhost/fairgate)
test "$(buildah run "$container" -- id -u)" = 10001
buildah run "$container" -- fairgate demo
buildah run "$container" -- fairgate -C fairgate-demo verify
