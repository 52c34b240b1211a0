#!/bin/sh
# Links a Go that is new enough for go.mod as DIR/bin/go: the one on PATH, or else conda-forge's.
# Usage: toolchain.sh DIR
set -eu
dir=$1
cd "$(dirname "$0")"

# A Go that is too old, and can't fetch a newer one, refuses the module.
fits() { "$1" list -m >/dev/null 2>&1; }

if fits go; then
  go=go
else
  go=$dir/env/bin/go
  fits "$go" || micromamba create --yes --quiet --prefix "$dir/env" --override-channels -c conda-forge 'go>=1.26'
fi
root=$("$go" env GOROOT)
mkdir -p "$dir/bin"
ln -sf "$root/bin/go" "$root/bin/gofmt" "$dir/bin/"
