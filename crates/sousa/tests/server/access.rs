use serde_json::{Value, json};

use crate::support::Place;
use crate::support::serve::{PASSWORD, Server, answer, column};

/// Each may do all that those before it may.
const RANKS: [&str; 7] = ["anyone", "user", "viewer", "operator", "editor", "owner", "admin"];

/// The least rank for each operation, and with `!` whether it also needs the project to have a tenant.
const LEAST: &str = "
    anyone: health metrics sign_in
    user: sign_out me change_password list_tokens create_token revoke_token list_projects list_runs get_events
        list_calendars list_pools list_channels list_datasources resume_many
    viewer: get_project list_members list_params list_secrets list_environments list_workflows get_workflow
        list_versions get_version get_experience list_files get_file list_file_versions get_content get_run
        get_run_summary get_logs list_backfills get_backfill list_alerts
    operator: stop pause stop_backfill switch_schedule switch_schedules
        trigger! resume! rerun! retry! mark_success! backfill!
    editor: apply_workflows! remove_workflow! put_file! remove_file! put_content! set_param! remove_param! set_secret!
        remove_secret! set_environment! remove_environment!
    owner: change_project set_member remove_member
    admin: list_users set_user remove_user create_project remove_project set_calendar remove_calendar set_pool
        remove_pool list_tenants set_tenant remove_tenant set_channel remove_channel test_channel list_settings
        set_datasource remove_datasource test_datasource list_audit back_up restore";

fn least(operation: &str) -> (usize, bool) {
    let mut rank = 0;
    for word in LEAST.split_whitespace() {
        rank = RANKS.iter().position(|own| word.strip_suffix(':') == Some(own)).unwrap_or(rank);
        if word.trim_end_matches('!') == operation {
            return (rank, word.ends_with('!'));
        }
    }
    panic!("{operation} is new; say here who may use it");
}

/// An account that every machine has, and that is not this one.
fn give_tenant(server: &Server, project: &str) {
    if server.sousa("tenant set t --account nobody").code != Some(0) {
        server.ok("tenant set t --account daemon");
    }
    server.ok(&format!("project set {project} --tenant t"));
}

#[test]
fn every_route_takes_exactly_the_roles_that_it_should() {
    let server = Server::new();
    server.ok("project set other");
    server.apply("w", "tasks: {a: {shell: 'true'}}").ok("trigger w --wait");
    // The plain user owns another project, which must count for nothing here.
    let member = |rank: &str| {
        if rank == "user" { server.member(rank, "owner", "other") } else { server.member(rank, rank, "default") }
    };
    let tokens: Vec<String> = ["sousa_forged".into()]
        .into_iter()
        .chain(RANKS[1..6].iter().map(|rank| member(rank)))
        .chain([server.token.clone()])
        .collect();
    let (document, mut walked) = (server.get("/openapi.json"), 0);
    for has_tenant in [false, true] {
        for (template, methods) in document["paths"].as_object().unwrap() {
            let known = template.replace("{project}", "default").replace("{run}", "1");
            let path = known
                .trim_start_matches("/api/v1")
                .split('/')
                .map(|part| if part.starts_with('{') { "404" } else { part })
                .collect::<Vec<_>>()
                .join("/");
            for (method, operation) in methods.as_object().unwrap() {
                let (name, method) = (operation["operationId"].as_str().unwrap(), method.to_uppercase());
                let (least, needs_tenant) = least(name);
                let ask = |token: Option<&String>| {
                    // No handler takes this body, so those that are allowed change next to nothing.
                    let request = server.request(&method, &path).body("not json");
                    let reply = match token {
                        Some(token) => request.bearer_auth(token),
                        None => request,
                    }
                    .send()
                    .unwrap();
                    let status = reply.status().as_u16();
                    if [401, 403].contains(&status) || status >= 500 {
                        reply.json::<Value>().unwrap()["code"].as_str().unwrap().to_owned()
                    } else {
                        "allowed".into()
                    }
                };
                for (rank, token) in [(0, None)].into_iter().chain(tokens.iter().map(Some).enumerate()) {
                    let expected = match rank {
                        0 if least > 0 => "unauthenticated",
                        _ if rank < least => "forbidden",
                        ..6 if needs_tenant && !has_tenant => "tenant_required",
                        _ => "allowed",
                    };
                    assert_eq!(ask(token), expected, "{method} {path} as {}", RANKS[rank]);
                    walked += 1;
                }
            }
        }
        give_tenant(&server, "default");
    }
    assert_eq!(walked, 2 * 8 * (LEAST.split_whitespace().count() - RANKS.len()));
}

