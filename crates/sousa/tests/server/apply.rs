use serde_json::json;

use crate::support::serve::{PASSWORD, Server};
use crate::support::{Place, gate};

#[test]
fn a_version_is_made_only_by_a_change_and_exported_as_written() {
    let server = Server::new();
    let text = "\u{feff}# 每日\r\nname: 销售 日报/v1\r\ntasks:   # as typed\r\n  a: {shell: echo one}\r\n";
    server
        .write("flows/deep/sales.YML", text)
        .write("flows/notes.yaml", "colour: red")
        .write("flows/.hidden/x.yaml", "tasks: 1");
    server
        .sousa("apply flows --dry-run")
        .exits(0)
        .says("created 销售 日报/v1 (version 1)")
        .says("notes.yaml has no `tasks`");
    assert_eq!(server.sousa("workflows --json").json(), json!([]));
    server.sousa("apply flows").exits(0).says("in project default");
    server.sousa("apply flows/deep/sales.YML").exits(0).says("Nothing has changed");
    server.write("flows/deep/sales.YML", text.replace("one", "two"));
    server.sousa("apply flows").exits(0).says("(version 2)").says("+  a: {shell: echo two}");
    assert_eq!(server.ok("export '销售 日报/v1' --version 1"), text);
    assert_eq!(server.ok("export '销售 日报/v1'"), text.replace("one", "two"));
    server.sousa("trigger '销售 日报/v1' --wait --logs").exits(0).says("two");
}

#[test]
fn an_invalid_workflow_in_a_folder_applies_nothing() {
    let server = Server::new();
    server.write("flows/good.yaml", "tasks: {a: {shell: sh x.sh, files: x.sh}}").write("flows/x.sh", "true");
    for (text, cause) in [
        ("tasks: {a: {shell: x, after: b}}", "flows/bad.yaml:1:30: there is no task `b`"),
        ("task: {a: {shell: x}}", "did you mean `tasks`"),
        ("tasks: {a: {shell: x", "flows/bad.yaml:1"),
        ("name: good\ntasks: {a: {shell: x}}", "is called `good` too"),
        ("tasks: {a: {shell: x, pool: db}}", "there is no pool `db`"),
        ("tasks: {a: {shell: x, environment: py}}", "there is no environment `py`"),
        ("tasks: {a: {shell: x, files: gone.sh}}", "no file `gone.sh`"),
        ("tasks: {a: {shell: x, files: /etc/passwd}}", "not a path from the workflow's folder"),
        ("tasks: {a: {workflow: goood}}", "did you mean `good`"),
        ("tasks: {a: {wait_for: {workflow: x, project: other}}}", "no project `other`"),
        ("schedule: {cron: '@daily', calendar: cn}\ntasks: {a: {shell: x}}", "there is no calendar `cn`"),
        (
            "schedule: {cron: '@daily', start: 2024-02-01, end: 2024-01-01}\ntasks: {a: {shell: x}}",
            "ends before it starts",
        ),
        ("alerts: ops\ntasks: {a: {shell: x}}", "there is no channel `ops`"),
        ("deadline: 8\ntasks: {a: {shell: x}}", "is not a deadline"),
    ] {
        server.write("flows/bad.yaml", text).sousa("apply flows").exits(2).says(cause);
        assert_eq!(
            (server.sousa("workflows --json").json(), server.sousa("file list --json").json()),
            (json!([]), json!([])),
            "{text}"
        );
    }
}

#[test]
fn a_run_keeps_its_version_until_it_is_resumed_with_the_latest() {
    let server = Server::new();
    let flow = |last: &str| {
        format!(
            "tasks: {{a: {{shell: '{}'}}, b: {{after: a, workflow: inner}}, c: {{after: b, shell: {last}}}}}",
            gate("HERE/go")
        )
    };
    server.apply("inner", "tasks: {i: {shell: echo old}}").apply("w", &flow("exit 3"));
    let run = server.trigger("w");
    server.apply("inner", "tasks: {i: {shell: echo new}}").apply("w", &flow("echo mended")).write("go", "");
    server.wait_for(run, "failed");
    assert_eq!(server.log("b/i"), "old\n");
    server.sousa("resume last").exits(1).says("is at version 3 now");
    server.sousa("resume last --latest --logs").exits(0).says("mended");
    assert_eq!((server.run()["version"].as_i64(), server.attempts("a").as_str()), (Some(3), "succeeded"));
    server.sousa("trigger w --wait --logs").exits(0).says("new");
}

