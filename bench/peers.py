"""Each contender starts its processes, waits until it is ready, and gives a function that times a graph.

Every step is a child process, `sh -c true` or the like. make stores nothing; the others sync each step to disk
before the next. The peers have their low-latency settings on, listen on loopback only, and send no telemetry.
"""

import json
import secrets
import socket
import subprocess
import time
import urllib.parse
import urllib.request
from datetime import datetime
from typing import Any

from harness import HERE, SLOTS, SOUSA, Go, Run, free_port, workflow
from server import Server

GRAPHS = [("chain", 1), ("chain", 1000), ("fan-out", 5000)]
# Temporal refuses more than 2,000 pending activities.
TEMPORAL_GRAPHS = [("chain", 1), ("chain", 1000), ("fan-out", 1000)]
# Airflow needs its graphs before it starts, and minutes for the sizes that the others get.
AIRFLOW_GRAPHS = [("chain", 1), ("chain", 100), ("fan-out", 500)]


def sousa(run: Run) -> Go:
    """From command to exit, with its start-up and the reading of the file."""
    run.env["SOUSA_HOME"] = str(run.dir / "home")

    def go(shape: str, n: int) -> float:
        (run.dir / "w.yaml").write_text(workflow(shape, n))
        return run.call(SOUSA, "run", "w.yaml", f"--slots={SLOTS}")

    return go


def served(run: Run, *, postgres: bool) -> Go:
    """From the API call that starts a run to the reply that it has succeeded."""
    server = Server(run, postgres=postgres)
    server.start()

    def go(shape: str, n: int) -> float:
        server.apply({"w": workflow(shape, n)})
        start = time.perf_counter()
        state = server.trigger("w", "?wait=1m")["state"]
        if state != "succeeded":
            raise RuntimeError(f"the run is {state}")
        return time.perf_counter() - start

    return go


def serve(run: Run) -> Go:
    return served(run, postgres=False)


def serve_postgres(run: Run) -> Go:
    return served(run, postgres=True)


def make(run: Run) -> Go:
    def go(shape: str, n: int) -> float:
        steps = [f"s{i}" for i in range(n)]
        rules = [f".PHONY: all {' '.join(steps)}", f"all: {' '.join(steps)}"]
        for i, step in enumerate(steps):
            rules.append(f"{step}: {steps[i - 1] if shape == 'chain' and i else ''}\n\t@sh -c true")
        (run.dir / "Makefile").write_text("\n".join(rules) + "\n")
        return run.call("make", "-r", f"-j{SLOTS}")

    return go


def dbos(run: Run) -> Go:
    script, url = HERE / "apps/dbos_app.py", f"postgresql://{run.postgres()}"
    # A first start creates the schema.
    run.call(run.bin / "python", "-B", script, str(SLOTS), url, stdin=subprocess.DEVNULL)
    return run.app(script, url)


TEMPORAL_SETTINGS = [
    "frontend.enableServerVersionCheck=false",
    "system.enableActivityEagerExecution=true",
    "system.enableEagerWorkflowStart=true",
    "history.transferProcessorMaxPollRPS=10000",
    "matching.numTaskqueueReadPartitions=1",
    "matching.numTaskqueueWritePartitions=1",
]


def temporal(run: Run) -> Go:
    port = free_port()
    run.env["TEMPORAL_VERSION_CHECK_DISABLED"] = "1"
    run.spawn(
        *(run.home / "cli/bin/temporal", "server", "start-dev", "--headless", "--log-level=error"),
        *("--ip=127.0.0.1", f"--port={port}", "--db-filename=temporal.db"),
        *("--sqlite-pragma=journal_mode=WAL", "--sqlite-pragma=synchronous=FULL"),
        *(f"--dynamic-config-value={setting}" for setting in TEMPORAL_SETTINGS),
    )

    def is_listening() -> bool:
        with socket.create_connection(("127.0.0.1", port)):
            return True

    run.wait(is_listening)
    return run.app(HERE / "apps/temporal_app.py", f"127.0.0.1:{port}")


AIRFLOW_DAG = """\
from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG, chain

with DAG("{shape}-{n}", schedule=None, max_active_tasks={n}):
    steps = [BashOperator(task_id=f"s{{i}}", bash_command="true", do_xcom_push=False) for i in range({n})]
    if "{shape}" == "chain":
        chain(*steps)
"""


def airflow(run: Run) -> Go:
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    settings = {
        "DATABASE__SQL_ALCHEMY_CONN": f"postgresql+psycopg2://{run.postgres()}",
        "CORE__EXECUTOR": "LocalExecutor",
        "CORE__PARALLELISM": SLOTS,
        "CORE__LOAD_EXAMPLES": False,
        "CORE__DAGS_ARE_PAUSED_AT_CREATION": False,
        "CORE__HOSTNAME_CALLABLE": "socket.gethostname",
        "CORE__SIMPLE_AUTH_MANAGER_ALL_ADMINS": True,
        "API__HOST": "127.0.0.1",
        "API__PORT": port,
        "API__BASE_URL": url,
        "API_AUTH__JWT_SECRET": secrets.token_hex(64),
        "SCHEDULER__SCHEDULER_IDLE_SLEEP_TIME": 0.02,
        "WORKERS__MIN_HEARTBEAT_INTERVAL": 1,  # a slot can idle this long after its task ends
        "DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": 3600,
        "LOGGING__LOGGING_LEVEL": "WARNING",
    }
    run.env.update({f"AIRFLOW__{k}": str(v) for k, v in settings.items()}, AIRFLOW_HOME=str(run.dir))
    (run.dir / "dags").mkdir()
    for shape, n in AIRFLOW_GRAPHS:
        (run.dir / f"dags/{shape}_{n}.py").write_text(AIRFLOW_DAG.format(shape=shape, n=n))
    run.call(run.bin / "airflow", "db", "migrate")
    run.spawn(run.bin / "airflow", "api-server")
    run.spawn(run.bin / "airflow", "scheduler", "--skip-serve-logs")  # its log server binds every address
    run.spawn(run.bin / "airflow", "dag-processor")
    token = run.wait(lambda: http(f"{url}/auth/token"), 0.1)["access_token"]

    def api(path: str, body: object = None) -> Any:
        return http(f"{url}/api/v2/{path}", body, token)

    run.wait(lambda: api("monitor/health")["scheduler"]["status"] == "healthy", 0.1)
    run.wait(lambda: api("dags")["total_entries"] == len(AIRFLOW_GRAPHS), 0.1)

    def go(shape: str, n: int) -> float:
        runs, start = f"dags/{shape}-{n}/dagRuns", time.time()
        path = f"{runs}/{urllib.parse.quote(api(runs, {'logical_date': None})['dag_run_id'])}"
        # Poll slowly and take the recorded end time, so that polling neither loads nor rounds.
        run.wait(lambda: api(path)["end_date"], 0.5)
        result = api(path)
        if result["state"] != "success":
            raise RuntimeError(f"the run ended as {result['state']}")
        return datetime.fromisoformat(result["end_date"].replace("Z", "+00:00")).timestamp() - start

    return go


def http(url: str, body: object = None, token: str | None = None) -> Any:
    headers = {"Content-Type": "application/json"}
    if token:
        headers["Authorization"] = f"Bearer {token}"
    data = None if body is None else json.dumps(body).encode()
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(urllib.request.Request(url, data, headers), timeout=60) as reply:
        return json.load(reply)
