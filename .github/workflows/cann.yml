# Compiles the kernels with CANN's own compiler for each supported release and SoC. It needs no NPU.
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
        cann: [8.5.0, 9.0.0, 9.1.0]
        soc: [910b, a3, "950"]
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
        exclude:
          - { cann: 8.5.0, soc: "950" }
        # The Python in each release's images, which is part of their tags, and a torch that its torch_npu takes.
        include:
          - { cann: 8.5.0, python: "3.11", torch: 2.9.0 }
          - { cann: 9.0.0, python: "3.11", torch: 2.9.0 }
          - { cann: 9.1.0, python: "3.12", torch: 2.12.0 }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    container: ${{ vars.CANN_IMAGE || 'quay.io/ascend/cann' }}:${{ matrix.cann }}-${{ matrix.soc }}-ubuntu22.04-py${{ matrix.python }}
    env:
      ASCEND_KERNELS_BUILD: npu
      ASCEND_KERNELS_SOC: ${{ matrix.soc }}
    steps:
      - uses: actions/checkout@v4
      # The images have no torch, and the native module is built against the installed one.
      - name: Install torch
        env:
          # torch_npu needs the CPU build of torch, which on x86-64 is not pip's default.
          PIP_EXTRA_INDEX_URL: ${{ vars.TORCH_CPU_INDEX }}
        run: python3 -m pip install torch==${{ matrix.torch }}
      - name: Build a wheel
        shell: bash
        run: |
          # shellcheck source=/dev/null
          source /usr/local/Ascend/ascend-toolkit/set_env.sh
          # Without a driver, these stubs satisfy the linker.
          LD_LIBRARY_PATH="$ASCEND_HOME_PATH/$(uname -m)-linux/devlib:$LD_LIBRARY_PATH"
          export LD_LIBRARY_PATH
          python3 -m pip wheel --verbose --no-deps --wheel-dir dist .
          python3 -m zipfile --list dist/*.whl | grep libascend_kernels_npu.so
          python3 -m zipfile --list dist/*.whl | grep '_native\..*\.so'
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-cann${{ matrix.cann }}-torch${{ matrix.torch }}-${{ matrix.soc }}-${{ runner.arch }}
          path: dist/*.whl
