# Compiles the kernels with CANN's own compiler for each SoC. It needs no NPU.
name: CANN build

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  wheel:
    strategy:
      fail-fast: false
      matrix:
        soc: [910b, a3, "950"]
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    container: ${{ vars.CANN_IMAGE || 'ascendai/cann' }}:9.1.0-${{ matrix.soc }}-ubuntu22.04-py3.12
    env:
      ASCEND_KERNELS_BUILD: npu
      ASCEND_KERNELS_SOC: ${{ matrix.soc }}
    steps:
      - uses: actions/checkout@v4
      - name: Build a wheel
        shell: bash
        run: |
          # shellcheck source=/dev/null
          source /usr/local/Ascend/cann/set_env.sh
          # Without a driver, these stubs satisfy the linker.
          LD_LIBRARY_PATH="$ASCEND_HOME_PATH/$(uname -m)-linux/devlib:$LD_LIBRARY_PATH"
          export LD_LIBRARY_PATH
          python3 -m pip wheel --verbose --no-deps --wheel-dir dist .
          python3 -m zipfile --list dist/*.whl | grep libascend_kernels_npu.so
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ matrix.soc }}-${{ runner.arch }}
          path: dist/*.whl
