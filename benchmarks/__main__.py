import compileall
import os
import sys
import time
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

NAMES = (
    *("relay", "crowd", "transports", "memory", "pacing"),
    *("commands", "audit", "shaping", "plugin", "sweeps", "viewer", "growth"),
)

# An installed copy has its bytecode, whatever this environment says about writing it.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
for package in ("ssetape", "proxy", "replay"):
    compileall.compile_dir(Path(__file__).parent.parent / package, quiet=1)

for name in sys.argv[1:] or NAMES:
    if name not in NAMES:
        sys.exit(f"choose from: {' '.join(NAMES)}")
    module = import_module(f"benchmarks.{name}")
    print(f"\n## {name}", flush=True)
    started = time.monotonic()
    with TemporaryDirectory(prefix="ssetape-bench-") as folder:
        os.chdir(folder)
        module.run()
    print(f"({time.monotonic() - started:.0f} s)", flush=True)
