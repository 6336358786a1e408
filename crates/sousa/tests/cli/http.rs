use serde_json::{Value, json};

use crate::support::{Place, Said, http_server};

fn requests(place: &Place) -> Vec<Value> {
    place.read("requests").lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn every_method_is_sent_and_the_reply_is_passed_on() {
    let place = Place::new(
        "
tasks:
  get: {http: '${base}/x'}
  head: {http: {url: 'http://127.0.0.1:${port}/x', method: head}}
  post: {http: {url: '${base}/x', body: hello}}
  put: {http: {url: '${base}/x', method: PUT}}
  delete: {http: {url: '${base}/x', method: DELETE}}
  see: {after: get, shell: 'echo ${get.status} ${get.response}'}",
    );
    let (_server, port) = http_server(&place, &[]);
    // Plain HTTP must work on a machine with no certificates.
    let mut run = place.command(&format!("run w.yaml --slots 1 -p base=http://127.0.0.1:{port} -p port={port}"));
    Said::of(run.env("SSL_CERT_FILE", "/dev/null").env("SSL_CERT_DIR", place.path("none"))).exits(0);
    assert_eq!(
        json!(requests(&place).iter().map(|seen| &seen["method"]).collect::<Vec<_>>()),
        json!(["GET", "HEAD", "POST", "PUT", "DELETE"])
    );
    assert_eq!(place.log("see"), "200 状态 ok\n");
}

#[test]
fn a_value_reaches_the_server_exactly_in_every_part_of_a_request() {
    let place = Place::new(
        r#"
tasks:
  parts:
    http:
      url: ${base}/a/${x}?in_url=${x}
      query: {q: "${x}", many: [1, 2]}
      headers: {X-Value: "${x}"}
      body: {text: "${x}", n: 1.5, list: [true, null, "007"]}
  json: {http: {url: "${base}/", body: '{"quoted": "\"${x}", "bare": ${x}, "n": ${n}}'}}
  form: {http: {url: "${base}/", headers: {content-type: application/x-www-form-urlencoded}, body: "a=${amp}"}}
  xml: {http: {url: "${base}/", headers: {Content-Type: text/xml}, body: "<a>${amp}</a>"}}
  fields: {http: {url: "${base}/", headers: {content-type: application/x-www-form-urlencoded}, body: {a: "${amp}", b: 1.10}}}"#,
    );
    let (_server, port) = http_server(&place, &[]);
    let x = "a/b?c=d&e#f+%20 \"中\\文'";
    Said::of(
        place
            .command(&format!("run w.yaml --slots 1 -p base=http://127.0.0.1:{port} -p n=3 -p 'amp=<&' -p"))
            .arg(format!("x={x}")),
    )
    .exits(0);
    let seen = requests(&place);
    let body = |at: usize| serde_json::from_str::<Value>(seen[at]["body"].as_str().unwrap()).unwrap();
    assert_eq!((&seen[0]["path"], &seen[0]["headers"]["x-value"]), (&json!(["a", x]), &json!(x)));
    assert_eq!(seen[0]["query"], json!({"in_url": [x], "q": [x], "many": ["1", "2"]}));
    assert_eq!(
        (body(0), &seen[0]["headers"]["content-type"]),
        (json!({"text": x, "n": 1.5, "list": [true, null, "007"]}), &json!("application/json"))
    );
    assert_eq!(body(1), json!({"quoted": format!("\"{x}"), "bare": x, "n": 3}));
    assert_eq!(
        [&seen[2]["body"], &seen[3]["body"], &seen[4]["body"]],
        ["a=%3C%26", "<a>&#60;&#38;</a>", "a=%3C%26&b=1.10"]
    );
}

#[test]
fn a_value_that_would_change_the_request_is_refused() {
    for (http, value, cause) in [
        ("{url: 'http://127.0.0.1:${x}/'}", "1/other", "in a URL's host"),
        ("{url: 'http://127.0.0.1:1/a/${x}/b'}", "..", "in a URL's path"),
        ("{url: 'http://127.0.0.1:1/', headers: {A: '${x}'}}", "a\r\nB: c", "line break"),
    ] {
        let place = Place::new(&format!("tasks: {{t: {{http: {http}}}}}"));
        Said::of(place.command("plan w.yaml -p").arg(format!("x={value}"))).says("would be refused").says(cause);
    }
}

#[test]
fn a_reply_is_judged_by_its_status_and_body() {
    let cases = [
        ("status/204", "", "succeeded"),
        ("status/302", "", "succeeded"),
        ("status/302", "status: 302", "succeeded"),
        ("status/404", "status: [200, 4xx]", "succeeded"),
        ("status/500", "status: any, contains: ok", "succeeded"),
        ("empty", "lacks: error", "succeeded"),
        ("large", "contains: the end", "succeeded"),
        ("status/500", "lacks: error", "got the status 500 Internal Server Error, not 2xx"),
        ("status/200", "status: 201", "got the status 200 OK, not 201"),
        ("x", "contains: 完成", "got a reply that lacks `完成`"),
        ("x", "lacks: 状态", "got a reply that contains `状态`"),
    ];
    let place = Place::new("");
    let (_server, port) = http_server(&place, &[]);
    let task = |(at, (path, expect, _)): (usize, &(&str, &str, &str))| {
        format!("  t{at}: {{http: {{url: 'http://127.0.0.1:{port}/{path}', expect: {{{expect}}}}}}}\n")
    };
    place
        .write("w.yaml", format!("tasks:\n{}", cases.iter().enumerate().map(task).collect::<String>()))
        .sousa("run w.yaml")
        .exits(1);
    for (at, (.., verdict)) in cases.iter().enumerate() {
        assert_eq!(place.sousa(&format!("why last t{at}")).out, format!("t{at} {verdict}\n"));
    }
    assert_eq!(place.task("t6")["outputs"], json!({"t6.status": "200"}));

    let post = |status| format!("tasks: {{t: {{http: {{url: 'http://127.0.0.1:{port}/status/{status}', body: x}}}}}}");
    place.write("w.yaml", post(307)).sousa("run w.yaml").exits(0);
    place.write("w.yaml", post(301)).sousa("run w.yaml").exits(1).says("301 Moved Permanently, not 2xx");
}

#[test]
fn a_timeout_or_a_stop_closes_the_connection() {
    let place = Place::new("");
    let (server, port) = http_server(&place, &[]);
    let workflow =
        |timeout| format!("tasks: {{t: {{http: 'http://127.0.0.1:{port}/hang?token=hidden', timeout: {timeout}}}}}");
    place.write("w.yaml", workflow("1s")).sousa("run w.yaml").exits(1).says("timed out after 1s");
    place.wait_for_words("closed", 1);

    let run = place.write("closed", "").write("requests", "").write("w.yaml", workflow("none")).start("run w.yaml");
    place.wait_for_words("requests", 1);
    place.sousa("stop last").exits(0);
    place.wait_for_words("closed", 1);
    assert_eq!((run.code(), &*place.attempts("t")), (Some(1), "stopped"));

    server.kill();
    assert!(!place.sousa("run w.yaml").exits(1).says("Connection refused").err.contains("hidden"));
}
