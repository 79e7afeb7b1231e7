"""Stands in for CANN's compiler. The library that it writes is a JSON record of how it was called.

Given STAND_IN_COMPILE, a JSON command for the host compiler, it instead compiles the source, with each
`kernel<<<...>>>` turned into a call that kernels.h in this directory defines.
"""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

arguments = sys.argv[1:]
record = json.dumps({"arguments": arguments, "home": os.environ["ASCEND_HOME_PATH"]})
output = Path(arguments[arguments.index("-o") + 1])

if "STAND_IN_COMPILE" not in os.environ:
    output.write_text(record)
    sys.exit()

[source] = (Path(a) for a in arguments if a.endswith(".asc"))
[arch] = (a.removeprefix("--npu-arch=dav-") for a in arguments if a.startswith("--npu-arch="))
translated = output.with_suffix(".cpp")
translated.write_text(
    re.sub(
        r"(Entry##pointers<(\w+), [^>]*>)<<<(.*?)>>>",
        rf"stand_in::Launcher<decltype(\1)>{{k_##\2, #\2, {arch}, \3}}",
        source.read_text(),
        flags=re.S,
    )
)
options = [a for a in arguments if a.startswith(("-I", "-D"))]
compiler, *rest = json.loads(os.environ["STAND_IN_COMPILE"])
sys.exit(subprocess.run([compiler, translated, *options, *rest, "-o", output]).returncode)
