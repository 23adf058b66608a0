#!/bin/sh
# Installs the Debian packages that these groups need and that are missing: build, test, bench,
# arm, lint, browser, package, docs, chroot. Where that is not allowed it prints the command and fails.
# KIMI_SKIP_PACKAGES=1 skips the check, for dependencies that come from elsewhere.
set -eu
[ "${KIMI_SKIP_PACKAGES:-0}" = 0 ] || exit 0

# Any flavour of libcurl will do, and installing one removes the others.
curl=libcurl4-openssl-dev
! pkg-config --exists libcurl 2>/dev/null || curl=

packages=
for group in "$@"; do
  case $group in
    build) packages="$packages g++ cmake ninja-build pkg-config libabsl-dev libcli11-dev libfmt-dev
                     libcpp-httplib-dev libpcre2-dev libxxhash-dev nlohmann-json3-dev
                     libssl-dev $curl" ;;
    test) packages="$packages libgmock-dev libgtest-dev python3" ;;
    bench) packages="$packages libbenchmark-dev" ;;
    arm) packages="$packages g++-aarch64-linux-gnu qemu-user" ;;
    lint) packages="$packages abigail-tools ccache clang-format clang-tidy-22 git python3-venv" ;;
    browser) packages="$packages chromium fonts-dejavu-core" ;;
    package) packages="$packages dpkg-dev file" ;;
    docs) packages="$packages doxygen python3" ;;
    chroot) packages="$packages debootstrap" ;;
    *) echo "unknown package group: $group" >&2; exit 2 ;;
  esac
done

# Elsewhere, CMake will name whatever it cannot find.
command -v dpkg-query >/dev/null || exit 0

missing=
for package in $packages; do
  dpkg-query --show --showformat='${db:Status-Status}\n' "$package" 2>/dev/null |
    grep -qx installed || missing="$missing $package"
done
[ -n "$missing" ] || exit 0

sudo=
if [ "$(id -u)" != 0 ]; then
  sudo="sudo -n"
  if ! sudo -n true 2>/dev/null; then
    echo "Some packages are missing. Install them, then try again:" >&2
    echo "  sudo apt-get update && sudo apt-get install --no-install-recommends$missing" >&2
    exit 1
  fi
fi
echo "Installing$missing" >&2
# One unreachable source fails the update, yet the others may have all that is needed.
$sudo apt-get update -qq || true
# shellcheck disable=SC2086
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends $missing >/dev/null
