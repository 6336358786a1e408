"""Times a `select 1` task on a warm connection beside a shell task that does nothing: sql.py DIR"""

import shutil
import statistics
import sys
from pathlib import Path

from harness import SOUSA, Run

STEPS = 1000
ROUNDS = 3


def main(folder: Path) -> None:
    run = Run(folder / "sql")
    run.env["SOUSA_HOME"] = str(run.dir / "home")
    tasks = {
        "shell": "shell: 'true'",
        "PostgreSQL": f"sql: {{datasource: 'postgres://{run.postgres()}', query: select 1}}",
        "SQLite": "sql: {datasource: 'sqlite:data.db', query: select 1}",
    }
    try:
        for name, task in tasks.items():
            steps = (f"  s{i}: {{{task}, after: [{f's{i - 1}' if i else ''}]}}\n" for i in range(STEPS))
            (run.dir / f"{name}.yaml").write_text("tasks:\n" + "".join(steps))
        rounds = [{name: run.call(SOUSA, "run", f"{name}.yaml") for name in tasks} for _ in range(ROUNDS)]
    finally:
        run.stop()
    for name in tasks:
        print(f"{name}: {statistics.median(each[name] for each in rounds) * 1000 / STEPS:.2f} ms a step")
    shutil.rmtree(run.dir)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
