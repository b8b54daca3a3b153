"""Runs the named benchmarks, or all of them, each in a process of its own. Exits 1 if one misses a target."""

import subprocess
import sys
from pathlib import Path

NAMES = (
    "beside_peers",
    "beside_released",
    "breakdown",
    "routing",
    "layers",
    "observers",
    "text",
    "scaling",
    "endurance",
    "webhooks",
    "cluster_speed",
)

if unknown := set(sys.argv[1:]) - set(NAMES):
    sys.exit(f"no benchmark is named {', '.join(unknown)}; choose from {', '.join(NAMES)}")
missed = []
for name in sys.argv[1:] or NAMES:
    print(f"\n# {name}", flush=True)
    if subprocess.run([sys.executable, Path(__file__).with_name(f"{name}.py")]).returncode:
        missed.append(name)
sys.exit(f"missed a target: {', '.join(missed)}" if missed else 0)
