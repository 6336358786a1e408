"""Times sousa beside its peers, in one run: compare.py DIR [CONTENDER...]

DIR holds the peers (see install-peers) and all state. Keep it on a real disk, since the syncs count.
"""

import shutil
import statistics
import sys
import time
from pathlib import Path

import peers
from harness import Run

ALL = [peers.make, peers.sousa, peers.serve, peers.serve_postgres, peers.dbos, peers.temporal, peers.airflow]
CONTENDERS = {each.__name__: each for each in ALL}
ROUNDS = 3


def one_round(name: str, folder: Path) -> list[float]:
    """Milliseconds a step for each graph, on a fresh start after one untimed run; then ms to ready, and idle MiB."""
    run = Run(folder / name)
    try:
        go = CONTENDERS[name](run)
        ready = (time.perf_counter() - run.started) * 1000 if run.started else 0
        go("chain", 1)
        time.sleep(3 if run.started else 0)
        idle = run.memory()
        graphs = {"airflow": peers.AIRFLOW_GRAPHS, "temporal": peers.TEMPORAL_GRAPHS}.get(name, peers.GRAPHS)
        times = [
            statistics.median(go(shape, n) for _ in range(25 if n == 1 and name != "airflow" else 1)) * 1000 / n
            for shape, n in graphs
        ]
    except BaseException:
        print(f"{name} failed; see {run.log.name}", file=sys.stderr)
        raise
    finally:
        run.stop()
    shutil.rmtree(run.dir)
    return [*times, ready, idle]


def main(folder: Path, names: list[str]) -> None:
    # Taking turns spreads a slow spell of the machine over all of them.
    rounds = [{name: one_round(name, folder) for name in names} for _ in range(ROUNDS)]
    ms = {name: [*map(statistics.median, zip(*(each[name] for each in rounds), strict=True))] for name in names}
    print("| ms a step | one task | chain | fan-out | ready, ms | idle, MiB |\n| --- | --- | --- | --- | --- | --- |")
    for name, times in ms.items():
        print(f"| {name} | {' | '.join(f'{figure:.2f}' if figure else '' for figure in times)} |")
    if {"make", "sousa", "dbos"} <= set(names):
        floor, (chain, fan_out), (peer_chain, peer_fan_out) = ms["make"][1], ms["sousa"][1:3], ms["dbos"][1:3]
        print(f"\nfan-out: {peer_fan_out / fan_out:.1f}x as fast as DBOS")
        share = (chain - floor) / (peer_chain - floor)
        print(f"chain: {peer_chain / chain:.1f}x as fast as DBOS, at {share:.2f} of its cost above make")


if __name__ == "__main__":
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(CONTENDERS):
        sys.exit(__doc__)
    main(Path(sys.argv[1]).resolve(), sys.argv[2:] or list(CONTENDERS))
