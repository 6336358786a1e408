use serde_json::Value;

use crate::support::serve::{Server, column};
use crate::support::{gate, http_server, wait_until};

/// What the receiver has got, once that is at least `count` requests.
fn received(server: &Server, count: usize) -> Vec<Value> {
    wait_until("the alerts", || server.read("requests").matches('\n').count() >= count);
    let request = |line: &str| {
        let mut request: Value = serde_json::from_str(line).unwrap();
        request["body"] = serde_json::from_str(request["body"].as_str().unwrap()).unwrap();
        request
    };
    server.read("requests").lines().map(request).collect()
}

fn bodies(server: &Server, count: usize) -> Vec<Value> {
    received(server, count).into_iter().map(|request| request["body"].clone()).collect()
}

#[test]
fn a_failure_is_told_at_once_and_once_with_its_task_cause_and_link() {
    let server = Server::with("-D url=https://sousa.example.com/");
    let (_receiver, port) = http_server(&server, &[]);
    server.ok(&format!("channel set hook webhook --url http://127.0.0.1:{port}/hook"));
    server.ok("project set default --alerts hook");
    server.apply("inner", "tasks: {load: {shell: exit 3, retries: 1, retry_interval: 0}}");
    server.apply("quiet", "alerts: []\ntasks: {a: {shell: exit 1}}").sousa("trigger quiet --wait").exits(1);
    server
        .apply("caught", "tasks: {a: {shell: exit 1}, b: {after: a, when: failed('a'), shell: 'true'}}")
        .ok("trigger caught --wait");
    let run = server
        .apply("w", &format!("tasks: {{call: {{workflow: inner}}, slow: {{shell: '{}; exit 1'}}}}", gate("HERE/go")))
        .trigger("w --at 2024-03-01");
    let notice = bodies(&server, 1).remove(0);
    assert_eq!(server.state(run), "running");
    let fields =
        ["event", "workflow", "task", "cause", "link", "logical_time"].map(|field| notice[field].as_str().unwrap());
    assert_eq!(
        fields,
        [
            "failure",
            "w",
            "call/load",
            "`call/load` exited with code 3.",
            "https://sousa.example.com/runs/3",
            "2024-03-01T00:00:00+00:00"
        ]
    );
    server.write("go", "").wait_for(run, "failed");
    assert_eq!(server.sousa("alerts --json").json().as_array().unwrap().len(), 1);
    server.sousa("resume last").exits(1);
    assert_eq!(bodies(&server, 2).len(), 2);
}

#[test]
fn timeouts_successes_and_deadlines_go_to_those_who_ask() {
    let server = Server::new();
    let (_receiver, port) = http_server(&server, &[]);
    server.ok(&format!("channel set hook webhook --url http://127.0.0.1:{port}/hook"));
    server
        .apply(
            "task",
            "alerts: {to: hook, events: timeout}\ntasks: {a: {shell: exit 1}, b: {shell: sleep 60, \
        timeout: {warn: 300ms, fail: 600ms}}}",
        )
        .sousa("trigger task --wait")
        .exits(1);
    server
        .apply("whole", "alerts: hook\ntimeout: 200ms\ntasks: {a: {shell: sleep 60}}")
        .sousa("trigger whole --wait")
        .exits(1);
    server.apply("good", "alerts: {to: hook, events: success}\ntasks: {a: {shell: 'true'}}").ok("trigger good --wait");
    server.apply("late", "alerts: hook\nschedule: '* * * * * ?'\ndeadline: 300ms\ntasks: {w: {wait_for: nowhere}}");
    let notices = bodies(&server, 6);
    server.ok("remove late");
    assert_eq!(column(&notices, "event")[..6], ["timeout", "timeout", "timeout", "success", "deadline", "deadline"]);
    let causes = [
        "`b` has not ended after 300ms",
        "`b` timed out after 600ms.",
        "it timed out after 200ms, during `a`",
        "It succeeded in",
        "`w` waits for `nowhere`",
        "is queued: it waits for run 4",
    ];
    for (cause, expected) in column(&notices, "cause").iter().zip(causes) {
        assert!(cause.contains(expected), "{cause}");
    }
}

#[test]
fn each_chat_service_gets_its_own_form_and_names_stay_text() {
    let server = Server::new();
    let (_receiver, port) = http_server(&server, &[]);
    for (medium, secret) in [("slack", ""), ("dingtalk", "--secret SECkey"), ("feishu", "--secret key"), ("wecom", "")]
    {
        server.ok(&format!(
            "channel set {medium} {medium} --url 'http://127.0.0.1:{port}/{medium}?key=private-key' {secret}"
        ));
    }
    server
        .apply("w", "alerts: [slack, dingtalk, feishu, wecom]\ntasks: {'<!channel> \"甲\"': {shell: exit 1}}")
        .trigger("w");
    let requests = received(&server, 4);
    let of = |medium: &str| requests.iter().find(|request| request["path"][0] == medium).unwrap();
    assert!(of("slack")["body"]["text"].as_str().unwrap().contains("`&lt;!channel&gt; \"甲\"` exited with code 1"));
    for text in [
        &of("wecom")["body"]["text"]["content"],
        &of("dingtalk")["body"]["text"]["content"],
        &of("feishu")["body"]["content"]["text"],
    ] {
        assert!(text.as_str().unwrap().contains("/runs/1"), "{text}");
    }
    let sign = |key: &str, message: &str| {
        server
            .shell(&format!(
                "python3 -c \"import base64, hmac; print(base64.b64encode(hmac.digest(b'{key}', b'{message}', \
            'sha256')).decode(), end='')\""
            ))
            .exits(0)
            .out
    };
    let (ding, fei) = (&of("dingtalk")["query"], &of("feishu")["body"]);
    assert_eq!(ding["sign"][0], sign("SECkey", &format!("{}\\nSECkey", ding["timestamp"][0].as_str().unwrap())));
    assert_eq!(fei["sign"], sign(&format!("{}\\nkey", fei["timestamp"].as_str().unwrap()), ""));
    server
        .shell(
            "sousa channel list --json > said; sousa audit >> said; sousa backup b.tar; \
        grep -l private-key said b.tar server.log",
        )
        .exits(1);
}

#[test]
fn an_alert_outlasts_a_restart_and_a_receiver_that_is_down() {
    let mut server = Server::new();
    let (_receiver, port) = http_server(&server, &[]);
    server.ok(&format!("channel set down webhook --url http://127.0.0.1:{port}/status/503"));
    server.ok(&format!("channel set up webhook --url http://127.0.0.1:{port}/up"));
    server.sousa("channel test down").exits(2).says("answered 503");
    server.apply("w", "alerts: [down, up]\ntasks: {a: {shell: exit 1}}").trigger("w");
    server.wait_to_say("alerts", "answered 503");
    wait_until("the other", || server.read("requests").contains("[\"up\"]"));
    server.restart();
    server.ok(&format!("channel set down webhook --url http://127.0.0.1:{port}/back"));
    wait_until("the retry", || server.read("requests").contains("[\"back\"]"));
    wait_until("both to be sent", || {
        !column(server.sousa("alerts --json").json().as_array().unwrap(), "sent").contains(&"null".into())
    });
}
