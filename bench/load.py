"""Times a server under the loads of a large team, on SQLite and on PostgreSQL: load.py DIR [LOAD...]"""

import os
import shutil
import sqlite3
import statistics
import sys
import time
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from harness import SOUSA, Run
from server import Server

MANY = 10_000
PAST = 1_000_000
TASK = 'tasks: {a: {shell: {script: "true", interpreter: sh}}}'

Figures = dict[str, str]


def burst(server: Server) -> Figures:
    """All in one second, once undisturbed and once with `kill -9` 50 ms into that second."""
    figures = {}
    for kills in [False, True]:
        due = int(time.time()) + 8
        cron = datetime.fromtimestamp(due, UTC).strftime("%S %M %H %d %m ? %Y")
        server.apply({f"w{i}": f"schedule: {{cron: '{cron}', timezone: UTC}}\n{TASK}" for i in range(MANY)})
        before = len(server.runs())
        time.sleep(due + 0.05 - time.time())
        if kills:
            server.kill()
            server.start()
        # They are committed together, so when one can be read all can.
        server.run.wait(partial(server.has_run_after, before))
        created = time.time() - due
        server.run.wait(lambda: not server.call("GET", "/runs?state=running&limit=1")["items"], 0.1)
        ended = time.time() - due
        runs = server.runs()[: -before or None]
        if len(runs) != MANY or len({run["workflow"] for run in runs if run["state"] == "succeeded"}) != MANY:
            raise RuntimeError(f"there are {len(runs)} runs")
        name = f"{MANY:,} workflows due at once{', killed meanwhile' if kills else ''}: all created, all succeeded"
        figures[name] = f"{created:.2f} s, {ended:.1f} s"
    return figures


def waits(server: Server) -> Figures:
    server.apply({"up": TASK, "w": "overlap: parallel\ntasks: {w: {wait_for: up}}"})
    for _ in range(MANY):
        server.trigger("w")
    server.kill()
    ready = server.start()

    def cpu_seconds() -> float:
        threads = Path(f"/proc/{server.process.pid}/task").glob("*/schedstat")
        return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9

    # Idle threads end after ten seconds, and take their count with them.
    time.sleep(12)
    before = cpu_seconds()
    time.sleep(15)
    used, began = cpu_seconds() - before, time.perf_counter()
    server.trigger("up")
    server.run.wait(lambda: not server.call("GET", "/runs?state=running&limit=1")["items"])
    released = time.perf_counter() - began
    figure = f"{used * 1000:.1f} ms, {ready:.2f} s, {released:.2f} s"
    return {f"{MANY:,} waiting: CPU in 15 s, start-up, releasing them all": figure}


# A thousand workflows, a run every 30 s up to now, one in 50 of them failed. The first thousand are of one backfill.
FILL = """
WITH RECURSIVE n(i) AS (SELECT CAST(2 AS BIGINT) UNION ALL SELECT i + 1 FROM n WHERE i < {count})
INSERT INTO runs (id, root, project, scheduled, backfill, parallel, newest_first, logical_time, created, workflow,
    version, definition, file, zone, state, started, ended, warned, alerted, begun)
SELECT i, i, 1, 1, CASE WHEN i <= 1000 THEN 1 END, 1, 0, {first} + i * 30000000, {first} + i * 30000000,
    'w' || (i % 1000), 1, 1, 0, 'UTC', CASE WHEN i % 997 < 20 THEN 'failed' ELSE 'succeeded' END,
    {first} + i * 30000000, {first} + i * 30000000, 0, 0, 1 FROM n
"""
FILTERS = [
    *["", "limit=1000", "after=500000", "project=default", "all=true", "backfill=1", "since=12h", "since=300d"],
    *["workflow=w7", "workflow=none", "workflow=w7&state=failed", "workflow=w7&state=succeeded&since=300d"],
    *["state=failed", "state=failed&since=12h", "state=stopped", "state=succeeded", "backfill=1&state=succeeded"],
    *["backfill=2", "since=1ms", "backfill=1&workflow=w7"],
]


