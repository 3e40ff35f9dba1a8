name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  function:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95.0 --profile minimal --target aarch64-unknown-linux-gnu && rustup default 1.95.0
      - run: make dist ARCHES="x86_64 arm64" PROFILE=none
      - uses: actions/upload-artifact@v4
        with: {name: function, path: dist/backlog-scaler-lambda-*.zip}

  command-line:
    needs: function
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel]
    runs-on: ${{ matrix.runner }}
    # Its C library is linked in. Before glibc 2.34, a static program could not look up names by itself.
    container: ${{ startsWith(matrix.runner, 'ubuntu') && 'buildpack-deps:jammy' || '' }}
    steps:
      - if: runner.os == 'Linux'
        run: |
          curl --proto '=https' -sSf https://sh.rustup.rs | sh -s -- -y --default-toolchain none
          echo "$HOME/.cargo/bin" >> "$GITHUB_PATH"
      - uses: actions/setup-node@v4
        with: {node-version: 24}
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with: {name: function, path: dist}
      - run: rustup toolchain install 1.95.0 --profile minimal && rustup default 1.95.0
      - run: make dist ARCHES=
      - if: runner.os == 'Linux'
        run: PYTHONPATH=scripts python3 tests/static_binary.py target/release/backlog-scaler
      - uses: actions/upload-artifact@v4
        with: {name: "${{ matrix.runner }}", path: dist/*.tar.gz}

  publish:
    needs: command-line
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with: {merge-multiple: true}
      - run: shasum -a 256 backlog-scaler-* > SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --draft --generate-notes ./*
        env:
          GH_TOKEN: ${{ github.token }}
