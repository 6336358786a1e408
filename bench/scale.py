"""Times sousa's commands on large inputs, and measures their memory: scale.py DIR [CASE...]

Memory is the peak resident size of the command, plus that of each supervisor that it starts. Needs GNU time.
"""

import contextlib
import re
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path

from harness import SOUSA, Run, children, workflow

SH = "interpreter: sh"


def loop(n: int) -> str:
    return f"""tasks:
  list: {{shell: 'echo items=$(seq -s, {n}) >> $SOUSA_OUTPUT'}}
  each: {{after: list, for_each: '${{items}}', shell: {{script: ': ${{item}}', {SH}}}}}"""


def relay(n: int) -> str:
    """A chain in which every task has a condition, reads a time and an output, prints, and sets an output."""
    script = "echo ${day} ${n}; echo n=$((n + 1)) >> $SOUSA_OUTPUT"
    step = "  s{}: {{after: [{}], when: n >= 0, shell: {{script: '{}', " + SH + "}}}}\n"
    tasks = "".join(step.format(i, f"s{i - 1}" if i else "", script) for i in range(n))
    return f"params: {{n: 0, day: '$[yyyyMMdd-1]'}}\ntasks:\n{tasks}"


def printing(size: int) -> str:
    return f"tasks: {{t: {{shell: 'head -c {size} <(yes a line of an ordinary length in the log of a task)'}}}}"


CASES: dict[str, tuple[Callable[[int], str], list[int]]] = {
    "chain": (lambda n: workflow("chain", n), [10_000, 100_000]),
    "fan-out": (lambda n: workflow("fan-out", n), [10_000, 100_000]),
    "for_each": (loop, [10_000, 100_000]),
    "relay": (relay, [10_000, 100_000]),
    "bytes printed": (printing, [1_000_000, 5_000_000_000]),
}
COMMANDS = ["check w.yaml", "plan w.yaml", "run w.yaml", "show last", "why last", "logs last"]


def measure(run: Run, command: str) -> str:
    # GNU time is small. A peak read here, after a fork of Python, would never be below Python's own.
    start = time.perf_counter()
    process = run.popen(["time", "-f", "%M", "-o", "peak", SOUSA, *command.split()], stdout=subprocess.DEVNULL)
    supervisors: dict[int, int] = {}
    ended = threading.Event()

    def sample() -> None:
        while not ended.wait(0.002 if time.perf_counter() - start < 0.05 else 0.25):
            for pid in (child for sousa in children(process.pid) for child in children(sousa)):
                with contextlib.suppress(OSError):
                    status = Path(f"/proc/{pid}/status").read_text()
                    if peak := re.match(r"Name:\tsousa-supervise\n.*VmHWM:\s+(\d+)", status, re.S):
                        supervisors[pid] = int(peak[1])

    threading.Thread(target=sample).start()
    code = process.wait()
    seconds = time.perf_counter() - start
    ended.set()
    if code != 0:
        sys.exit(f"sousa {command} failed; see {run.log.name}")
    kib = int((run.dir / "peak").read_text()) + sum(supervisors.values())
    return f"{seconds:.2f} s, {kib * 1024 / 1e6:.0f} MB"


def main(folder: Path, names: list[str]) -> None:
    print(f"| | {' | '.join(command.split()[0] for command in COMMANDS)} |\n|{' --- |' * (len(COMMANDS) + 1)}")
    for name in names:
        make, sizes = CASES[name]
        for size in sizes:
            run = Run(folder / "sousa")
            run.env["SOUSA_HOME"] = str(run.dir / "home")
            (run.dir / "w.yaml").write_text(make(size))
            print(f"| {name}, {size:,} | {' | '.join(measure(run, command) for command in COMMANDS)} |", flush=True)
            run.stop()
            shutil.rmtree(run.dir)


if __name__ == "__main__":
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(CASES):
        sys.exit(__doc__)
    main(Path(sys.argv[1]).resolve(), sys.argv[2:] or list(CASES))
