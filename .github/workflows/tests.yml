# The README's test command on the three real systems. actionlint accepts this file, but it has never been run.
name: tests

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  tests:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"

      - name: Install bubblewrap, and let it make namespaces
        if: runner.os == 'Linux'
        run: |
          sudo apt-get update -qq
          sudo apt-get install -y -qq bubblewrap
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0

      - name: Install GNU sed and coreutils, in which the tests write their commands
        if: runner.os == 'macOS'
        run: |
          brew install gnu-sed coreutils
          for package in gnu-sed coreutils; do echo "$(brew --prefix "$package")/libexec/gnubin"; done >> "$GITHUB_PATH"

      - name: Test
        if: runner.os != 'Windows'
        run: python3 -m venv .venv && .venv/bin/pip install -q -e '.[test]' && .venv/bin/pytest

      - name: Test on Windows
        if: runner.os == 'Windows'
        run: python -m venv .venv; .venv\Scripts\pip install -q -e ".[test]"; .venv\Scripts\pytest
