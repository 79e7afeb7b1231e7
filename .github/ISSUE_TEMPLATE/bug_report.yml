name: Bug report
description: A wrong result, an error, a failed build or a slow call
labels: [bug]
body:
  - type: textarea
    id: problem
    attributes:
      label: What happened?
      description: Say what you expected too, and paste any error in full. For a failed build, paste the end of `pip install -v .`.
    validations:
      required: true
  - type: textarea
    id: reproducer
    attributes:
      label: A short script that shows it
      description: Keep the tensors' shapes, strides and dtypes, because they choose the kernel.
      render: python
  - type: textarea
    id: info
    attributes:
      label: Output of `python -m ascend_kernels info`
      description: >-
        If `import torch` fails, put `TORCH_DEVICE_BACKEND_AUTOLOAD=0` before the command. If the package did not
        build, give `npu-smi info` and your CANN, torch and Python versions instead.
      render: text
    validations:
      required: true
  - type: textarea
    id: selftest
    attributes:
      label: Output of `python -m ascend_kernels selftest`
      description: Run it on the machine that has the problem. If it cannot run, say so.
      render: text
    validations:
      required: true
