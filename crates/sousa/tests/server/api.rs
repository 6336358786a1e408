use std::io::{BufRead, BufReader, Read, Write};

use serde_json::{Value, json};

use crate::support::gate;
use crate::support::serve::{Server, answer, column};

const RUNS: &str = "/projects/default/workflows/w/runs";

#[test]
fn a_key_starts_work_once_across_races_and_restarts() {
    let mut server = Server::new();
    server.apply("w", "overlap: parallel\ntasks: {a: {shell: 'true'}}");
    let start = |server: &Server, key: &str, at: &str| {
        answer(
            server
                .request("POST", RUNS)
                .bearer_auth(&server.token)
                .header("idempotency-key", key)
                .json(&json!({"at": at})),
        )
    };
    let ids = std::thread::scope(|threads| {
        [0; 8]
            .map(|_| threads.spawn(|| start(&server, "k", "2024-03-01").1["id"].clone()))
            .map(|thread| thread.join().unwrap())
    });
    assert_eq!(ids, [1; 8]);
    server.restart();
    assert_eq!(start(&server, "k", "2024-03-01").1["id"], 1);
    assert_eq!(start(&server, "k", "2024-03-02").1["code"], "key_reused");
    assert_eq!([start(&server, "new", "never").0, start(&server, "new", "2024-03-02").0], [400, 201]);
    for _ in 0..2 {
        server.ok("backfill w --from 2024-01-01 --to 2024-01-02 --idempotency-key 夜 --wait");
    }
    assert_eq!(server.runs("").len(), 4);
}

#[test]
fn pages_cover_a_list_once_while_it_grows() {
    let server = Server::new();
    server.ok("project set other");
    server.apply("w", "overlap: parallel\ntasks: {a: {shell: 'true'}}").ok("apply w.yaml --project other");
    for project in ["default", "other", "other", "default", "default", "other", "default"] {
        server.trigger(&format!("w --project {project}"));
    }
    let (mut seen, mut after) = (Vec::new(), String::new());
    loop {
        let page = server.get(&format!("/runs?limit=3{after}"));
        seen.extend(column(page["items"].as_array().unwrap(), "id"));
        server.trigger("w");
        let Some(next) = page["next"].as_str() else { break };
        after = format!("&after={next}");
    }
    assert_eq!(seen, ["7", "6", "5", "4", "3", "2", "1"]);
    assert_eq!(
        server.get("/projects?limit=1&after=default"),
        json!({"items": [server.get("/projects/other")], "next": null})
    );
}

#[test]
fn events_and_logs_arrive_while_the_run_goes_on() {
    let server = Server::new();
    server.ok("project set other");
    server.apply("w", &format!("tasks: {{a: {{shell: 'echo first; {}; echo last'}}}}", gate("HERE/go")));
    let open = |path: &str, token: &str| {
        BufReader::new(server.request("GET", path).bearer_auth(token).send().unwrap()).lines().map(Result::unwrap)
    };
    let events = |token: &str| {
        open("/events", token).filter_map(|line| serde_json::from_str::<Value>(line.strip_prefix("data:")?).ok())
    };
    let (mut all, mut strangers) = (events(&server.token), events(&server.member("li", "viewer", "other")));
    server.trigger("w");
    assert_eq!(column(&all.by_ref().take(3).collect::<Vec<_>>(), "event"), ["run", "attempt", "job"]);
    let mut log = open("/runs/1/logs?task=a&follow=true", &server.token);
    assert_eq!(log.next().unwrap(), "first");
    server.write("go", "");
    assert_eq!(log.collect::<Vec<_>>(), ["last"]);
    assert_eq!(all.nth(2).unwrap()["run"]["state"], "succeeded");
    server.ok("apply w.yaml --project other");
    server.trigger("w --project other");
    assert_eq!(strangers.next().unwrap()["run"]["id"], 2);
}