#[test]
fn what_a_body_or_a_query_asks_for_is_checked_too() {
    let server = Server::new();
    for project in ["mine", "theirs"] {
        server.ok(&format!("project set {project}"));
    }
    let token = server.member("li", "owner", "mine");
    let ask =
        |method: &str, path: &str, body: Value| answer(server.request(method, path).bearer_auth(&token).json(&body));
    assert_eq!([false, true].map(|on| ask("PUT", "/projects/mine/schedules", json!({"on": on})).0), [200, 403]);
    give_tenant(&server, "mine");
    for body in [json!({"tenant": null}), json!({"tenant": "t"}), json!({"slots": 99})] {
        assert_eq!(ask("PATCH", "/projects/mine", body).0, 403);
    }
    assert_eq!(
        [ask("POST", "/tokens", json!({"user": "admin"})).0, ask("DELETE", "/tokens/1", json!({})).0],
        [403, 404]
    );

    server.write("up.yaml", "tasks: {a: {wait_for: nowhere}}").ok("apply up.yaml --project mine");
    server
        .write("down.yaml", "schedule: '@daily'\ntasks: {a: {wait_for: {workflow: up, project: mine}}}")
        .ok("apply down.yaml --project theirs");
    server.trigger("down --project theirs");
    assert_eq!(ask("GET", "/runs", json!({})).1["items"], json!([]));
    assert_eq!(column(ask("GET", "/projects", json!({})).1["items"].as_array().unwrap(), "name"), ["mine"]);
    for path in
        ["/runs?project=theirs", "/events?project=theirs", "/events?run=1", "/runs/1", "/runs/999", "/projects/none"]
    {
        assert_eq!(ask("GET", path, json!({})).0, 403, "{path}");
    }
    assert_eq!(
        ask(
            "POST",
            "/projects/mine/workflows/up/backfills",
            json!({"from": "2024-03-01", "to": "2024-03-01", "downstream": true})
        )
        .1["field"],
        "downstream"
    );
    assert_eq!(ask("POST", "/resume", json!({"runs": [1]})).0, 403);
    let spy = json!({"workflows": [{"path": "spy.yaml", "text": "tasks: {a: {wait_for: {workflow: down, project: theirs}}}"}]});
    assert_eq!(ask("POST", "/projects/mine/apply", spy).1["code"], "invalid_workflow");
    server.sousa("tenant set t --account root").exits(2).says("is root");
}

#[test]
fn tokens_end_when_revoked_expired_or_their_user_is_shut_out() {
    let server = Server::new();
    server.shell("echo first-password | sousa user set li --password").exits(0);
    let sign_in = |password: &str| {
        answer(server.request("POST", "/session").json(&json!({"user": "li", "password": password}))).1["token"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    let works = |token: &str| answer(server.request("GET", "/me").bearer_auth(token.trim())).0 == 200;
    let (session, lasting, revoked, brief) = (
        sign_in("first-password"),
        server.ok("token create --user li"),
        server.ok("token create --user li"),
        server.ok("token create --user li --expires 1ms"),
    );
    server.ok("token revoke 4");
    assert_eq!([&session, &lasting, &revoked, &brief].map(|token| works(token)), [true, true, false, false]);
    let laptop = Place::new("");
    laptop
        .shell(&format!(
            "echo first-password | sousa login {} --user li && printf 'first-password\\nsecond-password\\n' | \
        sousa user password && sousa token list",
            server.url
        ))
        .exits(0);
    assert_eq!([&session, &lasting, &sign_in("second-password")].map(|token| works(token)), [false, true, true]);
    server.ok("user set li --disabled");
    assert!(!works(&lasting));
    server.ok("user remove li");
    server.ok("user set li");
    assert!(!works(&lasting));
    server.sousa("user set admin --admin=false").exits(2).says("no administrator would be left");
    server.shell(&format!("sousa backup b.tar; grep -l -e {} -e second-password b.tar", server.token)).exits(1);
}

#[test]
fn failed_sign_ins_are_limited_and_audited() {
    let server = Server::with("-D limits.sign_in_failures=3");
    server.shell("echo li-password | sousa user set li --password").exits(0);
    let sign_in = |user: &str, password: &str| {
        answer(server.request("POST", "/session").json(&json!({"user": user, "password": password}))).0
    };
    let mut guesses = std::thread::scope(|threads| {
        [0; 6].map(|_| threads.spawn(|| sign_in("admin", "guess"))).map(|thread| thread.join().unwrap())
    });
    guesses.sort();
    assert_eq!(
        (guesses, sign_in("admin", PASSWORD), sign_in("li", "li-password"), sign_in("typed-a-password", "x")),
        ([401, 401, 401, 429, 429, 429], 429, 201, 401)
    );
    let audit = server.get("/audit?limit=5");
    let audit = audit["items"].as_array().unwrap();
    assert_eq!(column(audit, "user"), ["(unknown)", "li", "admin", "admin", "admin"]);
    assert_eq!(
        (audit[2]["action"].as_str(), audit[2]["address"].as_str()),
        (Some("fail to sign in"), Some("127.0.0.1"))
    );
}

#[test]
fn no_one_gains_more_than_they_were_given() {
    let server = Server::new();
    give_tenant(&server, "default");
    server.apply(
        "w",
        "schedule: '@yearly'\nparams: {day: x}\ntasks: {a: {wait_for: nowhere}, b: {after: a, shell: $TOOL_HOME/run}}",
    );
    let [operator, editor] = ["operator", "editor"].map(|role| server.member(role, role, "default"));
    let post = |token: &str, path: &str, body: Value| {
        answer(server.request("POST", path).bearer_auth(token.trim()).json(&body))
    };
    let start =
        |token: &str, name: &str| post(token, "/projects/default/workflows/w/runs", json!({"params": {name: "x"}})).0;
    assert_eq!([start(&operator, "day"), start(&operator, "TOOL_HOME"), start(&editor, "TOOL_HOME")], [201, 403, 201]);
    for run in [2, 1] {
        server.ok(&format!("stop {run}"));
    }
    assert_eq!(post(&operator, "/runs/1/resume", json!({"params": {"TOOL_HOME": "x"}})).0, 403);
    assert!(
        post(&server.ok("token create --user operator --expires 1h"), "/tokens", json!({})).1["expires"].is_string()
    );
    server.sousa("project set default --tenant none").exits(0).says("its schedules are held");
    server.sousa("why w").says("holds its schedules off");
}
