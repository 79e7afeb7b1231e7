# Tests and benchmark on a chip. The runner needs the label "ascend", CANN, and a python3 with torch_npu.
# Pull requests do not start it, because it would run their code on that machine.
name: NPU

on:
  push:
    branches: [main]
  workflow_dispatch:

permissions:
  contents: read

concurrency: npu

jobs:
  test:
    # Set the repository variable once a runner exists; without one the job would wait for a day.
    if: vars.HAS_NPU_RUNNER == 'true' || github.event_name == 'workflow_dispatch'
    runs-on: [self-hosted, linux, ascend]
    timeout-minutes: 90
    env:
      ASCEND_KERNELS_BUILD: npu
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - name: Give every later step CANN's environment
        run: echo "BASH_ENV=${ASCEND_HOME_PATH:-/usr/local/Ascend/cann}/set_env.sh" >> "$GITHUB_ENV"
      - run: make build
      - run: .venv/bin/python -m ascend_kernels selftest --device npu
      - run: make test PYTEST_ARGS="--device npu tests/ops"
      - run: make bench
      - uses: actions/upload-artifact@v4
        with:
          name: benchmark
          path: benchmarks/results/