#[test]
fn pruning_removes_only_what_nothing_calls() {
    let server = Server::new();
    server
        .write("flows/a.yaml", "tasks: {t: {workflow: b.yaml}}")
        .write("flows/b.yaml", "name: callee\ntasks: {t: {shell: 'true'}}");
    server.write("flows/c.yaml", "schedule: '@yearly'\ntasks: {t: {shell: 'true'}}").sousa("apply flows").exits(0);
    server.ok("schedule off c");
    server.sousa("remove callee").exits(2).says("would have no workflow `callee`");
    server.sousa("apply flows/a.yaml --prune").exits(2).says("name the folder");
    std::fs::rename(server.path("flows/c.yaml"), server.path("c.yaml")).unwrap();
    server.sousa("apply flows").exits(0).says("Nothing has changed");
    server.sousa("apply flows --prune").exits(0).says("removed c");
    server.sousa("trigger c").exits(2).says("there is no workflow `c`");
    server.sousa("apply c.yaml").exits(0).says("created c (version 2)").says("stays off");
}

#[test]
fn a_stale_edit_is_a_conflict() {
    let server = Server::new();
    let save = |base: u32, script: &str| {
        server.api("POST", "/projects/default/apply", json!({"workflows": [{"path": "w.yaml", "text": format!("tasks: {{a: {{shell: {script}}}}}"), "base_version": base}]})).0
    };
    assert_eq!([save(0, "a"), save(0, "b"), save(1, "c"), save(1, "d")], [200, 409, 200, 409]);
}

#[test]
fn parameters_environments_and_secrets_reach_a_job_and_no_secret_comes_back() {
    let server = Server::new();
    server.ok("param set day '$[yyyy-MM-dd]'");
    server.ok("param set region weak");
    server.ok("environment set py MODE=fast 'PATH=/first:${PATH}' --setup 'READY=$MODE-yes'");
    server.shell("echo 's3cr3t-value' | sousa secret set db-main").exits(0);
    server.apply(
        "w",
        r#"
params: {region: strong}
defaults: {environment: py}
tasks:
  a:
    env: {PATH: "/second:${PATH}"}
    shell: |
      echo ${day} ${region} $READY ${PATH%%/usr*} ${system.project.name} ${SOUSA_ADMIN_PASSWORD:-hidden}
      s=${secret.db-main}; printf %s "${s:0:5}"; sleep 0.1; echo "${s:5}"
  b: {python: "import os; print(os.environ['READY'])"}
"#,
    );
    server.ok("trigger w --at 2024-03-01 --wait");
    assert!(server.log("a").starts_with("2024-03-01 strong fast-yes /second:/first:"), "{}", server.log("a"));
    assert!(server.log("a").ends_with(" default hidden\n***\n"), "{}", server.log("a"));
    assert_eq!(server.log("b"), "fast-yes\n");
    server.ok("backup all.tar");
    server
        .shell(
            "sousa secret list --json > said; sousa audit >> said; sousa show last --json >> said; \
        grep -rl s3cr3t said all.tar home server.log",
        )
        .exits(1);
    server.sousa("environment remove py").exits(2).says("in use by default/w");
    server
        .apply("leak", "tasks: {a: {shell: 'echo ${secret.db-main} > f', artifacts: f}}")
        .sousa("trigger leak --wait")
        .exits(1)
        .says("one holds a secret");
    server.ok("secret remove db-main");
    server.sousa("trigger w --wait").exits(1).says("run `sousa secret set db-main`");
}

#[test]
fn contexts_take_the_same_files_to_two_servers() {
    let (test, production, laptop) =
        (Server::new(), Server::new(), Place::new("tasks: {a: {shell: 'echo ${where}; [ -z \"${fail:-}\" ]'}}"));
    production.ok("project set sales");
    laptop
        .shell(&format!("echo wrong-password | sousa login {} --user admin", test.url))
        .exits(2)
        .says("the user or the password is wrong");
    laptop.shell(&format!("echo \"{PASSWORD}\" | sousa login {} --user admin --context test", test.url)).exits(0);
    laptop
        .shell(&format!(
            "SOUSA_TOKEN={} sousa login {}/ --context production --project sales",
            production.token, production.url
        ))
        .exits(0);
    laptop
        .sousa("param set where production")
        .exits(0)
        .says(&format!("On production ({}), in project sales", production.url));
    laptop.sousa("param set where test --context test").exits(0);
    for context in ["test", "production"] {
        laptop.sousa(&format!("apply w.yaml --context {context}")).exits(0).says(&format!("On {context} ("));
        assert!(
            laptop
                .sousa(&format!("trigger w --wait --logs --context {context}"))
                .exits(0)
                .out
                .contains(&format!("\n{context}\n"))
        );
    }
    // The hint must not lead to run 1 of production.
    laptop.sousa("run w.yaml -p where=here -p fail=1").exits(1).says("sousa resume 1 --context local");
    laptop.sousa("runs --context nowhere").exits(2).says("only local, production, test");
    laptop.sousa("logout --context test").exits(0);
    assert_eq!(test.get("/tokens")["items"].as_array().unwrap().len(), 1);
}
