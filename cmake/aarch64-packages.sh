#!/bin/sh
# Unpacks Debian's arm64 builds of the libraries under build/aarch64-root. It installs nothing.
set -eu
script=$(realpath "$0")
root=$(dirname "$(dirname "$script")")/build/aarch64-root
! cmp -s "$0" "$root/complete" || exit 0

rm -rf "$root"
mkdir -p "$root/apt/partial"
cd "$root/apt"
apt() {
  apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o APT::Sandbox::User="$(id -un)" \
    -o Dir::State::Lists="$PWD" -o Dir::Cache="$PWD" "$@"
}
# One unreachable source fails the update, yet the others may have all that is needed.
apt update || true
apt download '^libabsl(-dev|[0-9]+)$' libfmt-dev libgmock-dev libgtest-dev libpcre2-8-0 \
  libpcre2-dev libxxhash-dev nlohmann-json3-dev
for package in ./*.deb; do dpkg-deb --extract "$package" "$root"; done
cd "$root"
rm -r apt
cp "$script" complete  # So that a change to the list unpacks it again.
