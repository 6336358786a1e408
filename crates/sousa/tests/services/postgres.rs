use crate::support::serve::Server;
use crate::support::{Place, gate, wait_until};

#[test]
fn jobs_and_schedules_outlast_a_database_that_is_away() {
    let server = Server::new();
    let url = server.database.clone().expect("TEST_POSTGRES is set");
    let (host, name) = url.rsplit_once('/').unwrap();
    let sql = |sql: &str| server.shell(&format!("psql {host}/postgres -c \"{sql}\"")).exits(0);
    Place::new("")
        .sousa(&format!("serve --listen 127.0.0.1:0 --database {url}"))
        .exits(2)
        .says("another server is using this database");
    server.apply(
        "w",
        &format!(
            "tasks: {{a: {{shell: 'echo a >> HERE/ran; {}; touch HERE/done'}}, b: {{after: a, \
        shell: echo b >> HERE/ran}}}}",
            gate("HERE/go")
        ),
    );
    let run = server.trigger("w");
    server.wait_for_words("ran", 1);
    sql(&format!("ALTER DATABASE {name} ALLOW_CONNECTIONS false"));
    sql(&format!("SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = '{name}'"));
    server.write("go", "");
    wait_until("the job to end", || server.path("done").exists());
    assert_eq!(server.request("GET", "/healthz").send().unwrap().status(), 503);
    assert_eq!(server.api("GET", "/runs", serde_json::json!({})).1["code"], "unavailable");
    sql(&format!("ALTER DATABASE {name} ALLOW_CONNECTIONS true"));
    server.wait_for(run, "succeeded");
    assert_eq!(server.words("ran"), "a b");
}

#[test]
fn a_wrong_address_is_named_without_its_password() {
    let said = Place::new("")
        .sousa("serve --listen 127.0.0.1:0 --database postgres://me:hunter2@127.0.0.1:1/jobs")
        .exits(2)
        .says("the PostgreSQL database `jobs`");
    assert!(!said.err.contains("hunter2"));
    Place::new("").sousa("serve --listen 127.0.0.1:0 --database mysql://x").exits(2).says("not a PostgreSQL URL");
}
