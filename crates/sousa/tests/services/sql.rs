use serde_json::json;

use crate::support::serve::{Server, new_database};
use crate::support::sql::{Database, ODD};
use crate::support::{Said, wait_until};

fn postgres() -> Database {
    Database::at(&new_database().expect("TEST_POSTGRES is set by scripts/with-postgres"))
}

fn mysql() -> Database {
    let server = std::env::var("TEST_MYSQL").expect("TEST_MYSQL is set by scripts/with-mysql");
    let name = format!("test_{}", fastrand::u64(..));
    Database::at(&server).execute(&format!("create database {name}"));
    Database::at(&format!("{server}/{name}"))
}

/// Each with a statement that sleeps, and a query for its connection's id.
fn both() -> [(Database, &'static str, &'static str); 2] {
    [
        (
            postgres(),
            "select pg_sleep(600)",
            "select pid as v from pg_stat_activity where datname = current_database() and wait_event = 'PgSleep'",
        ),
        (
            mysql(),
            "select sleep(600)",
            "select id as v from information_schema.processlist where db = database() and state = 'User sleep'",
        ),
    ]
}

fn sleeper(watcher: &Database, query: &str) -> Option<String> {
    watcher.outputs(json!({"query": query}), &[])["v"].as_str().map(String::from)
}

#[test]
fn postgres_behaves_as_every_database_does() {
    postgres().behaves();
}

#[test]
fn mysql_behaves_as_every_database_does() {
    mysql().behaves();
}

#[test]
fn postgres_keeps_its_bodies_operators_and_types() {
    let (db, x) = (postgres(), &[("x", ODD)]);
    let script = "create table t (s text); /* a /* nested; */ one; */
        create function f() returns text as $body$ begin return 'a;' || $$;$$; end $body$ language plpgsql;
        create function g() returns int begin atomic select 1; select case when true then 2 end; end;
        do $$ begin insert into t values (${x}), ('<${x}>'); raise notice 'done %', g(); end $$";
    db.run(json!({"execute": script}), x).exits(0);
    assert!(db.place.log("t").contains("NOTICE: done 2\n"));
    assert_eq!(db.value("select string_agg(s, f()) as v from t", &[]), format!("{ODD}a;;<{ODD}>"));
    assert_eq!(db.value("select E'\\'${x}' || $$ it's ${x}$$ as v", x), format!("'{ODD} it's {ODD}"));
    assert_eq!(db.value("select '{\"a\": 1}'::jsonb ? ${k} as v", &[("k", "a")]), "t");
    assert_eq!(
        db.value("select date '${d}' + interval ${i} as v", &[("d", "20240228"), ("i", "1 day")]),
        "2024-02-29 00:00:00"
    );
    assert_eq!(db.value("select extract(year from ${d}::date) as v", &[("d", "2024-02-29")]), "2024");
    let exact = "12345678901234567890.123456789012345678900";
    assert_eq!(db.value("select ${n}::numeric as v", &[("n", exact)]), exact);
    let prepared = "select count(*) as v from pg_prepared_statements where ${x} <> ''";
    assert_eq!(db.value(prepared, x), "1", "the value is bound");
    assert_eq!(db.value("select E'a' -- it goes on\n'${x}' || U&'\\0041${x}' as v", x), format!("a{ODD}A{ODD}"));
    db.execute("vacuum t");
    db.run(json!({"pre": "set standard_conforming_strings = off", "query": "select 'a${x}'"}), x)
        .exits(1)
        .says("a backslash");
    db.run(json!({"query": "select * from nowhere"}), &[]).exits(1).says("relation \"nowhere\" does not exist");
}

#[test]
fn mysql_keeps_its_procedures_comments_and_types() {
    let (db, x) = (mysql(), &[("x", ODD)]);
    db.execute(
        "create table t (n int primary key, d decimal(30, 10), m datetime(3), l time, b varbinary(2)); # it's; a comment
        insert into t values (1--1, 12345678901234567890.1, '2024-02-29 01:02:03.040', '-100:00:01', x'00ff');
        create procedure p(k int) begin
          if k > 0 then select 1 as v; end if;
          case k when 2 then insert into t (n) values (3); insert into t (n) values (2); else select 'b;' as v; end case;
        end;
        DELIMITER $$
        create procedure q() begin select \"a\\\";\" as v; end$$
        DELIMITER ;
        /*!40101 insert into t (n) values (9) */;",
    );
    let row = json!({"n": "2", "d": "12345678901234567890.1000000000", "m": "2024-02-29 01:02:03.040", "l": "-100:00:01",
        "b": "\\x00ff", "t.count": "1"});
    for query in ["select * from t where n = 2", "select * from t where n = ${n}"] {
        assert_eq!(db.outputs(json!({"query": query}), &[("n", "2")]), row);
    }
    assert_eq!((db.value("call p(1)", &[]), db.value("call q()", &[])), ("b;".into(), "a\";".into()));
    db.run(json!({"execute": "call p(2)"}), &[]).exits(1).says("Duplicate entry");
    db.run(json!({"execute": "create table u (n int); insert into t (n) values (4); call p(2)"}), &[]).exits(1);
    assert_eq!(db.value("select sum(n) as v from t", &[]), "11");
    let prepared = "select count(*) as v from performance_schema.prepared_statements_instances \
        where owner_thread_id = ps_current_thread_id() and ${x} <> ''";
    assert_eq!(db.value(prepared, x), "1", "the value is bound");
    assert_eq!(db.value("select \"${x}\" as v", x), ODD);
    assert_eq!(db.value("select 5--${n} as v", &[("n", "2")]), "7");
    let unusual = |query| json!({"pre": "set sql_mode = 'NO_BACKSLASH_ESCAPES'", "query": query});
    assert_eq!(db.outputs(unusual("select ${x} as v"), x)["v"], ODD);
    db.run(unusual("select 'a${x}' as v"), x).exits(1).says("a backslash");
}

