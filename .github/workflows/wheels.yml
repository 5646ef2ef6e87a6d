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
      - name: Test the wheel
        shell: bash
        env:
          TFWIRE_BACKEND: native
        run: |
          python -m pip install --upgrade pip
          python -m pip install --group build --group test "$(echo dist/*.whl)[all]"
          python -m pytest -q -n 2 --dist loadfile -m "not interop and not browser"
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
          python-version: "3.x"
      - name: Build the sdist and the pure wheel, and test that on the newest Python
        run: |
          python -m pip install --upgrade pip build
          TFWIRE_BUILD=pure python -m build
          python -m pip install --group build --group test "$(echo dist/*.whl)[all]"
          TFWIRE_BACKEND=pure python -m pytest -q -n 2 --dist loadfile -m "not interop and not browser"
      - uses: actions/upload-artifact@v4
        with:
          name: pure-wheel-and-sdist
          path: dist

  publish:
    if: startsWith(github.ref, 'refs/tags/v')
    needs: [native, pure]
    runs-on: ubuntu-24.04
    # PyPI must list this workflow and environment as the project's trusted publisher.
    environment: pypi
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - name: Check that the tag names this version
        run: test -f "dist/tfwire-${GITHUB_REF_NAME#v}.tar.gz"
      - uses: pypa/gh-action-pypi-publish@release/v1
