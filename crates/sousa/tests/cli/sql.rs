use serde_json::json;

use crate::support::serve::Server;
use crate::support::sql::Database;
use crate::support::{Place, Said};

#[test]
fn sqlite_behaves_as_every_database_does() {
    Database::at("sqlite:data.db").behaves();
}

#[test]
fn a_trigger_stays_whole_and_a_pragma_takes_effect() {
    let db = Database::at("sqlite:data.db");
    db.execute(
        "create table a (n primary key); create table b (n references a);
        create trigger copy after insert on a begin
          insert into b values (case when new.n > 0 then new.n end); insert into b values (new.n);
        end; insert into a values (1)",
    );
    assert_eq!(db.value("select count(*) as v from b", &[]), "2");
    db.run(json!({"pre": "pragma foreign_keys = on", "execute": "insert into b values (9)"}), &[]).says("FOREIGN KEY");
    db.execute("vacuum");
}

#[test]
fn tasks_that_write_one_file_take_turns() {
    let place = Place::new(&format!(
        "tasks:
  make: {{sql: {{datasource: 'sqlite:d.db', execute: create table t (n)}}}}
  add:
    after: make
    for_each: {:?}
    sql: {{datasource: 'sqlite:d.db', execute: 'select count(*) from t; insert into t values (${{item}})'}}
  sum: {{after: add, sql: {{datasource: 'sqlite:d.db', query: select sum(n) as total from t}}}}
  tell: {{after: sum, shell: 'echo ${{total}} ${{sum.count}}'}}",
        (1..=40).collect::<Vec<_>>()
    ));
    assert!(!place.sousa("check w.yaml").exits(0).err.contains("warning"));
    place.sousa("run w.yaml --slots 8").exits(0);
    assert_eq!(place.log("tell"), "820 1\n");
}

#[test]
fn a_timeout_interrupts_the_statement_and_rolls_back() {
    let db = Database::at("sqlite:data.db");
    db.execute("create table t (n)");
    let endless =
        "insert into t values (1); with recursive r as (select 1 union all select 1 from r) select count(*) from r";
    db.write(json!({"execute": endless}), json!({"timeout": "1s"}));
    db.place.sousa("run w.yaml").exits(1).says("timed out after 1s");
    assert_eq!(db.value("select count(*) as v from t", &[]), "0");
}

#[test]
fn mistakes_are_named_before_anything_runs() {
    let db = Database::at("sqlite:data.db");
    for (sql, said) in [
        (json!({}), "give it `query` or `execute`"),
        (json!({"query": "select 1", "execute": "select 1"}), "both"),
        (json!({"query": "-- nothing"}), "no statement"),
        (json!({"query": "select 1;\nselect 'a"}), "`'a` in line 2 of the SQL is not closed"),
        (json!({"query": "select ${nmae}"}), "`${nmae}` has no value"),
        (json!({"query": "select 1", "types": {"n": "number"}}), "`number` is not a type"),
    ] {
        db.run(sql, &[]).exits(2).says(said);
    }
    assert!(!db.place.path("data.db").exists());
    Database::at("oracle://me:hidden@host")
        .run(json!({"query": "select 1"}), &[])
        .exits(2)
        .says("not the URL of a database");
}

#[test]
fn neither_a_password_nor_a_secret_is_shown() {
    let db = Database::at("postgres://me:hidden@127.0.0.1:1/db?password=hidden");
    db.write(json!({"execute": "delete from t where n = ${system.biz.date}; delete from u"}), json!({}));
    for arguments in ["plan w.yaml", "plan w.yaml --json", "run w.yaml"] {
        let said = db.place.sousa(arguments).says("postgres://127.0.0.1:1/db");
        assert!(!format!("{said:?}").contains("hidden"), "{said:?}");
    }

    let db = Database::at("sqlite:data.db");
    db.execute("create table t (s)");
    db.write(json!({"query": "insert into t values ('${secret.key}') returning s"}), json!({}));
    Said::of(db.place.command("run w.yaml").env("SOUSA_SECRET_KEY", "it's zq7"))
        .exits(1)
        .says("put a secret into its outputs");
    assert!(!db.place.log("t").contains("zq7"));
    assert_eq!(db.value("select count(*) as v from t", &[]), "0");
}

#[test]
fn a_server_opens_no_local_file() {
    let server = Server::new();
    server.apply("w", "tasks: {t: {sql: {datasource: 'sqlite:HERE/d.db', query: select 1}}}");
    server.sousa("trigger w --wait").exits(1).says("cannot name a local file");
    assert!(!server.path("d.db").exists());
}
