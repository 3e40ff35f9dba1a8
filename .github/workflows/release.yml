# Only x86_64 Linux is tested. Each other build adds its own files to the draft, and may fail or wait without harm.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  function:
    strategy:
      fail-fast: false
      matrix:
        arch: [x86_64, arm64]
    continue-on-error: ${{ matrix.arch != 'x86_64' }}
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95.0 --profile minimal && rustup default 1.95.0
      - if: matrix.arch == 'arm64'
        run: rustup target add aarch64-unknown-linux-gnu
      - run: make dist ARCHES=${{ matrix.arch }} PROFILE=none
      - uses: actions/upload-artifact@v4
        with: {name: "function-${{ matrix.arch }}", path: dist/backlog-scaler-lambda-*.zip}

  draft:
    needs: function
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
      - name: Check that the tag is the version, and take its part of the changelog
        run: |
          grep -qxF "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
          awk -v version="${GITHUB_REF_NAME#v}" '/^## / { inside = $2 == version; next } inside' CHANGELOG.md > notes.md
          test -s notes.md
      - uses: actions/download-artifact@v4
        with: {pattern: function-*, merge-multiple: true, path: dist}
      - run: make construct
      - run: shasum -a 256 backlog-scaler-* > SHA256SUMS
        working-directory: dist
      - run: gh release create "$GITHUB_REF_NAME" --draft --notes-file notes.md dist/*
        env:
          GH_TOKEN: ${{ github.token }}

  command-line:
    needs: draft
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel]
    continue-on-error: ${{ matrix.runner != 'ubuntu-24.04' }}
    # On Linux its C library is linked in. Before glibc 2.34, a static program could not look up names by itself.
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with: {pattern: function-*, merge-multiple: true, path: dist}
      - run: rustup toolchain install 1.95.0 --profile minimal && rustup default 1.95.0
      - run: make dist ARCHES=
      - if: runner.os == 'Linux'
        run: PYTHONPATH=scripts python3 tests/static_binary.py target/release/backlog-scaler
      - run: |
          archive=$(echo ./*.tar.gz)
          shasum -a 256 "$archive" > "$archive.sha256"
          gh release upload "$GITHUB_REF_NAME" "$archive" "$archive.sha256"
        working-directory: dist
        env:
          GH_TOKEN: ${{ github.token }}