#[test]
fn every_refusal_has_a_code_a_message_and_its_field() {
    let server = Server::with("-D limits.request=1MiB");
    server.apply("w", "tasks: {a: {shell: 'true'}}");
    let (deep, bomb) =
        ("[".repeat(100_000), json!({"workflows": [{"path": "b.yaml", "text": "[".repeat(100_000)}]}).to_string());
    for (method, path, body, code, field) in [
        ("POST", RUNS, "{", "invalid", "body"),
        ("POST", RUNS, "{} {}", "invalid", "body"),
        ("POST", RUNS, r#"{"at": 5}"#, "invalid", "at"),
        ("POST", RUNS, r#"{"at": "9999-12-31 23:59:59"}"#, "invalid", "at"),
        ("POST", RUNS, r#"{"zone": "Mars"}"#, "invalid", "zone"),
        ("POST", RUNS, r#"{"parms": {}}"#, "invalid", "parms"),
        ("POST", RUNS, r#"{"params": {"a": 1}}"#, "invalid", "params.a"),
        ("POST", RUNS, r#"{"params": {"secret.a": "b"}}"#, "invalid", "params"),
        ("POST", RUNS, &json!({"part": {"only": ["a,".repeat(100_000)]}}).to_string(), "too_large", "part"),
        ("POST", RUNS, r#"{"slots": 0}"#, "invalid", "slots"),
        ("POST", RUNS, r#"{"part": {"only": ["b"]}}"#, "invalid", "part"),
        ("POST", "/projects/default/workflows/w/backfills", r#"{"from": "2024-01-01"}"#, "invalid", "to"),
        ("POST", "/projects/default/apply", &bomb, "invalid_workflow", "workflows"),
        ("POST", "/session", &deep[..10_000], "invalid", "[0]"),
        ("POST", "/projects/default/workflows/%00/runs", "", "not_found", "workflow"),
        ("GET", "/projects/%FF", "", "invalid", "path"),
        ("GET", "/runs/99999999999999999999", "", "invalid", "run"),
        ("GET", "/runs/-1", "", "not_found", "run"),
        ("GET", "/runs?limit=0", "", "invalid", "limit"),
        ("GET", "/runs?state=happy", "", "invalid", "state"),
        ("GET", "/runs?after=x", "", "invalid", "after"),
        ("PUT", "/backup", "no tar", "invalid", "body"),
        ("GET", "/nowhere", "", "not_found", "path"),
        ("DELETE", "/runs", "", "method_not_allowed", "method"),
    ] {
        let (_, refusal) = answer(server.request(method, path).bearer_auth(&server.token).body(body.to_owned()));
        assert_eq!(
            (refusal["code"].as_str(), refusal["field"].as_str()),
            (Some(code), Some(field)),
            "{method} {path}: {refusal}"
        );
        assert!(refusal["message"].as_str().unwrap().len() > 20);
    }
    assert_eq!(server.get("/runs?workflow=%00")["items"], json!([]));

    // Refused for what it announces, without a byte of it being sent.
    let mut socket = std::net::TcpStream::connect(server.url.trim_start_matches("http://")).unwrap();
    write!(
        socket,
        "POST /api/v1{RUNS} HTTP/1.1\r\nHost: x\r\nConnection: close\r\nAuthorization: Bearer \
        {}\r\nContent-Length: 99999999999\r\n\r\n",
        server.token
    )
    .unwrap();
    let mut reply = String::new();
    socket.read_to_string(&mut reply).unwrap();
    assert!(reply.starts_with("HTTP/1.1 413") && reply.contains("limits.request"), "{reply}");
}

#[test]
fn the_document_resolves_and_the_metrics_count() {
    let server = Server::new();
    let document = server.get("/openapi.json");
    for reference in document.to_string().split("\"$ref\":\"#").skip(1).map(|rest| rest.split('"').next().unwrap()) {
        assert!(document.pointer(reference).is_some(), "{reference}");
    }
    server.apply("w", "tasks: {a: {shell: exit 1}}").apply("waits", "tasks: {a: {wait_for: w}}").trigger("waits");
    assert_eq!(server.api("POST", &format!("{RUNS}?wait=1m"), json!({})).1["state"], "failed");
    let metrics = server.request("GET", "/metrics").send().unwrap().text().unwrap();
    for line in ["sousa_runs_ended_total{state=\"failed\"} 1", "sousa_jobs{state=\"waiting\"} 1", "sousa_scheduling"] {
        assert!(metrics.contains(line), "{line}:\n{metrics}");
    }
}
