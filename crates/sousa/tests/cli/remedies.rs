use crate::support::{Background, Place, gate, is_alive, wait_until};

fn with_slow_branch(tasks: &str) -> Place {
    Place::new(&format!("tasks:\n  slow: {{shell: 'echo slow >> slow; {}'}}\n{tasks}", gate("go")))
}

const TWO_FAILURES: &str = "
  a: {shell: 'echo a >> ran; [ -e fixed ]'}
  b: {after: a, shell: echo b >> ran}
  other: {shell: 'false'}";

#[test]
fn one_task_is_retried_while_the_rest_go_on() {
    let place = with_slow_branch(TWO_FAILURES);
    let run = place.start("run w.yaml");
    place.wait_for_words("slow", 1);
    wait_until("the failures", || place.states() == "slow:running a:failed b:blocked other:failed");
    place.sousa("retry last slow").exits(2).says("is running");
    place.sousa("retry last b").exits(2).says("because of another task");
    place.write("fixed", "").sousa("retry last a").exits(0).says("is being tried again");
    wait_until("the retry", || place.states() == "slow:running a:succeeded b:succeeded other:failed");
    place.sousa("mark-success last other").exits(0);
    place.write("go", "");
    assert_eq!((run.code(), &*place.words("ran"), &*place.words("slow")), (Some(0), "a a b", "slow"));
    assert_eq!(place.attempts("other"), "failed");
    place.sousa("why last other").says("other was marked successful");
}

#[test]
fn in_an_ended_run_a_retry_runs_here_and_a_mark_waits_for_the_resume() {
    let place = Place::new(&format!("tasks:{TWO_FAILURES}"));
    place.sousa("run w.yaml").exits(1);
    place.sousa("retry last a").exits(1);
    assert_eq!((&*place.attempts("a"), &*place.attempts("other")), ("failed failed", "failed"));
    place.sousa("mark-success last a").exits(0).says("sousa resume 1");
    place.sousa("mark-success last other").exits(0);
    assert_eq!(place.words("ran"), "a a");
    place.sousa("resume last").exits(0);
    assert_eq!(place.words("ran"), "a a b");
    place.sousa("retry last b").exits(2).says("has succeeded");
}

#[test]
fn a_remedy_reaches_an_item_a_task_of_a_sub_workflow_and_a_retry_that_is_not_due() {
    let place = with_slow_branch(
        "
  each: {for_each: [x, y], shell: 'echo ${item} >> items; [ -e fixed ]'}
  call: {workflow: child}
  later: {shell: '[ -e fixed ]', retries: 1, retry_interval: 1h}",
    );
    let run = place.write("child.yaml", format!("tasks:{TWO_FAILURES}")).start("run w.yaml --slots 2");
    place.wait_for_words("slow", 1);
    wait_until("the failures", || place.states() == "slow:running each:failed call:failed later:retrying");
    place.write("fixed", "");
    for task in ["later", "each[y]", "call/a"] {
        place.sousa(&format!("retry last '{task}'")).exits(0);
    }
    wait_until("the retries", || {
        place.words("ran") == "a a b" && place.states() == "slow:running each:failed call:failed later:succeeded"
    });
    for task in ["each[x]", "call/other"] {
        place.sousa(&format!("mark-success last '{task}'")).exits(0);
    }
    place.write("go", "");
    assert_eq!((run.code(), &*place.words("items"), &*place.words("ran")), (Some(0), "x y y", "a a b"));
}

#[test]
fn a_bad_night_is_found_and_resumed_oldest_first() {
    let place = Place::new("tasks: {t: {shell: '[ -e fixed ]; echo ${system.biz.curdate} >> ran; [ $[d] != 2 ]'}}");
    for day in 1..=3 {
        place.sousa(&format!("run w.yaml --at 2024-03-0{day}")).exits(1);
    }
    let count = |options: &str| place.sousa(&format!("runs --json {options}")).json().as_array().unwrap().len();
    assert_eq!(["--failed --since 12h", "--since 2020-01-01", "--since 1ms"].map(count), [3, 3, 0]);
    place.sousa("runs --since 12").exits(2).says("no unit");
    place.sousa("resume --failed").exits(2).says("both --failed and --since");
    place
        .write("fixed", "")
        .sousa("resume --failed --since 12h")
        .exits(1)
        .says("2 of 3 runs succeeded")
        .says("These did not: 2");
    assert_eq!(place.words("ran"), "20240301 20240302 20240303");
}

#[test]
fn on_failure_stop_holds_until_its_cause_is_dealt_with() {
    let place = Place::new(
        "
on_failure: stop
tasks:
  a: {shell: 'false'}
  b: {shell: '[ -e fixed ] || sleep 999'}
  publish: {after: b, shell: echo publish >> ran}",
    );
    place.sousa("run w.yaml").exits(1);
    place.write("fixed", "").sousa("retry last b").exits(2).says("the failure of `a` stops the run");
    place.sousa("mark-success last b").exits(0);
    assert_eq!(place.states(), "a:failed b:succeeded publish:blocked");
    place.sousa("mark-success last a").exits(0);
    place.sousa("resume last").exits(0);
    assert_eq!(place.words("ran"), "publish");
}

#[test]
fn a_retry_inside_a_sub_workflow_does_not_spend_its_callers_retries_again() {
    let place = Place::new("tasks: {call: {workflow: child, retries: 1, retry_interval: 0}}");
    place.write("child.yaml", "tasks: {p: {shell: echo p >> ran; false}, q: {shell: echo q >> ran; false}}");
    place.sousa("run w.yaml --slots 1").exits(1);
    place.sousa("retry last call/p").exits(1);
    assert_eq!(place.words("ran"), "p q p q p");
}

#[test]
fn a_later_run_of_a_batch_is_stopped_and_limited_like_the_first() {
    let place = Place::new(
        "tasks: {t: {shell: '[ -e fixed ]; ulimit -n >> limits; [ $[d] = 1 ] || { echo $$ > pid; sleep 20; }'}}",
    );
    for day in 1..=2 {
        place.sousa(&format!("run w.yaml --at 2024-03-0{day}")).exits(1);
    }
    let mut command = place.write("fixed", "").program("bash");
    let batch =
        Background(command.args(["-c", "ulimit -Sn 200; exec sousa resume --failed --since 1h -q"]).spawn().unwrap());
    let pid = place.wait_for_words("pid", 1).remove(0);
    batch.signal(rustix::process::Signal::INT);
    assert_eq!((batch.code(), is_alive(&pid), &*place.words("limits")), (Some(1), false, "200 200"));
}