#[test]
fn a_stop_cancels_the_statement_in_the_database() {
    for (db, sleep, find) in both() {
        let watcher = Database::at(&db.url);
        db.execute("create table t (n int)");
        db.write(json!({"execute": format!("insert into t values (1); {sleep}")}), json!({}));
        let run = db.place.start("run w.yaml");
        wait_until("the statement", || sleeper(&watcher, find).is_some());
        db.place.sousa("stop last").exits(0);
        assert_eq!((run.code(), db.place.attempts("t"), sleeper(&watcher, find)), (Some(1), "stopped".into(), None));
        assert_eq!(db.value("select count(*) as v from t", &[]), "0");
    }
}

#[test]
fn a_statement_outlives_sousa_and_runs_once() {
    for (db, sleep, find) in both() {
        let watcher = Database::at(&db.url);
        db.execute("create table t (n int)");
        db.write(json!({"execute": format!("insert into t values (1); {}", sleep.replace("600", "2"))}), json!({}));
        let run = db.place.start("run w.yaml");
        wait_until("the statement", || sleeper(&watcher, find).is_some());
        run.kill();
        db.place.sousa("resume last").exits(0);
        assert_eq!(db.place.attempts("t"), "succeeded");
        assert_eq!(db.value("select count(*) as v from t", &[]), "1");
    }
}

#[test]
fn a_broken_connection_fails_a_transaction_and_loses_a_statement_outside_one() {
    for ((db, sleep, find), end) in both().into_iter().zip(["select pg_terminate_backend(ID)", "kill ID"]) {
        let watcher = Database::at(&db.url);
        for (transaction, outcome) in [(true, "failed"), (false, "lost")] {
            db.write(json!({"execute": format!("select 1; {sleep}"), "transaction": transaction}), json!({}));
            let run = db.place.start("run w.yaml");
            wait_until("the statement", || sleeper(&watcher, find).is_some());
            watcher.execute(&end.replace("ID", &sleeper(&watcher, find).unwrap()));
            assert_eq!((run.code(), db.place.attempts("t")), (Some(1), outcome.into()), "{}", db.place.log("t"));
        }
    }
}

#[test]
fn a_warm_connection_carries_nothing_from_one_task_to_the_next() {
    let sets = ["set search_path = pg_catalog", "use mysql; set names latin1"];
    for ((db, ..), (id, set)) in both().into_iter().zip(["pg_backend_pid()", "connection_id()"].into_iter().zip(sets)) {
        db.execute("create table t (s text); insert into t values ('密')");
        let task = |after: &[&str]| {
            let query = format!("create temporary table mine (n int); select {id} as id, s from t");
            json!({"after": after, "sql": {"datasource": db.url, "query": query, "post": set}})
        };
        db.place.write("w.yaml", json!({"tasks": {"a": task(&[]), "b": task(&["a"])}}).to_string());
        db.place.sousa("run w.yaml --slots 1").exits(0);
        let [a, b] = ["a", "b"].map(|name| db.place.task(name)["outputs"].clone());
        assert!(a["id"].is_string() && a["id"] == b["id"] && b["s"] == "密", "{a} {b}");
    }
}

#[test]
fn a_server_runs_sql_with_a_password_that_is_a_secret() {
    let (db, password) = (mysql(), "p@ss/w:rd?zq7");
    let (user, name) = (format!("u{}", fastrand::u32(..)), db.url.rsplit('/').next().unwrap());
    let grant = format!("create user {user} identified by ${{password}}; grant all on {name}.* to {user}");
    db.run(json!({"execute": grant}), &[("password", password)]).exits(0);
    let server = Server::new();
    let url = db.url.replace("root@", &format!("{user}:${{secret.db}}@"));
    server
        .apply("w", &json!({"tasks": {"t": {"sql": {"datasource": url, "query": "select user() as v"}}}}).to_string());
    for (given, code, said) in [("wrong-zq7", 1, "Access denied"), (password, 0, "succeeded")] {
        Said::of(server.program("bash").args(["-c", "printf %s \"$0\" | sousa secret set db", given])).exits(0);
        assert!(!format!("{:?}", server.sousa("trigger w --wait").exits(code).says(said)).contains("zq7"));
    }
    assert!(server.log("t").contains(&format!("{user}@")));
}

#[test]
fn a_server_tests_and_uses_named_datasources() {
    let server = Server::new();
    for (name, db) in [("pg", postgres()), ("my", mysql())] {
        server.sousa(&format!("datasource add {name} {}_none", db.url)).exits(2).says("_none");
        server.ok(&format!("datasource add {name} {}", db.url));
        server.sousa(&format!("datasource test {name}")).exits(0).says("answers");
        server.apply(
            name,
            &format!("tasks: {{t: {{sql: {{datasource: {name}, execute: create table t as select 7 as v}}}}}}"),
        );
        server.ok(&format!("trigger {name} --wait"));
        assert_eq!(db.value("select * from t", &[]), "7");
    }
}
