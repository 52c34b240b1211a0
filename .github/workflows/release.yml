# Builds dist/ for each platform. A tag such as v0.1.0 also drafts a GitHub release. Nothing goes to a registry.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  dist:
    strategy:
      fail-fast: false
      matrix:
        # Linux builds in an old image, so that its binaries run with glibc 2.28.
        include:
          - { runner: ubuntu-24.04, image: "quay.io/pypa/manylinux_2_28_x86_64" }
          - { runner: ubuntu-24.04-arm, image: "quay.io/pypa/manylinux_2_28_aarch64" }
          - { runner: macos-15 }
          - { runner: macos-15-intel }
          - { runner: windows-2025 }
    runs-on: ${{ matrix.runner }}
    container: ${{ matrix.image }}
    timeout-minutes: 60
    env:
      # Set for cargo and maturin alike, so that they share one build.
      MACOSX_DEPLOYMENT_TARGET: "11.0"
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 20
      - if: ${{ !matrix.image }}
        uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - if: ${{ matrix.image }}
        run: echo /opt/python/cp312-cp312/bin >> "$GITHUB_PATH"
      - uses: dtolnay/rust-toolchain@master
        with:
          toolchain: "1.95"
      - name: Check the version
        run: |
          node packaging/version.js --check
          version=$(node -p 'require("./package.json").version')
          if [ "$GITHUB_REF_TYPE" = tag ] && [ "$GITHUB_REF_NAME" != "v$version" ]; then
            echo "The tag $GITHUB_REF_NAME is not v$version" >&2
            exit 1
          fi
      # The steps of make dist, as Windows has no make.
      - run: python -m pip install -r packaging/requirements.txt
      - run: cargo build --locked --release -p mm -p mm-ffi
      - run: node packaging/dist.js target/release
      - name: Install the wheel
        run: |
          python -m pip install --no-index dist/*.whl
          python -c 'import minime; minime.Agent().close()'
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: dist

  draft:
    if: github.ref_type == 'tag'
    needs: dist
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          path: artifacts
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          # Every platform packs the same npm client; Linux's copy is kept.
          mkdir dist
          for folder in artifacts/windows-* artifacts/macos-* artifacts/ubuntu-*; do cp "$folder"/* dist; done
          (cd dist && sha256sum -- * > ../SHA256SUMS)
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --notes "See CHANGELOG.md." dist/* SHA256SUMS
