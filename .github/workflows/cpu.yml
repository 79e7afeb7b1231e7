# The whole suite that needs no NPU: on the oldest and the newest torch, and each week on PyTorch's nightly.
name: CPU

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 3 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { runner: ubuntu-24.04, python: "3.11", torch: "2.13.0", command: .ci/run }
          - runner: ubuntu-24.04
            python: "3.10"
            torch: "2.7.1"
            command: make test PYTEST_ARGS="-n 2 -m 'not slow and not torch_npu'"
          # torch_npu's release for torch 2.14.1 has another number.
          - { runner: ubuntu-24.04, python: "3.12", torch: "2.14.1", command: make test TORCH_NPU=2.14.0 }
          - { runner: ubuntu-24.04-arm, python: "3.12", torch: "2.13.0", command: make test }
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

  # An early warning. No torch_npu exists for it.
  nightly:
    if: github.event_name == 'schedule' || github.event_name == 'workflow_dispatch'
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install --pre torch --index-url https://download.pytorch.org/whl/nightly/cpu
      - run: pip install 'setuptools>=77' 'pybind11>=3' 'cmake>=3.24' ninja
      - run: pip install --no-build-isolation --editable '.[test]'
      - run: python -m ascend_kernels selftest
      - if: ${{ !cancelled() }}
        run: python -m pytest -n 2 -m 'not slow and not torch_npu'
