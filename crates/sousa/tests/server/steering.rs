use crate::support::serve::{Server, column};
use crate::support::{gate, is_alive, wait_until};

#[test]
fn a_job_outlives_the_server_and_is_found_again_with_its_log() {
    let mut server = Server::new();
    server.apply(
        "w",
        &format!(
            "tasks: {{a: {{shell: 'echo $$ >> HERE/pids; echo before; {}; echo after; \
        echo n=7 >> $SOUSA_OUTPUT'}}, b: {{after: a, shell: 'echo ${{n}}'}}}}",
            gate("HERE/go")
        ),
    );
    let run = server.trigger("w");
    let pid = server.wait_for_words("pids", 1).remove(0);
    assert_eq!(server.terminate(), Some(0));
    server.start();
    server.kill();
    assert!(is_alive(&pid));
    server.start();
    server.write("go", "");
    server.sousa("logs last --follow").exits(0).says("before\nafter\n==> b <==\n7\n");
    assert_eq!(
        (server.state(run).as_str(), server.attempts("a").as_str(), server.words("pids")),
        ("succeeded", "succeeded", pid)
    );
}

#[test]
fn one_task_is_retried_or_marked_while_the_rest_go_on() {
    let server = Server::new();
    server.apply(
        "w",
        &format!(
            "tasks:\n  slow: {{shell: 'echo $$ >> HERE/slow; {}'}}\n  flaky: {{shell: '[ -e HERE/fixed ]'}}\n  \
        bad: {{for_each: [\"a\\0b\"], python: exit(1)}}\n  last: {{after: [flaky, bad], \
        shell: echo done > HERE/last}}",
            gate("HERE/go")
        ),
    );
    let run = server.trigger("w");
    wait_until("two failures", || server.states() == "slow:running flaky:failed bad:failed last:blocked");
    assert_eq!(server.task("bad")["items"][0]["item"], "a\0b");
    server.sousa("retry last slow").exits(2).says("is running");
    server.write("fixed", "").sousa("retry last flaky").exits(0).says("is being tried again");
    server.sousa("mark-success last bad").exits(0);
    server.wait_for_words("last", 1);
    server.sousa("pause last").exits(0).says("is pausing");
    server.write("go", "");
    server.wait_for(run, "succeeded");
    assert_eq!(server.wait_for_words("slow", 1).len(), 1);
}

#[test]
fn a_bad_night_is_found_and_resumed() {
    let server = Server::new();
    server
        .apply("up", "tasks: {a: {shell: '[ -e HERE/fixed ]'}}")
        .apply("down", "tasks: {w: {wait_for: {workflow: up, on_failure: fail}}}")
        .apply("good", "tasks: {a: {shell: 'true'}}");
    let down = server.trigger("down --at 2024-03-01");
    server.sousa("trigger up --at 2024-03-01 --wait").exits(1);
    server.ok("trigger good --wait");
    server.wait_for(down, "failed");
    assert_eq!(column(&server.runs("--failed --since 12h"), "workflow"), ["down", "up"]);
    server.write("fixed", "").sousa("resume --failed --since 12h").exits(0).says("2 of 2 runs succeeded");
}

#[test]
fn pools_quotas_and_groups_hold_jobs_back_say_so_and_do_not_leak() {
    let mut server = Server::new();
    server.ok("pool set db 1");
    for name in ["one", "two"] {
        server
            .apply(
                name,
                &format!(
                    "tasks: {{a: {{pool: db, shell: 'echo {name} >> HERE/ran; {}'}}, \
            free: {{shell: echo >> HERE/free-{name}}}}}",
                    gate("HERE/go")
                ),
            )
            .trigger(name);
    }
    wait_until("the job outside the pool", || server.path("free-two").exists());
    server.restart();
    server.sousa("why two").says("a waits for the pool `db`, which has 1 slot, held by run 1 of one");
    server.ok("stop one");
    assert_eq!(server.wait_for_words("ran", 2), ["one", "two"]);
    server.ok("resume one --detach");
    server.ok("project set default --slots 1");
    server.ok("pool set db 5");
    server.sousa("why one a").says("a waits under its project's quota of 1 slot, held by run 2 of two");
    server.ok("project set default --slots none");
    server.wait_for_words("ran", 3);
    server.write("go", "").apply("gpu", "tasks: {a: {shell: 'true', worker_group: gpu}}");
    let run = server.trigger("gpu");
    server.sousa("why gpu").says("a waits for a worker in the group `gpu`, which has none");
    server.options = "-D worker.groups=default,gpu".into();
    server.restart();
    for run in [1, 2, run] {
        server.wait_for(run, "succeeded");
    }
    assert!(
        server.request("GET", "/metrics").send().unwrap().text().unwrap().contains("sousa_pool_used{pool=\"db\"} 0")
    );
}

#[test]
fn sousa_run_shares_the_home_and_keeps_its_own_runs() {
    let mut server = Server::new();
    server
        .write("local.yaml", "tasks: {w: {wait_for: x}, a: {after: w, shell: '[ -e fixed ]'}}")
        .sousa("run local.yaml")
        .exits(1)
        .says("is passed over");
    assert_eq!(server.api("POST", "/runs/1/resume", serde_json::json!({})).0, 409);
    server.restart();
    server.write("fixed", "").sousa("resume last").exits(0);
    server.apply("served", "tasks: {a: {shell: echo hi}}").ok("trigger served --wait");
    assert_eq!(column(&server.runs(""), "project"), ["null", "default"]);
    server.terminate();
    let database = server.database.as_ref().map_or(String::new(), |url| format!("-D database={url}"));
    server.sousa(&format!("logs served a {database}")).exits(0).says("hi");
    server.sousa(&format!("rerun served {database}")).exits(2).says("is the server's, which is not running");
    server.sousa("trigger served").exits(2).says("no server runs on");
}

#[test]
fn items_of_any_length_are_stored_and_told_apart() {
    let server = Server::new();
    let mut random = fastrand::Rng::with_seed(1);
    let long: String = (0..9000).map(|_| random.alphanumeric()).collect();
    server
        .apply("w", "tasks: {a: {for_each: '${list}', shell: 'echo ${#item} >> HERE/sizes'}}")
        .ok(&format!("trigger w --wait -p list={long}a,{long}b"));
    assert_eq!(server.words("sizes"), "9001 9001");
}
