//! sousa beside other programs: a terminal, a TLS server, other shells and a schema validator.

use crate::support::serve::Server;
use crate::support::{Place, Said, gate, http_server, is_alive, repository, wait_until};

/// Writes `cert` and `key`, for 127.0.0.1.
fn certify(place: &Place) {
    let request = "req -x509 -newkey rsa:2048 -nodes -keyout key -out cert -subj /CN=localhost \
                   -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    Said::of(place.program("openssl").args(request.split_whitespace())).exits(0);
}

#[test]
fn a_terminal_shows_live_progress_and_ctrl_c_stops_the_run() {
    let place = Place::new(&format!(
        "tasks: {{a: {{shell: echo done}}, 装载: {{after: a, shell: 'echo $$ > pid; echo working; {}'}}}}",
        gate("go")
    ));
    let tmux = |arguments: &[&str]| {
        Said::of(place.program("tmux").env("LANG", "C.UTF-8").args(["-S", "tmux"]).args(arguments)).exits(0).out
    };
    tmux(&["new-session", "-d", "-x", "90", "-y", "30", "trap : INT; sousa run w.yaml; echo code $?; sleep 60"]);
    let shows = |parts: &[&str]| parts.iter().all(|part| tmux(&["capture-pane", "-p"]).contains(part));
    wait_until("the board", || shows(&["✓ a succeeded", "▸ 装载", "working", "1/2 tasks"]));
    tmux(&["send-keys", "C-c"]);
    wait_until("the end", || shows(&["was stopped", "sousa resume 1", "code 1"]));
    assert!(!shows(&["1/2 tasks"]) && !is_alive(&place.words("pid")));
    tmux(&["kill-server"]);
}

#[test]
fn https_trusts_only_the_machines_certificates() {
    let place = Place::new("");
    certify(&place);
    let (_server, port) = http_server(&place, &["cert", "key"]);
    place
        .write("w.yaml", format!("tasks: {{t: {{http: 'https://127.0.0.1:{port}/'}}}}"))
        .sousa("run w.yaml")
        .exits(1)
        .says("certificate");
    Said::of(place.command("run w.yaml").env("SSL_CERT_FILE", place.path("cert"))).exits(0);
}

#[test]
fn every_listed_shell_gets_values_as_text() {
    let place = Place::new("");
    let value = "$(touch f) `touch f` \"it's\" \\n 中";
    std::os::unix::fs::symlink("/bin/busybox", place.path("ash")).unwrap();
    for shell in ["bash", "dash", "./ash"] {
        let script = "printf '%s\\n' '${x}' \"${UID}\" \"${OPTIND}\"\n        cat <<'E'\n        ${x}\n        E";
        place.write(
            "w.yaml",
            format!(
                "params: {{UID: '${{x}}', OPTIND: '${{x}}'}}\ntasks:\n  t:\n    shell:\n      interpreter: \
            {shell}\n      script: |\n        {script}"
            ),
        );
        Said::of(place.command("run w.yaml -p").arg(format!("x={value}"))).exits(0);
        assert_eq!(place.log("t"), format!("{value}\n").repeat(4), "{shell}");
    }
    assert!(!place.path("f").exists());
}

#[test]
fn a_validator_accepts_the_manuals_files_by_the_schema_and_rejects_mistakes() {
    let place = Place::new("");
    place.write("schema.json", place.sousa("schema").out);
    let validate = |text: &str| {
        let check = "import json, jsonschema, yaml; jsonschema.validate(yaml.safe_load(open('w.yaml')), \
            json.load(open('schema.json')))";
        Said::of(place.write("w.yaml", text).program("/usr/bin/python3").args(["-c", check]))
    };
    let read = |folder: &str| std::fs::read_dir(repository().join(folder)).unwrap().map(|entry| entry.unwrap().path());
    let pages: String = read("docs").map(|page| std::fs::read_to_string(page).unwrap()).collect();
    let mut files: Vec<String> =
        pages.split("```yaml\n").skip(1).map(|rest| rest.split("```").next().unwrap().to_owned()).collect();
    files.extend(
        read("examples/daily-sales")
            .chain(read("examples/weekly-report"))
            .filter(|path| path.extension().is_some_and(|ending| ending == "yaml"))
            .map(|path| std::fs::read_to_string(path).unwrap()),
    );
    assert!(files.len() > 5);
    files.iter().for_each(|file| _ = validate(file).exits(0));
    for mistake in [
        "tasks: {a: {shel: x}}",
        "tasks: {a: {}}",
        "tasks: {a: {shell: x, python: y}}",
        "tasks: {a: {shell: x, timeout: 30}}",
    ] {
        validate(mistake).exits(1).says("ValidationError");
    }
}

#[test]
fn a_server_speaks_tls_and_a_client_checks_it() {
    let place = Place::new("");
    certify(&place);
    place.sousa("serve -D tls.key=key").exits(2).says("set both");
    place.sousa("serve -D tls.key=cert -D tls.certificate=cert").exits(2).says("give a PEM file");
    let (server, laptop) = (Server::on(place, None, "-D tls.certificate=cert -D tls.key=key"), Place::new(""));
    let runs = format!("SOUSA_SERVER={} SOUSA_TOKEN={} sousa runs", server.url, server.token);
    // A client that never says anything holds no other up.
    let _silent = std::net::TcpStream::connect(server.url.trim_start_matches("https://")).unwrap();
    laptop.shell(&runs).exits(2).says("SSL_CERT_FILE");
    laptop.shell(&format!("SSL_CERT_FILE={} {runs}", server.path("cert").display())).exits(0);
    laptop.shell(&runs.replace("https", "http")).exits(2).says("try https://");
}
