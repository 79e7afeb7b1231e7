# The whole suite that needs no NPU, at both ends of the supported range.
name: CPU

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { runner: ubuntu-24.04, python: "3.11", torch: "2.13.0", command: .ci/run }
          - { runner: ubuntu-24.04-arm, python: "3.12", torch: "2.13.0", command: make test }
          - runner: ubuntu-24.04
            python: "3.10"
            torch: "2.7.1"
            command: make test PYTEST_ARGS="-n 2 -m 'not slow and not torch_npu'"
          - { runner: ubuntu-24.04, python: "3.11", torch: "2.13.0", command: make sanitize }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    env:
      TORCH: ${{ matrix.torch }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - name: Install torch's CPU build, the only one that torch_npu accepts
        run: |
          python -m venv .venv
          pipx run uv pip install --python .venv --torch-backend cpu "torch==$TORCH"
      - run: ${{ matrix.command }}
