"""A scratch folder, and the processes that a benchmark starts in it."""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

HERE = Path(__file__).resolve().parent
SOUSA = HERE.parent / "target/release/sousa"
SLOTS = 8

T = TypeVar("T")
# Runs a graph of this shape ("chain" or "fan-out") and size, and gives the seconds that it took.
Go = Callable[[str, int], float]


def workflow(shape: str, n: int) -> str:
    """A sousa workflow with the same children as the peers start."""
    step = '  s{}:\n    shell: {{script: "true", interpreter: sh}}\n'
    after = "    after: [s{}]\n" if shape == "chain" else ""
    return "tasks:\n" + "".join(step.format(i) + (after.format(i - 1) if i else "") for i in range(n))


def free_port() -> int:
    with socket.socket() as s:
        s.bind(("127.0.0.1", 0))
        return int(s.getsockname()[1])


def children(pid: int) -> list[int]:
    with contextlib.suppress(OSError):
        return [
            int(child) for file in Path(f"/proc/{pid}/task").glob("*/children") for child in file.read_text().split()
        ]
    return []


def family(roots: Iterable[int]) -> list[int]:
    """The given process ids and all their descendants."""
    found = list(roots)
    for pid in found:
        found += children(pid)
    return found


class Run:
    """A state folder and the processes started in it."""

    def __init__(self, home: Path) -> None:
        home.mkdir(parents=True, exist_ok=True)
        self.home = home
        self.bin = home / "venv/bin"
        self.dir = Path(tempfile.mkdtemp(prefix="run-", dir=home))
        self.dir.chmod(0o755)
        self.log = (self.dir / "log").open("a")
        # A bare environment: the caller's own peer settings must not leak in.
        self.env = {
            "PATH": f"{self.bin}:{os.environ['PATH']}",
            "HOME": str(self.dir),
            "LANG": "C.UTF-8",
            "DO_NOT_TRACK": "1",
        }
        self.procs: list[subprocess.Popen[Any]] = []
        self.database: subprocess.Popen[Any] | None = None
        # When the first of the contender's own processes was started.
        self.started: float | None = None

    def call(self, *argv: str | Path, **kw: Any) -> float:
        """Runs a command to its end, and gives the seconds that it took."""
        start = time.perf_counter()
        subprocess.run(argv, env=self.env, cwd=self.dir, stdout=self.log, stderr=self.log, check=True, **kw)
        return time.perf_counter() - start

    def popen(self, argv: Iterable[str | Path], **kw: Any) -> subprocess.Popen[Any]:
        kw = {"stdin": subprocess.DEVNULL, "stdout": self.log, **kw}
        return subprocess.Popen(list(argv), env=self.env, cwd=self.dir, stderr=self.log, start_new_session=True, **kw)

    def spawn(self, *argv: str | Path, **kw: Any) -> subprocess.Popen[Any]:
        self.started = self.started or time.perf_counter()
        self.procs.append(self.popen(argv, **kw))
        return self.procs[-1]

    def memory(self) -> float:
        """MiB that all its processes hold, its database's too, with the pages that they share counted once."""
        roots = [proc.pid for proc in [self.database, *self.procs] if proc and proc.poll() is None]
        kib = 0
        for pid in family(roots):
            with contextlib.suppress(OSError):
                lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
                kib += sum(int(line.split()[1]) for line in lines if line.startswith("Pss:"))
        return kib / 1024

    def wait(self, probe: Callable[[], T], every: float = 0.02) -> T:
        while True:
            with contextlib.suppress(OSError):
                if value := probe():
                    return value
            for proc in filter(None, [self.database, *self.procs]):
                if proc.poll() is not None:
                    raise RuntimeError(f"{proc.args!r} exited with {proc.returncode}")
            time.sleep(every)

    def postgres(self) -> str:
        """Start a private PostgreSQL with default durability; return user@host:port/db."""
        initdb = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
        if not initdb:
            raise RuntimeError("PostgreSQL's initdb is not on PATH")
        pg, data, port = Path(initdb).resolve().parent, self.dir / "pg", str(free_port())
        data.mkdir()
        owner: dict[str, Any] = {}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            owner = {"user": "nobody"}
            shutil.chown(data, "nobody")
        self.call(pg / "initdb", "-D", data, "-U", "bench", "-A", "trust", "-E", "UTF8", "--no-sync", **owner)
        self.database = self.popen([pg / "postgres", "-D", data, "-h", "127.0.0.1", "-p", port, "-k", ""], **owner)
        ready: list[str | Path] = [
            pg / "pg_isready",
            "-q",
            "-h",
            "127.0.0.1",
            "-p",
            port,
            "-U",
            "bench",
            "-d",
            "postgres",
        ]
        self.wait(lambda: subprocess.call(ready) == 0)
        os.sync()
        return f"bench@127.0.0.1:{port}/postgres"

    def app(self, script: Path, *args: str) -> Go:
        """Start a worker that prints 'ready', then answers each 'SHAPE N' line with seconds."""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        proc = self.spawn(self.bin / "python", "-B", "-u", script, str(SLOTS), *args, **pipes)
        replies = proc.stdout
        if replies is None or replies.readline() != "ready\n":
            raise RuntimeError(f"{script.name} did not start")

        def go(shape: str, n: int) -> float:
            print(shape, n, file=proc.stdin, flush=True)
            # Temporal's library prints its warnings here too.
            return float(next(line for line in replies if line[0].isdigit()))

        return go

    def stop(self) -> None:
        for pid in family(p.pid for p in self.procs if p.poll() is None):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)  # the state is thrown away
        for proc in self.procs:
            proc.wait()
        if self.database:
            self.database.send_signal(signal.SIGQUIT)
            self.database.wait()
        self.log.close()
