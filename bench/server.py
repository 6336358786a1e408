"""A sousa server in a benchmark's folder, and a client of its API."""

import http.client
import json
import time
from typing import Any

from harness import SLOTS, SOUSA, Run, free_port

PASSWORD = "benchmark"


class Server:
    def __init__(self, run: Run, *, postgres: bool) -> None:
        self.run, self.port, self.token = run, free_port(), ""
        run.env.update(SOUSA_HOME=str(run.dir / "home"), SOUSA_ADMIN_PASSWORD=PASSWORD)
        if postgres:
            run.env["SOUSA_DATABASE"] = f"postgres://{run.postgres()}"
        # As for the peers, a first start creates the schema.
        self.start()
        self.token = self.call("POST", "/session", {"user": "admin", "password": PASSWORD})["token"]
        self.kill()
        run.started = None

    def start(self) -> float:
        """Gives the seconds until it is ready."""
        began = time.perf_counter()
        self.process = self.run.spawn(SOUSA, "serve", f"--listen=127.0.0.1:{self.port}", f"-Dworker.slots={SLOTS}")
        self.run.wait(self.is_ready, 0.001)
        return time.perf_counter() - began

    def is_ready(self) -> bool:
        self.connection = http.client.HTTPConnection("127.0.0.1", self.port)
        self.connection.request("GET", "/healthz")
        return self.connection.getresponse().read() == b"ok\n"

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()
        self.run.procs.remove(self.process)

    def call(self, method: str, path: str, body: object = None) -> Any:
        data = None if body is None else json.dumps(body).encode()
        self.connection.request(method, f"/api/v1{path}", data, {"Authorization": f"Bearer {self.token}"})
        reply = self.connection.getresponse()
        answer = json.load(reply)
        if reply.status >= http.client.BAD_REQUEST:
            raise RuntimeError(answer)
        return answer

    def apply(self, texts: dict[str, str]) -> None:
        workflows = [{"path": f"{name}.yaml", "text": text} for name, text in texts.items()]
        self.call("POST", "/projects/default/apply", {"workflows": workflows})

    def trigger(self, name: str, query: str = "") -> Any:
        return self.call("POST", f"/projects/default/workflows/{name}/runs{query}", {})

    def runs(self) -> list[Any]:
        page = self.call("GET", "/runs?limit=1000")
        runs = list(page["items"])
        while page["next"]:
            page = self.call("GET", f"/runs?limit=1000&after={page['next']}")
            runs += page["items"]
        return runs

    def has_run_after(self, number: int) -> bool:
        return any(run["id"] > number for run in self.call("GET", "/runs?limit=1")["items"])
