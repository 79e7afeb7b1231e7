"""`PYTHONPATH=benchmarks python -m stand_in.dry ARGUMENTS` is `python ARGUMENTS` on the dry runtime."""

import sys

from stand_in import dry

sys.exit(dry.run(*sys.argv[1:]).returncode)
