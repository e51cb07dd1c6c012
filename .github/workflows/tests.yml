name: Tests

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    defaults:
      run:
        shell: bash
    env:
      OPENBLAS_NUM_THREADS: "1"
    steps:
      - name: Keep line endings, since tests compare stored files byte for byte
        run: git config --global core.autocrlf false
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # tests/released builds the first release from history.
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      # The tests look for the three commands beside their own Python, as in a virtual environment.
      - name: Install
        run: |
          python -m venv .venv
          source .venv/*/activate
          python -m pip install -e ".[test]"
      # GitHub sets CI=true, under which a test fails if it lacks a program or the corpus.
      # These runners lack some, so such tests skip here, and .ci/run is the complete check.
      - name: Test
        run: |
          source .venv/*/activate
          CI=false python -m pytest -n auto --dist worksteal
