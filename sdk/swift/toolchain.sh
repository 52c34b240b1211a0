#!/bin/sh
# Swift for the tests: the one on PATH, or else Debian 13's, unpacked in FOLDER. The host is left as it is.
#
#   toolchain.sh FOLDER install         Makes sure that there is one
#   toolchain.sh FOLDER check           Fails unless there is one that works
#   toolchain.sh FOLDER swift ARGS...   Runs swift
#   toolchain.sh FOLDER test            Runs the tests that have been built in FOLDER/build, on the host
#   toolchain.sh FOLDER run PROGRAM...  Runs a program that has been built, on the host
set -eu

home=$1
action=$2
shift 2
root=$home/debian-13
prefix=usr/libexec/swift

fail() {
  echo "$1" >&2
  exit 1
}

# Debian 13's programs need a newer C library than the host may have, so they go through their own loader.
run() {
  libraries=$root/usr/lib/$(uname -m)-linux-gnu
  exec "$libraries"/ld-linux-*.so.? --library-path "$libraries:$root/$prefix/lib/swift/linux" "$@"
}

# The compiler starts further programs by their paths, so it sees the unpacked /usr in place of the host's.
swift_in_root() {
  run "$root/usr/bin/bwrap" --die-with-parent --dev-bind / / --bind "$root/usr" /usr \
    --bind "$PWD" "$PWD" --bind "$home" "$home" --setenv PATH "/$prefix/bin:/usr/bin" swift "$@"
}

# An apt with a state of its own, which takes nothing to be installed and so fetches every dependency.
apt() {
  apt-get -qq -o Dir::Etc::SourceList="$work/sources.list" -o Dir::Etc::SourceParts=/dev/null \
    -o Dir::State::Lists="$work/lists" -o Dir::State::status=/dev/null -o Dir::Cache="$work" \
    -o APT::Sandbox::User="$(id -un)" -o Acquire::Retries=3 -o Acquire::Languages=none "$@"
}

# The debugger, the language server, static libraries and the like are half of the toolchain's size.
unpack() {
  dpkg-deb --fsys-tarfile "$1" | tar -x -C "$work/root" --exclude='*lldb*' --exclude='*sourcekit*' \
    --exclude=clangd --exclude=docc --exclude='libLTO*' --exclude=swift_static --exclude=embedded \
    --exclude=./usr/share/doc
}

install() {
  keyring=/usr/share/keyrings/debian-archive-keyring.gpg
  if ! command -v apt-get >/dev/null || [ ! -f $keyring ]; then
    fail "Swift 6 is not on PATH, and fetching it takes apt-get and debian-archive-keyring."
  fi
  mkdir -p "$home"
  exec 9>"$home/install.lock"
  flock 9
  [ ! -d "$root" ] || return 0

  # Only a finished root gets its name, so an interrupted install is simply done again.
  work=$home/partial
  rm -rf "$work"
  mkdir -p "$work/lists/partial" "$work/archives/partial" "$work/root"
  echo "Fetching Swift into $root"
  mirror=${DEBIAN_MIRROR:-$(apt-get update --print-uris | sed -n "s|^'\(.*/debian\)/dists/.*|\1|p" | head -n 1)}
  [ -n "$mirror" ] || fail "apt has no Debian mirror here; name one in DEBIAN_MIRROR."
  echo "deb [signed-by=$keyring target=Packages] $mirror trixie main" >"$work/sources.list"
  apt update --error-on=any
  apt install --yes --download-only --no-install-recommends swiftlang libc6-dev libstdc++-14-dev bubblewrap dash git
  for package in "$work"/archives/*.deb; do unpack "$package"; done
  mv "$work/root" "$root"
  rm -rf "$work"
}

if command -v swift >/dev/null; then
  case $action in
  install | check) swift --version 2>&1 | grep -Eq 'Swift version ([6-9]|[1-9][0-9])\.' || fail "swift is older than 6." ;;
  swift) exec swift "$@" ;;
  test) exec swift test --skip-build --disable-xctest --scratch-path "$home/build" ;;
  run) exec "$@" ;;
  *) fail "There is no action $action." ;;
  esac
else
  case $action in
  install) [ -d "$root" ] || install ;;
  check) [ -d "$root" ] && swift_in_root --version >/dev/null ;;
  swift) swift_in_root "$@" ;;
  test) run "$home/build/debug/mini-mePackageTests.xctest" --testing-library swift-testing ;;
  run) run "$@" ;;
  *) fail "There is no action $action." ;;
  esac
fi
