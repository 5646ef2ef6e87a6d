name: wheels

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  native:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { runner: ubuntu-24.04, target: x86_64 }
          - { runner: ubuntu-24.04-arm, target: aarch64 }
          - { runner: macos-15, target: universal2-apple-darwin }
          - { runner: windows-2025, target: x64 }
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: PyO3/maturin-action@v1
        with:
          target: ${{ matrix.target }}
          manylinux: "2_28"
          args: --release --locked --out dist
      - name: Read a sample with the wheel
        shell: bash
        env:
          TFWIRE_BACKEND: native
        run: |
          python -m pip install --no-index --find-links dist tfwire
          python -m tfwire info --strict samples
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ matrix.target }}
          path: dist

  pure:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Build the sdist and the pure wheel, and read a sample
        env:
          TFWIRE_BUILD: pure
        run: |
          python -m pip install build
          python -m build
          python -m pip install --no-index --find-links dist tfwire
          python -m tfwire info --strict samples/convnet
      - uses: actions/upload-artifact@v4
        with:
          name: pure-wheel-and-sdist
          path: dist