def history(server: Server) -> Figures:
    server.apply({f"w{i}": f"schedule: '@yearly'\n{TASK}" for i in range(1000)})
    server.trigger("w0", "?wait=1m")
    server.kill()
    fill = FILL.format(count=PAST, first=(int(time.time()) - PAST * 30) * 1_000_000)
    if url := server.run.env.get("SOUSA_DATABASE"):
        server.run.call("psql", url, "-c", fill, "-c", "ANALYZE")
    else:
        with sqlite3.connect(server.run.dir / "home/sousa.db") as database:
            database.execute(fill)
        database.close()
    os.sync()
    ready = server.start()

    def median_ms(action: Callable[[], object]) -> float:
        def once() -> float:
            began = time.perf_counter()
            action()
            return (time.perf_counter() - began) * 1000

        return statistics.median(once() for _ in range(11))

    times = {query: median_ms(partial(server.call, "GET", f"/runs?{query}")) for query in FILTERS}
    slowest = max(times, key=lambda query: times[query])
    command = median_ms(lambda: server.run.call(SOUSA, "runs", "--failed", "--since", "12h"))
    return {
        f"{PAST:,} past runs: start-up": f"{ready:.2f} s",
        f"the median and the slowest of {len(FILTERS)} lists": (
            f"{statistics.median(times.values()):.1f} ms, {times[slowest]:.1f} ms (`{slowest}`)"
        ),
        "`sousa runs --failed --since 12h`": f"{command:.1f} ms",
        "one task, from API call to its end": f"{median_ms(lambda: server.trigger('w1', '?wait=1m')):.1f} ms",
    }


def rehearsal(server: Server) -> Figures:
    """Four tasks each. Nine in ten wait for another, and one in ten also for each day of its own last week."""
    (server.run.dir / "flows").mkdir()
    for i in range(1000):
        own = f", {{workflow: w{i}, period: last_week}}" if i % 10 == 9 else ""
        first = f"wait_for: {{all: [w{i - 1}{own}]}}" if i % 10 else "shell: x"
        tasks = f"a: {{{first}}}, b: {{after: a, shell: x}}, c: {{after: a, shell: x}}, d: {{after: [b, c], shell: x}}"
        head = f"schedule: {{cron: '{i % 60} {i % 5} * * *', timezone: Asia/Shanghai}}\ndeadline: 12h"
        (server.run.dir / f"flows/w{i}.yaml").write_text(f"{head}\ntasks: {{{tasks}}}")
    took = server.run.call(SOUSA, "rehearse", "flows", "--from=2025-01-01", "--to=2025-12-31")
    return {"a year's rehearsal of 1,000 daily workflows": f"{took:.1f} s"}


LOADS = {each.__name__: each for each in [burst, waits, history, rehearsal]}


def measure(name: str, folder: Path, *, postgres: bool) -> Figures:
    run = Run(folder / "load")
    try:
        server = Server(run, postgres=postgres)
        server.start()
        figures = LOADS[name](server)
    except BaseException:
        print(f"{name} failed; see {run.log.name}", file=sys.stderr)
        raise
    finally:
        run.stop()
    shutil.rmtree(run.dir)
    return figures


def main(folder: Path, names: list[str]) -> None:
    print("| | SQLite | PostgreSQL |\n| --- | --- | --- |")
    for name in names:
        sqlite, postgres = (measure(name, folder, postgres=postgres) for postgres in [False, True])
        for row, figure in sqlite.items():
            print(f"| {row} | {figure} | {postgres[row]} |", flush=True)


if __name__ == "__main__":
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(LOADS):
        sys.exit(__doc__)
    main(Path(sys.argv[1]).resolve(), sys.argv[2:] or list(LOADS))
