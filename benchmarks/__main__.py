import os
import sys
from importlib import import_module
from tempfile import TemporaryDirectory

NAMES = ("relay", "memory", "pacing", "commands", "audit", "plugin", "viewer")

for name in sys.argv[1:] or NAMES:
    if name not in NAMES:
        sys.exit(f"choose from: {' '.join(NAMES)}")
    module = import_module(f"benchmarks.{name}")
    print(f"\n## {name}", flush=True)
    with TemporaryDirectory(prefix="ssetape-bench-") as folder:
        os.chdir(folder)
        module.run()
