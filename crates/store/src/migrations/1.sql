-- Times are microseconds since the Unix epoch. Maps and lists are JSON, and NULL when empty.
-- PostgreSQL reads this with its own names for the two types. `item` is '' for a job that is not an item of a `for_each`.

CREATE TABLE definitions (
    id     INTEGER PRIMARY KEY,
    digest TEXT NOT NULL UNIQUE
) STRICT;

CREATE TABLE definition_files (
    definition INTEGER NOT NULL,
    position   INTEGER NOT NULL,
    path       TEXT NOT NULL,
    links      TEXT,
    files      TEXT,
    text       TEXT NOT NULL,
    UNIQUE (definition, position)
) STRICT;

-- `project` is 0 for a run of `sousa run`.
CREATE TABLE runs (
    id           INTEGER PRIMARY KEY,
    root         INTEGER NOT NULL,
    project      INTEGER NOT NULL,
    parent_run   INTEGER,
    parent_task  TEXT,
    parent_item  TEXT,
    scheduled    INTEGER NOT NULL,
    backfill     INTEGER,
    parallel     INTEGER,
    newest_first INTEGER,
    logical_time INTEGER NOT NULL,
    created      INTEGER NOT NULL,
    selection    TEXT,
    workflow     TEXT NOT NULL,
    version      INTEGER,
    definition   INTEGER NOT NULL,
    file         INTEGER NOT NULL,
    zone         TEXT NOT NULL,
    slots        INTEGER,
    state        TEXT NOT NULL,
    reason       TEXT,
    started      INTEGER NOT NULL,
    ended        INTEGER,
    warned       INTEGER NOT NULL,
    alerted      INTEGER NOT NULL,
    begun        INTEGER NOT NULL,
    halted       TEXT,
    params       TEXT,
    inherited    TEXT
) STRICT;

CREATE INDEX runs_by_root ON runs (root) WHERE id <> root;
CREATE INDEX runs_by_time ON runs (project, workflow, logical_time);
CREATE INDEX runs_by_creation ON runs (created);
-- Each of these spells `id` in a way of its own, by which a query says which one it means. Left to choose, both
-- databases at times take one that reads every run.
CREATE INDEX runs_by_project ON runs (project, (id + 0));
CREATE INDEX runs_by_workflow ON runs (project, workflow, (id - 0));
CREATE INDEX runs_by_state ON runs (project, state, (id * 1));
CREATE INDEX runs_by_workflow_state ON runs (project, workflow, state, (id / 1));
CREATE INDEX runs_by_backfill ON runs (backfill, (id | 0)) WHERE backfill IS NOT NULL;

CREATE TABLE jobs (
    run      INTEGER NOT NULL,
    task     TEXT NOT NULL,
    item     TEXT NOT NULL,
    state    TEXT NOT NULL,
    attempts INTEGER NOT NULL,
    retries  INTEGER NOT NULL,
    at       INTEGER,
    reason   TEXT,
    child    INTEGER,
    outputs  TEXT,
    items    TEXT,
    UNIQUE (run, task, item)
) STRICT;

CREATE TABLE attempts (
    id          INTEGER PRIMARY KEY,
    run         INTEGER NOT NULL,
    task        TEXT NOT NULL,
    item        TEXT NOT NULL,
    number      INTEGER NOT NULL,
    boot        TEXT NOT NULL,
    child       INTEGER,
    started     INTEGER NOT NULL,
    warned      INTEGER NOT NULL,
    ended       INTEGER,
    outcome     TEXT,
    exit_code   INTEGER,
    reason      TEXT,
    cpu         INTEGER,
    peak_memory INTEGER
) STRICT;

CREATE INDEX attempts_by_run ON attempts (run, (id + 0));

-- What other processes have asked of a run's owner, until it has acted on them.
CREATE TABLE commands (
    id      INTEGER PRIMARY KEY,
    run     INTEGER NOT NULL,
    command TEXT NOT NULL
) STRICT;

-- The last id given out, where the rows that had it may be gone.
CREATE TABLE counters (
    name TEXT PRIMARY KEY,
    last INTEGER NOT NULL
) STRICT;

-- Projects, users, pools and the like: small, and read whole. `project` is 0 for those of the whole server.
CREATE TABLE entries (
    kind    TEXT NOT NULL,
    project INTEGER NOT NULL,
    name    TEXT NOT NULL,
    id      INTEGER NOT NULL,
    updated INTEGER NOT NULL,
    body    TEXT NOT NULL,
    UNIQUE (kind, project, name)
) STRICT;

-- A removed workflow keeps its row, so that its id, its versions and its switch are there if it comes back.
CREATE TABLE workflows (
    id         INTEGER PRIMARY KEY,
    project    INTEGER NOT NULL,
    name       TEXT NOT NULL,
    path       TEXT NOT NULL,
    version    INTEGER NOT NULL,
    definition INTEGER NOT NULL,
    is_on      INTEGER NOT NULL,
    removed    INTEGER NOT NULL,
    UNIQUE (project, name)
) STRICT;

CREATE TABLE versions (
    workflow   INTEGER NOT NULL,
    number     INTEGER NOT NULL,
    definition INTEGER NOT NULL,
    author     TEXT NOT NULL,
    created    INTEGER NOT NULL,
    text       TEXT NOT NULL,
    UNIQUE (workflow, number)
) STRICT;

CREATE TABLE cursors (
    workflow  INTEGER PRIMARY KEY,
    signature TEXT NOT NULL,
    fired     INTEGER NOT NULL,
    checked   INTEGER NOT NULL
) STRICT;

CREATE TABLE files (
    project    INTEGER NOT NULL,
    path       TEXT NOT NULL,
    version    INTEGER NOT NULL,
    digest     TEXT NOT NULL,
    size       INTEGER NOT NULL,
    executable INTEGER NOT NULL,
    author     TEXT NOT NULL,
    created    INTEGER NOT NULL,
    is_current INTEGER NOT NULL,
    UNIQUE (project, path, version)
) STRICT;

-- One for each recipient. `due` is NULL once it is sent or given up.
CREATE TABLE alerts (
    id        INTEGER PRIMARY KEY,
    project   INTEGER NOT NULL,
    run       INTEGER,
    recipient TEXT NOT NULL,
    message   TEXT NOT NULL,
    created   INTEGER NOT NULL,
    due       INTEGER,
    tries     INTEGER NOT NULL,
    sent      INTEGER,
    error     TEXT
) STRICT;

CREATE INDEX alerts_by_due ON alerts (recipient, due, id) WHERE due IS NOT NULL;
CREATE INDEX alerts_by_run ON alerts (run, recipient);
CREATE INDEX alerts_by_project ON alerts (project, id);

CREATE TABLE audit (
    id      INTEGER PRIMARY KEY,
    at      INTEGER NOT NULL,
    author  TEXT NOT NULL,
    address TEXT NOT NULL,
    project TEXT,
    action  TEXT NOT NULL,
    target  TEXT NOT NULL
) STRICT;

-- The replies to requests that came with an idempotency key.
CREATE TABLE requests (
    name        TEXT PRIMARY KEY,
    fingerprint TEXT NOT NULL,
    reply       TEXT NOT NULL,
    created     INTEGER NOT NULL
) STRICT;
