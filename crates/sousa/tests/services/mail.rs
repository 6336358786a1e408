use std::net::TcpListener;
use std::process::Stdio;

use serde_json::Value;

use crate::support::serve::Server;
use crate::support::{Background, Place, repository, wait_until};

#[test]
fn mail_arrives_after_a_restart_once_the_mail_server_is_up() {
    let place = Place::new("");
    let [smtp, web] = [0; 2]
        .map(|_| TcpListener::bind("127.0.0.1:0").unwrap())
        .map(|listener| listener.local_addr().unwrap().to_string());
    place.write("passwords", "me:p@ss");
    let mut server = Server::with(&format!("-D mail.url=smtp://me:p%40ss@{smtp} -D mail.from=jobs@example.com"));
    server.ok("channel set team mail --to a@example.com,b@example.com");
    server
        .apply("日报", "alerts: {to: [team, c@example.com]}\ntasks: {'<b>装载</b>': {shell: exit 3}}")
        .sousa("trigger 日报 --at 2024-03-01 --wait")
        .exits(1);
    server.wait_to_say("alerts", "the mail server did not take it");
    server.restart();

    let mut mailpit = place.program(repository().join(".tools/mailpit/bin/mailpit").to_str().unwrap());
    mailpit.args([
        "--disable-version-check",
        "--smtp-disable-rdns",
        "--smtp-auth-allow-insecure",
        "--smtp-auth-file",
        "passwords",
        "-d",
        "mail.db",
        "-s",
        &smtp,
        "-l",
        &web,
    ]);
    let _mailpit = Background(mailpit.stdout(Stdio::null()).spawn().unwrap());
    let get = |path: &str| {
        serde_json::from_str::<Value>(&place.shell(&format!("curl -s http://{web}/api/v1/{path}")).out)
            .unwrap_or_default()
    };
    wait_until("three messages", || get("messages")["total"] == 3);
    let mut recipients: Vec<String> = get("messages")["messages"]
        .as_array()
        .unwrap()
        .iter()
        .map(|message| message["To"][0]["Address"].to_string())
        .collect();
    recipients.sort();
    assert_eq!(recipients.concat(), r#""a@example.com""b@example.com""c@example.com""#);
    let message = get("message/latest");
    assert_eq!(
        ["/Subject", "/From/Address", "/HTML"].map(|field| message.pointer(field).unwrap().as_str().unwrap()),
        ["[sousa] default/日报 failed for 2024-03-01 00:00:00 UTC", "jobs@example.com", ""]
    );
    for part in ["`<b>装载</b>` exited with code 3.", "/runs/1", "sousa logs 1"] {
        assert!(message["Text"].as_str().unwrap().contains(part), "{message}");
    }
}
