name: Release

# A tag publishes. Started by hand, it only builds.
on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test:
    uses: ./.github/workflows/ci.yml

  build:
    strategy:
      matrix:
        include:
          - { runner: ubuntu-22.04, target: x86_64-unknown-linux-gnu }
          - { runner: ubuntu-22.04-arm, target: aarch64-unknown-linux-gnu }
          - { runner: macos-15-intel, target: x86_64-apple-darwin }
          - { runner: macos-15, target: aarch64-apple-darwin }
    runs-on: ${{ matrix.runner }}
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup toolchain install 1.95.0 --profile minimal && rustup default 1.95.0
      - uses: actions/setup-python@v6
        with:
          python-version: "3.10"
      - name: Build the command
        run: |
          cargo build --locked --release -p thinkfn-cli
          mkdir binaries
          tar -czf "binaries/thinkfn-$TARGET.tar.gz" LICENSE -C target/release thinkfn
      - name: Build the wheel
        uses: PyO3/maturin-action@v1
        with:
          target: ${{ matrix.target }}
          rust-toolchain: 1.95.0
          manylinux: "2_28"
          args: --release --out dist
      - name: Try both
        run: |
          tar -xzf binaries/*.tar.gz thinkfn && ./thinkfn --version
          python -m pip install --no-index dist/*.whl
          examples/crew/demo
      - name: Build the source package
        if: matrix.target == 'x86_64-unknown-linux-gnu'
        run: pipx run maturin sdist --out dist
      - uses: actions/upload-artifact@v5
        with:
          name: ${{ matrix.target }}
          path: |
            binaries
            dist

  publish:
    if: github.ref_type == 'tag'
    needs: [test, build]
    runs-on: ubuntu-24.04
    environment: release
    permissions:
      contents: write
      # Both registries trust this workflow's identity, so no token is stored.
      id-token: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup toolchain install 1.95.0 --profile minimal && rustup default 1.95.0
      - name: Check that the tag is the version
        run: cargo pkgid thinkfn | grep -E "[#@]${GITHUB_REF_NAME#v}\$"
      - uses: actions/download-artifact@v6
        with:
          path: ${{ runner.temp }}/built
          merge-multiple: true
      - name: Check the crates, before anything is published
        run: cargo publish --workspace --locked --dry-run
      - id: crates
        uses: rust-lang/crates-io-auth-action@v1
      - run: cargo publish --workspace --locked --no-verify
        env:
          CARGO_REGISTRY_TOKEN: ${{ steps.crates.outputs.token }}
      - run: mv "$RUNNER_TEMP/built/dist" dist
      - uses: pypa/gh-action-pypi-publish@release/v1
      - run: gh release create "$GITHUB_REF_NAME" "$RUNNER_TEMP"/built/binaries/* --verify-tag --notes "See CHANGELOG.md."
        env:
          GH_TOKEN: ${{ github.token }}
