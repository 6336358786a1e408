use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::support::serve::{Server, answer, column, new_database};
use crate::support::{Place, gate, wait_until};

#[test]
fn a_first_start_prints_a_password_once_and_closes_the_home() {
    let place = Place::new("");
    place.write("home/sousa.toml", "");
    let serve = "sousa serve --listen 127.0.0.1:0 2>log & until grep -q ready log; do sleep 0.02; done; kill $!; \
        wait $!; rm log";
    let [first, second] = [0; 2].map(|_| place.shell(serve).exits(0).out);
    assert_eq!((second.as_str(), place.path("home").metadata().unwrap().permissions().mode() & 0o777), ("", 0o700));
    let server = Server::on(place, None, "");
    assert_eq!(
        answer(
            server
                .request("POST", "/session")
                .json(&json!({"user": "admin", "password": first.split_whitespace().last()}))
        )
        .0,
        201
    );
    server.sousa("serve --listen 127.0.0.1:0").exits(2).says("a server is already running");
    Place::new("")
        .sousa(&format!("serve --listen {}", server.url.trim_start_matches("http://")))
        .exits(2)
        .says("choose another address");
}

#[test]
fn config_shows_each_layer_and_no_password() {
    let place = Place::new("");
    place
        .write("home/sousa.toml", "session = '1h'\nworker.slots = 2")
        .write("home/sousa-server.toml", "[worker]\nslots = 3\ngroups = ['a', 'b']");
    let server = Server::on(place, new_database(), "-D mail.url=smtp://me:hunter2@127.0.0.1:1");
    for value in ["postgres://u@h/db?password=hunter@2", "host=h password=hunter2", "u:hunter2@h"] {
        assert!(!Place::new("").sousa(&format!("config -D 'database={value}'")).exits(0).out.contains("hunter"));
    }
    let lines: Vec<String> = server
        .ok("config")
        .lines()
        .map(|line| {
            line.split_whitespace()
                .take(3)
                .collect::<Vec<_>>()
                .join(" ")
                .replace(server.path("home/").to_str().unwrap(), "")
        })
        .collect();
    for line in [
        "session 1h sousa.toml",
        "worker.slots 3 sousa-server.toml",
        "worker.groups a,b sousa-server.toml",
        "mail.url smtp://me:***@127.0.0.1:1 -D",
        "listen 127.0.0.1:0 --listen",
        "slots 8 default",
    ] {
        assert!(lines.contains(&line.into()), "{line}: {lines:?}");
    }
}

#[test]
fn retention_spares_what_a_dependency_may_need() {
    let mut server = Server::new();
    server.apply("up", "tasks: {a: {shell: 'echo hi; touch x', artifacts: x}}").apply(
        "down",
        "tasks: {w: {wait_for: {all: [{workflow: up, period: last_2_days}, {workflow: late, period: today}]}}}",
    );
    server.apply("alone", "tasks: {a: {shell: echo hi}}").ok("trigger alone --wait");
    server.ok("backfill up --from 2024-03-01 --to 2024-03-04 --wait");
    let down = server.trigger("down --at 2024-03-05");
    server.ok("trigger alone --wait");
    server.options = "-D retention.runs=1s -D retention.logs=1s".into();
    server.restart();
    wait_until("old runs to go", || column(&server.runs(""), "id") == ["4", "5", "6"]);
    wait_until("their logs to go", || server.ok("logs 5").is_empty());
    server.shell("find home -name '*.log' -o -name '*.tar' | grep .").exits(1);
    assert_eq!(server.apply("late", "tasks: {a: {shell: 'true'}}").trigger("late --at 2024-03-05"), 8);
    wait_until("the wait to end", || {
        server
            .read("server.log")
            .contains(&format!("\"run\":{down},\"project\":\"default\",\"workflow\":\"down\",\"state\":\"succeeded\""))
    });
}

#[test]
fn a_backup_of_a_busy_server_restores_into_a_live_one_and_nothing_runs_twice() {
    // With PostgreSQL, this is the move from SQLite and back.
    let (old, new) = (Server::on(Place::new(""), None, ""), Server::new());
    old.shell("echo hunter22 | sousa secret set db; echo 'echo ${#1}' > count.sh").exits(0);
    old.apply("w", "schedule: '@yearly'\ntasks: {a: {shell: 'sh count.sh ${secret.db}', files: count.sh}}")
        .ok("trigger w --wait");
    let busy = old
        .apply("busy", &format!("tasks: {{a: {{shell: 'echo x >> HERE/ran; {}', retries: 3}}}}", gate("HERE/go")))
        .trigger("busy");
    old.wait_for_words("ran", 1);
    old.ok("backup b.tar");
    assert_eq!(old.path("b.tar").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    old.sousa("restore b.tar --replace").exits(2).says("jobs are running");
    old.write("go", "").wait_for(busy, "succeeded");

    let backup = std::fs::read(old.path("b.tar")).unwrap();
    new.apply("lost", "tasks: {a: {shell: echo other}}").ok("backfill lost --from 2024-01-01 --to 2024-01-05 --wait");
    new.write("cut.tar", &backup[..backup.len() - 2048]).sousa("restore cut.tar --replace").exits(2).says("cut short");
    let mut damaged = backup.clone();
    damaged[backup.windows(8).position(|bytes| bytes == b"echo ${#").unwrap()] ^= 1;
    new.write("damaged.tar", damaged).sousa("restore damaged.tar --replace").exits(2).says("damaged or changed");
    new.write("b.tar", &backup).sousa("restore b.tar").exits(2).says("add --replace");
    new.sousa("restore b.tar --replace").exits(0).says("Schedules are held").says("for you to resume: 2");
    assert_eq!(
        (column(&new.runs(""), "state"), new.ok("logs 1 a"), old.words("ran")),
        (vec!["succeeded".into(), "stopped".into()], "8\n".into(), "x".into())
    );
    assert_eq!(
        [&old.token, &new.token].map(|token| answer(new.request("GET", "/me").bearer_auth(token)).0),
        [200, 401]
    );
    new.sousa("why w").says("holds its schedules off");
    new.sousa("trigger w --wait --logs").exits(0).says("Run 6 of w").says("\n8\n");

    new.ok("backup again.tar");
    let idle = Place::new("");
    idle.sousa(&format!("restore {}", new.path("again.tar").display())).exits(0);
    assert_eq!(idle.sousa("runs --json").json(), new.sousa("runs --json").json());
}
