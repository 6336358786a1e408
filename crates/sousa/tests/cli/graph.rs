use crate::support::{Place, gate, is_alive, wait_until};

const TWO_BRANCHES: &str = "
tasks:
  a: {shell: echo a >> ran}
  b: {shell: echo b >> ran}
  c: {after: a, shell: 'until [ -s d.pid ]; do sleep 0.02; done; echo no such table; exit 3'}
  d: {after: b, shell: 'echo $$ > d.pid; until [ -e go ]; do sleep 0.02; done; echo d >> ran'}
  e: {after: [c, d], shell: echo e >> ran}
";

#[test]
fn a_failure_lets_other_branches_finish_and_then_fails_the_run() {
    let place = Place::new(TWO_BRANCHES);
    let run = place.start("run w.yaml");
    place.wait_for_words("d.pid", 1);
    wait_until("c to fail", || place.states().contains("c:failed"));
    assert_eq!(place.run()["state"], "running");
    place.write("go", "");
    assert_eq!(run.code(), Some(1));
    assert_eq!(place.states(), "a:succeeded b:succeeded c:failed d:succeeded e:blocked");
    assert!(place.run()["ended"].as_str() >= place.task("d")["attempts"][0]["started"].as_str());
    place.sousa("why last e").says("e did not run because `c` failed");
}

#[test]
fn on_failure_stop_ends_the_other_branches_but_not_the_clean_up() {
    let place =
        Place::new(&format!("on_failure: stop{TWO_BRANCHES}  tidy: {{after: [c, d], when: always(), shell: 'true'}}"));
    let said = place.sousa("run w.yaml").exits(1).says("| no such table");
    assert!(said.err.ends_with("  sousa resume 1\n"), "{}", said.err);
    assert_eq!(place.states(), "a:succeeded b:succeeded c:failed d:stopped e:blocked tidy:succeeded");
    assert!(!is_alive(&place.words("d.pid")));
}

#[test]
fn a_disabled_task_is_passed_over() {
    let place = Place::new("tasks: {only: {shell: exit 1, enabled: false}}");
    place.sousa("run w.yaml").exits(0);
    assert_eq!(place.states(), "only:disabled");

    let chain = "
tasks:
  a: {shell: 'sleep 0.1; echo x=1 >> $SOUSA_OUTPUT; exit ${code}'}
  b: {after: a, shell: exit 1, enabled: false}
  c: {after: b, shell: 'echo ${x}'}";
    place.write("w.yaml", chain).sousa("run w.yaml -p code=0").exits(0);
    assert_eq!(place.log("c"), "1\n");
    place.sousa("run w.yaml -p code=1").exits(1);
    assert_eq!(place.states(), "a:failed b:disabled c:blocked");
}

#[test]
fn slots_go_by_priority_and_then_to_whoever_was_ready_first() {
    let place = Place::new(
        "
tasks:
  late: {after: first, shell: echo late >> ran}
  lowest: {priority: lowest, shell: echo lowest >> ran}
  low: {priority: LOW, shell: echo low >> ran}
  one: {shell: echo one >> ran}
  two: {priority: medium, shell: echo two >> ran}
  urgent: {after: one, priority: highest, shell: echo urgent >> ran}
  first: {priority: high, shell: echo first >> ran}",
    );
    place.sousa("run w.yaml --slots 1").exits(0);
    assert_eq!(place.words("ran"), "first one urgent two late low lowest");
}

#[test]
fn no_more_tasks_run_than_there_are_slots() {
    let place =
        Place::new(&format!("tasks: {{t: {{for_each: [a, b, c, d, e], shell: 'echo x >> ran; {}'}}}}", gate("go")));
    let run = place.start("run w.yaml --slots 3");
    place.wait_for_words("ran", 3);
    place.sousa("why last 't[e]'").says("waits for a slot, of which the run has 3");
    assert_eq!(place.words("ran"), "x x x");
    place.write("go", "");
    assert_eq!(run.code(), Some(0));
}

#[test]
fn retries_wait_their_interval_and_run_out() {
    let place = Place::new(
        "
defaults: {retries: 2, retry_interval: 200ms}
tasks:
  third: {shell: 'date +%s%N >> tries; [ $(wc -l < tries) = 3 ]'}
  never: {shell: 'false'}
  once: {shell: 'false', retries: 0}",
    );
    place.sousa("run w.yaml").exits(1).says("has used its 2 retries");
    assert_eq!(
        ["third", "never", "once"].map(|task| place.attempts(task)),
        ["failed failed succeeded", "failed failed failed", "failed"]
    );
    let times: Vec<u64> = place.read("tries").lines().map(|time| time.parse().unwrap()).collect();
    assert!(times.windows(2).all(|pair| pair[1] - pair[0] >= 200_000_000), "{times:?}");
}

#[test]
fn a_timeout_fails_warns_or_both() {
    let place = Place::new(
        "
tasks:
  fails: {shell: sleep 999, timeout: 200ms, retries: 1, retry_interval: 0}
  warns: {shell: sleep 0.5, timeout: {warn: 50ms}}
  both: {shell: sleep 999, timeout: {warn: 50ms, fail: 500ms}}",
    );
    place
        .sousa("run w.yaml")
        .exits(1)
        .says("warns is still running after 50ms")
        .says("both is still running")
        .says("timed out after 200ms");
    assert_eq!(
        ["fails", "warns", "both"].map(|task| place.attempts(task)),
        ["timed_out timed_out", "succeeded", "timed_out"]
    );
}

#[test]
fn a_workflow_timeout_stops_the_run() {
    let place = Place::new(
        "timeout: {warn: 100ms, fail: 1s}\ntasks: {a: {shell: echo busy; sleep 999, retries: 5}, \
            b: {after: a, shell: 'true'}}",
    );
    place.sousa("run w.yaml").exits(1).says("the run is still running").says("it timed out after 1s").says("| busy");
    assert_eq!((place.run()["state"].as_str(), &*place.states()), (Some("failed"), "a:stopped b:waiting"));
}

#[test]
fn a_part_of_the_graph_can_be_run() {
    let task = |name: &str, after: &str| format!("  {name}: {{after: [{after}], shell: echo {name} >> ran}}\n");
    let place = Place::new(&format!(
        "tasks:\n{}",
        [task("a", ""), task("b", "a"), task("c", "b"), task("d", "c"), task("x", "a")].concat()
    ));
    for (options, ran) in [
        ("--only d,a", "a d"),
        ("--only b --only x", "b x"),
        ("--from b", "b c d"),
        ("--to c", "a b c"),
        ("--from b --to c", "b c"),
    ] {
        place.write("ran", "").sousa(&format!("run w.yaml --slots 1 {options}")).exits(0);
        assert_eq!(place.words("ran"), ran, "{options}");
    }
    place.sousa("run w.yaml --from d --to a").exits(2).says("no task lies between");
    place.sousa("run w.yaml --only A").exits(2).says("did you mean `a`?");
}

#[test]
fn json_and_files_saved_on_windows_mean_the_same() {
    let yaml = "tasks:\n  抽取 订单:\n    shell: |\n      echo 一\n      echo 二 😀\n\n  b:\n    after: [抽取 订单]\n    \
        shell: 'true'\n";
    let json = "{\n\t\"tasks\": {\n\t\t\"抽取 订单\": {\"shell\": \"echo \\u4e00\\r\\necho 二 \
        \\ud83d\\ude00\"},\n\t\t\"b\": {\"after\":[\"抽取 订单\"],\"shell\":\"true\",\"when\":null}}}";
    for text in [yaml, json] {
        for text in [text.to_owned(), format!("\u{feff}{}", text.replace('\n', "\r\n"))] {
            let place = Place::new(&text);
            place.sousa("run w.yaml").exits(0);
            assert_eq!(
                (&*place.states(), &*place.log("抽取 订单")),
                ("抽取 订单:succeeded b:succeeded", "一\n二 😀\n")
            );
        }
    }
}

#[test]
fn anchors_and_merges_share_keys() {
    let place =
        Place::new("tasks:\n  a: &common {shell: 'echo ${x}', params: {x: 1}}\n  b: {<<: *common, params: {x: 2}}");
    place.sousa("run w.yaml").exits(0);
    assert_eq!([place.log("a"), place.log("b")], ["1\n", "2\n"]);
}
