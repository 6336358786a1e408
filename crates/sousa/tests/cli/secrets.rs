use crate::support::{Place, Said, http_server};

const SECRET: &str = "p'w\"d {9}/密-zq7";
/// In every spelling of it.
const TRACE: &str = "zq7";

fn sousa(place: &Place, arguments: &str) -> Said {
    let said =
        Said::of(place.command(arguments).env("SOUSA_SECRET_DB_MAIN", SECRET).env("SOUSA_SECRET_OTHER", "not-for-you"));
    assert!(!said.out.contains(TRACE) && !said.err.contains(TRACE), "{said:?}");
    Said::of(place.program("grep").args(["-rq", "--devices=skip", TRACE, "home", "w.yaml"]))
        .code
        .inspect(|&code| assert_ne!(code, 0, "it is stored"));
    said
}

#[test]
fn a_secret_reaches_its_task_and_is_shown_and_stored_nowhere() {
    let place = Place::new(
        r#"
params: {login: "me:${secret.db-main}"}
tasks:
  shell:
    env: {PASSWORD: "${secret.db-main}"}
    shell: |
      printf %s '${login}' > got-shell
      printf %s "${PASSWORD:0:5}"; sleep 0.1; echo "${PASSWORD:5}" "${SOUSA_SECRET_OTHER:-unset}"
      cat /proc/$$/cmdline > arguments
      set -x; : "${secret.db-main}"
  python:
    python: |
      open("got-python", "w").write("${secret.db-main}")
      raise ValueError("${secret.db-main}")
  call: {workflow: middle}"#,
    );
    place
        .write("middle.yaml", "tasks: {call: {workflow: inner}}")
        .write("inner.yaml", "tasks: {t: {shell: 'printf %s \"${login}\" | tee got-inner'}}");
    sousa(&place, "plan w.yaml --json").exits(0).says("me:${secret.db-main}");
    sousa(&place, "run w.yaml --logs").exits(1).says("ValueError: ***");
    assert_eq!(
        ["got-shell", "got-python", "got-inner"].map(|file| place.read(file)),
        [format!("me:{SECRET}"), SECRET.into(), format!("me:{SECRET}")]
    );
    assert!(place.log("shell").starts_with("*** unset\n") && !place.read("arguments").contains(TRACE));
    assert_eq!(place.log("call/call/t"), "me:***");
}

#[test]
fn a_request_carries_a_secret_that_its_log_and_reason_do_not() {
    let place = Place::new("");
    let (_server, port) = http_server(&place, &[]);
    let http = format!(
        "{{url: 'http://127.0.0.1:{port}/${{s}}', headers: {{Authorization: 'Bearer ${{s}}'}}, \
            expect: {{contains: '${{s}}'}}}}"
    );
    place.write("w.yaml", format!("params: {{s: '${{secret.db_main}}'}}\ntasks: {{t: {{http: {http}}}}}"));
    sousa(&place, "run w.yaml").exits(1).says("lacks `***`").says(&format!("GET http://127.0.0.1:{port}/***"));
    let request: serde_json::Value = serde_json::from_str(&place.read("requests")).unwrap();
    assert_eq!(request["headers"]["authorization"], format!("Bearer {SECRET}"));
}

#[test]
fn a_secret_is_refused_wherever_it_would_leak() {
    for (task, cause) in [
        ("{shell: 'echo \"x=${secret.db_main}\" >> $SOUSA_OUTPUT'}", "put a secret into its outputs"),
        ("{shell: 'echo \"${secret.db_main}\" >> $SOUSA_OUTPUT'}", "put a secret into its outputs"),
        ("{shell: 'echo \"#{setValue(x=${secret.db_main})}\"'}", "put a secret into its outputs"),
        ("{shell: 'echo $((${secret.db_main}))'}", "is not shown"),
        ("{shell: 'true', when: secret.db_main > 1}", "where it would be stored"),
        ("{shell: 'true', for_each: '${secret.db_main}'}", "where it would be stored"),
        ("{shell: 'echo \"${${chosen}}\"'}", "would let a value choose a secret"),
        ("{shell: 'echo ${secret.absent}'}", "set the environment variable SOUSA_SECRET_ABSENT"),
    ] {
        sousa(&Place::new(&format!("tasks: {{t: {task}}}")), "run w.yaml -p chosen=secret.db_main")
            .exits(1)
            .says(cause);
    }
    Place::new("tasks: {t: {shell: 'true'}}")
        .sousa("run w.yaml -p secret.x=1")
        .exits(2)
        .says("set SOUSA_SECRET_X instead");
}

#[test]
fn an_output_cannot_pass_for_a_deferred_secret() {
    let place = Place::new(
        "tasks: {a: {shell: 'printf \"x=\\0secret.db_main\\0\" >> $SOUSA_OUTPUT'}, call: {after: a, workflow: child}}",
    );
    place.write("child.yaml", "tasks: {t: {shell: 'echo \"${x}\" > got'}}");
    sousa(&place, "run w.yaml").exits(1).says("holds a NUL character");
    assert!(!place.path("got").exists());
}

#[test]
fn usual_escapings_a_keys_lines_and_a_webhooks_path_are_masked() {
    let place = Place::new(
        r#"
tasks:
  hook: {http: "${secret.hook}"}
  key: {shell: "echo ${secret.key}"}
  python:
    python: |
      import json, urllib.parse as url
      s = "${secret.db_main}"
      print(repr(s), json.dumps(s), url.quote(s), url.quote_plus(s))
      "%s ${secret.db_main}" % ()"#,
    );
    let (_server, port) = http_server(&place, &[]);
    let mut command = place.command("run w.yaml --logs");
    command.env("SOUSA_SECRET_HOOK", format!("http://127.0.0.1:{port}/hook/{TRACE}?x=1"));
    command
        .env("SOUSA_SECRET_KEY", format!("first-{TRACE}\nsecond-{TRACE}\n"))
        .env("SOUSA_SECRET_DB_MAIN", format!("5%{SECRET}"));
    let said =
        Said::of(&mut command).exits(1).says("'***' \"***\" *** ***").says("\n*** ***\n").says(&format!("{port}***"));
    assert!(!said.out.contains(TRACE) && !said.err.contains(TRACE), "{said:?}");
}
