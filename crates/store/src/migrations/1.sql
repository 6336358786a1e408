-- Times are microseconds since the Unix epoch. Maps and lists are JSON, and NULL when empty.
-- `item` is '' for a job that is not an item of a `for_each`.

CREATE TABLE definitions (
    id     INTEGER PRIMARY KEY,
    digest BLOB NOT NULL UNIQUE
) STRICT;

CREATE TABLE definition_files (
    definition INTEGER NOT NULL,
    position   INTEGER NOT NULL,
    path       TEXT NOT NULL,
    links      TEXT,
    text       TEXT NOT NULL,
    UNIQUE (definition, position)
) STRICT;

CREATE TABLE runs (
    id           INTEGER PRIMARY KEY,
    root         INTEGER NOT NULL,
    parent_run   INTEGER,
    parent_task  TEXT,
    parent_item  TEXT,
    workflow     TEXT NOT NULL,
    definition   INTEGER NOT NULL,
    file         INTEGER NOT NULL,
    logical_time INTEGER NOT NULL,
    zone         TEXT NOT NULL,
    slots        INTEGER,
    state        TEXT NOT NULL,
    reason       TEXT,
    created      INTEGER NOT NULL,
    started      INTEGER NOT NULL,
    ended        INTEGER,
    warned       INTEGER NOT NULL,
    selection    TEXT,
    params       TEXT,
    inherited    TEXT,
    halted       TEXT
) STRICT;

CREATE INDEX runs_by_root ON runs (root);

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

CREATE INDEX attempts_by_run ON attempts (run);

-- What other processes have asked of a run's owner, until it has acted on them.
CREATE TABLE commands (
    id      INTEGER PRIMARY KEY,
    run     INTEGER NOT NULL,
    command TEXT NOT NULL
) STRICT;
