#!/bin/sh
# Installs the missing Debian or Ubuntu packages of a group: build, test, ci or slow. Where it cannot, it
# says what is needed.
set -eu

case ${1:-} in
  build) packages="g++ cmake ninja-build ccache libabsl-dev libeigen3-dev libhwy-dev libopenblas-dev
                   nlohmann-json3-dev libdlpack-dev libgtest-dev libgmock-dev libbenchmark-dev zlib1g-dev libzip-dev
                   libopenmpi-dev openmpi-bin" ;;
  test) packages="dataset-fashion-mnist pkg-config" ;;
  ci) packages="make git clang libclang-rt-dev clang-format clang-tidy python3-dev python3-venv
                liblammps-dev" ;;
  slow) packages="g++-11 g++-aarch64-linux-gnu qemu-user" ;;
  *) echo "usage: $0 build|test|ci|slow" >&2; exit 2 ;;
esac

if ! command -v dpkg-query >/dev/null || ! command -v apt-get >/dev/null; then
  # shellcheck disable=SC2086
  echo "This is not Debian or Ubuntu. Make sure that you have the equivalents of:" $packages >&2
  exit 0
fi

missing=
for package in $packages; do
  dpkg-query -W -f '${Status}\n' "$package" 2>/dev/null | grep -q 'ok installed' ||
    missing="$missing $package"
done
[ -n "$missing" ] || exit 0

as_root=
if [ "$(id -u)" -ne 0 ]; then
  # Without a terminal, sudo must not wait for a password.
  if command -v sudo >/dev/null && { sudo -n true 2>/dev/null || { [ -t 0 ] && sudo -v; }; }; then
    as_root=sudo
  else
    printf 'Packages are missing. As root, run:\n  apt-get update && apt-get install%s\n' "$missing" >&2
    exit 1
  fi
fi

echo "Installing:$missing"
$as_root apt-get update -qq || true
# shellcheck disable=SC2086
$as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing
