use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::json;

use crate::support::{Background, Place, Said, gate};

#[test]
fn show_marks_the_critical_path() {
    let place = Place::new(
        "
tasks:
  start: {shell: 'true'}
  quick: {after: start, shell: touch quick}
  slow: {after: start, shell: 'until [ -e quick ]; do sleep 0.02; done; sleep 0.5'}
  off: {after: slow, shell: 'true', enabled: false}
  end: {after: [quick, off], shell: 'true'}",
    );
    assert_eq!(place.sousa("run w.yaml --json").exits(0).json()["critical_path"], json!(["start", "slow", "end"]));
    let shown = place.sousa("show last").says("critical path: start → slow → end").out;
    let row = |name: &str| {
        shown.lines().find(|line| line.get(2..).is_some_and(|rest| rest.starts_with(&format!("{name} ")))).unwrap()
    };
    assert!(row("slow").starts_with('*') && row("slow").contains("████"), "{shown}");
    assert!(row("quick").starts_with(' ') && row("quick").contains('▒'), "{shown}");
}

#[test]
fn logs_follow_a_task_from_before_it_starts_to_its_end() {
    let place = Place::new(&format!(
        "tasks: {{a: {{shell: 'echo a > ran; {}'}}, b: {{after: a, shell: 'echo one; {}; echo two'}}, \
            c: {{shell: '{}'}}}}",
        gate("first"),
        gate("second"),
        gate("third")
    ));
    let run = place.start("run w.yaml");
    place.wait_for_words("ran", 1);
    place.sousa("logs last b").exits(0).says("has no log: it waits for `a` (running)");
    let mut follower = Background(place.command("logs last b -f").stdout(Stdio::piped()).spawn().unwrap());
    let mut lines = BufReader::new(follower.0.stdout.take().unwrap()).lines().map(Result::unwrap);
    place.write("first", "");
    assert_eq!(lines.next().unwrap(), "one");
    place.write("second", "");
    assert_eq!((lines.collect::<Vec<_>>(), follower.code()), (vec!["two".to_owned()], Some(0)));
    place.write("third", "");
    assert_eq!(run.code(), Some(0));
}

#[test]
fn logs_are_exact_for_one_job_and_labelled_for_several() {
    let place = Place::new(
        "tasks: {a: {shell: 'printf \"1\\n2\\n\\xff\" >&2'}, each: {after: a, for_each: [x, y], \
            shell: 'echo ${item}'}}",
    );
    let all = "==> a <==\n1\n2\n\u{fffd}\n==> each[x] <==\nx\n==> each[y] <==\ny\n";
    assert!(place.sousa("run w.yaml --logs --slots 1").exits(0).out.starts_with(all));
    assert_eq!(place.sousa("logs").out, all);
    assert_eq!(place.command("logs 1 a -n 2").output().unwrap().stdout, b"2\n\xff");
    assert_eq!(place.log("each[y]"), "y\n");
    place.sousa("logs last eahc").exits(2).says("did you mean `each`?");
    place.sousa("logs 9").exits(2).says("there is no run 9");
}

#[test]
fn results_go_to_standard_output_and_plain_progress_to_standard_error() {
    let place = Place::new("tasks: {a: {shell: echo hidden}}");
    place.sousa("show last").exits(2).says("there is no run yet");
    let Said { out, err, .. } = place.sousa("run w.yaml").exits(0);
    assert!(out.starts_with("Run 1 of w succeeded in ") && out.lines().count() == 1, "{out}");
    assert!(err.contains(" a started\n") && err.contains(" a succeeded in ") && !err.contains('\x1b'), "{err}");
    assert_eq!(place.sousa("run w.yaml --quiet").err, "");
    place.write("w.yaml", "tasks: {a: {shell: 'false'}}").sousa("run w.yaml").exits(1);
    let ids = |options: &str| {
        json!(
            place
                .sousa(&format!("runs --json {options}"))
                .json()
                .as_array()
                .unwrap()
                .iter()
                .map(|run| &run["id"])
                .collect::<Vec<_>>()
        )
    };
    assert_eq!(["", "-n 2", "--failed", "other"].map(ids), [json!([3, 2, 1]), json!([3, 2]), json!([3]), json!([])]);
}

#[test]
fn plan_shows_each_launch_and_runs_nothing() {
    let place = Place::new(
        "
params: {day: '$[yyyy-MM-dd-1]'}
tasks:
  a: {shell: 'touch ran ${system.biz.date} ${day}; echo rows=1 >> $SOUSA_OUTPUT'}
  b: {after: a, for_each: [x, y z], http: 'https://example.com/${item}?n=${rows}'}",
    );
    let plan = place.sousa("plan w.yaml --at 2024-03-01 --json").exits(0).json();
    let script = &plan["tasks"][0]["launch"]["script"];
    assert_eq!(script["command"], json!(["bash", "-euo", "pipefail"]));
    assert!(script["text"].as_str().unwrap().starts_with("touch ran 20240229 ${day};"));
    assert_eq!(script["variables"], json!([{"name": "day", "value": "2024-02-29"}]));
    place.sousa("plan w.yaml --at 2024-03-01").says("day=2024-02-29").says("GET https://example.com/y%20z?n=${rows}");
    assert!(!place.path("ran").exists() && !place.path("home").exists());
}

#[test]
fn settings_show_their_layer() {
    let place = Place::new("");
    place.write("home/sousa.toml", "\u{feff}slots = 2\r\nstop_grace = \"1s\"\r\nlimits.tasks = 5\r\n");
    let said =
        Said::of(place.command("config -D slots=4").env("SOUSA_SLOTS", "3").env("SOUSA_STOP_GRACE", "2s")).exits(0);
    let rows: Vec<String> =
        said.out.lines().map(|line| line.split_whitespace().take(3).collect::<Vec<_>>().join(" ")).collect();
    assert_eq!(rows[1..3], ["slots 4 -D", "stop_grace 2s SOUSA_STOP_GRACE"]);
    assert!(rows[3].starts_with("limits.tasks 5 /") && rows[4].ends_with("default"), "{rows:?}");
}

#[test]
fn bash_completes_commands() {
    let script = "source <(sousa completions bash); COMP_WORDS=(sousa resu); COMP_CWORD=1; _sousa sousa resu sousa; \
        echo ${COMPREPLY[*]}";
    assert_eq!(Said::of(Place::new("").program("bash").args(["-c", script])).out, "resume\n");
}
