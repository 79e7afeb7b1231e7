"""`python -m ascend_kernels`."""

import sys

from ascend_kernels._cli import main

sys.exit(main())
