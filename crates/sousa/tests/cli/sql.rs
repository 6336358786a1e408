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

    let db = Database::at("${secret.key}");
    db.write(json!({"query": "select 1"}), json!({}));
    let said = Said::of(db.place.command("run w.yaml").env("SOUSA_SECRET_KEY", "only-zq7")).exits(1);
    assert!(!format!("{said:?}").contains("zq7"), "{said:?}");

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
fn a_datasource_is_named_without_a_server() {
    let db = Database::at("sales");
    db.run(json!({"query": "select 1"}), &[]).exits(1).says("there is no datasource `sales`");
    db.place.sousa("datasource add sales sqlite:nowhere/d.db").exits(2).says("could not connect");
    db.place.sousa("datasource add sales sqlite:w.yaml").exits(2).says("not a database");
    db.place.sousa("datasource add sales postgres:db").exits(2).says("write it like");
    db.place.sousa("datasource add sales sqlite:d.db").exits(0).says("/d.db, for default");
    db.execute("create table t as select 7 as v");
    assert_eq!(Database::at(&format!("sqlite:{}", db.place.path("d.db").display())).value("select * from t", &[]), "7");

    db.place.sousa("datasource add sales mysql://me:hidden@127.0.0.1:1/db").exits(2).says("mysql://127.0.0.1:1/db");
    assert_eq!(db.value("select * from t", &[]), "7", "one that does not answer replaces nothing");
    db.place.sousa("datasource add later mysql://me:hidden@127.0.0.1:1/db --no-test").exits(0);
    assert!(!db.place.sousa("datasource list --json").exits(0).says("later").out.contains("hidden"));
    Said::of(db.place.program("grep").args(["-rq", "--devices=skip", "hidden", "home"])).exits(1);
    db.place.sousa("datasource remove sales").exits(0);
    db.place.sousa("datasource test sales").exits(2).says("there is no datasource");
}

#[test]
fn a_server_lets_a_project_use_only_what_it_was_granted() {
    let server = Server::new();
    server.apply("w", "params: {db: 'sqlite:HERE/d.db'}\ntasks: {t: {sql: {datasource: '${db}', query: select 1}}}");
    server.sousa("trigger w --wait").exits(1).says("cannot name a local file");
    assert!(!server.path("d.db").exists());

    server.ok("project set other");
    server.ok("datasource add sales sqlite:d.db --projects other");
    server.sousa("trigger w --wait -p db=sales").exits(1).says("the project has no datasource `sales`");
    server.write("n.yaml", "tasks: {t: {sql: {datasource: sales, query: select 1}}}");
    server.sousa("apply n.yaml").exits(2).says("the project has no datasource `sales`");
    server.sousa("datasource grant sales defualt").exits(2).says("there is no project");
    server.ok("datasource grant sales default,other");
    server.ok("apply n.yaml");
    server.ok("trigger n --wait");
    server.sousa("datasource remove sales").exits(2).says("in use by default/n");

    server.ok("project remove other");
    assert_eq!(server.get("/datasources")["items"][0]["projects"], json!(["default"]));
    server.ok("datasource grant sales none");
    server.sousa("trigger n --wait").exits(1).says("the project has no datasource");
}
