"""Runs clang-tidy on every file that the build compiles, or on those under the paths given."""

import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build"


def cuda_flags(nvcc_command: str) -> list[str]:
    """Clang does not know nvcc's options, so it gets the include paths and definitions alone."""
    words = shlex.split(nvcc_command)
    kept = [word for word in words if word.startswith(("-I", "-D"))]
    return ["-xcuda", "--cuda-host-only", "-std=c++20", "-Wno-unknown-cuda-version", f"-I{ROOT}", *kept]


def is_clean(source: Path, compile_command: str) -> bool:
    flags = ["--", *cuda_flags(compile_command)] if source.suffix == ".cu" else ["-p", str(BUILD)]
    run = subprocess.run(["clang-tidy", "--quiet", str(source), *flags], capture_output=True, text=True)
    if run.returncode != 0:
        print(run.stdout or run.stderr, flush=True)
    return run.returncode == 0


def main() -> int:
    wanted = [Path(argument).resolve() for argument in sys.argv[1:]] or [ROOT]
    database = json.loads((BUILD / "compile_commands.json").read_text())
    commands = {Path(entry["file"]).resolve(): entry["command"] for entry in database}
    sources = [
        source
        for source in commands
        if any(map(source.is_relative_to, wanted)) and not source.is_relative_to(BUILD)
    ]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        verdicts = list(pool.map(is_clean, sources, map(commands.__getitem__, sources)))
    print(f"clang-tidy: {sum(verdicts)} of {len(verdicts)} files are clean")
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
