use crate::support::{Place, gate, wait_until};

const FAILS_ONCE: &str = "
params: {table: typo}
tasks:
  a: {shell: echo a >> ran; echo x=42 >> $SOUSA_OUTPUT}
  b: {after: a, shell: 'echo ${x} ${table} ${system.datetime}; [ ${table} = orders ]'}
  c: {after: b, shell: echo c >> ran}";

#[test]
fn resume_keeps_the_time_and_outputs_and_takes_a_corrected_value() {
    let place = Place::new(FAILS_ONCE);
    place.sousa("run w.yaml --at 2024-03-01").exits(1);
    place.sousa("resume last -p table=orders").exits(0);
    assert_eq!((&*place.log("b"), &*place.words("ran")), ("42 orders 20240301000000\n", "a c"));
    assert_eq!(place.sousa("logs last b --attempt 1").out, "42 typo 20240301000000\n");
    place.sousa("resume last").exits(0).says("Nothing is left to do");
    assert_eq!(place.words("ran"), "a c");
}

#[test]
fn resume_keeps_its_version_unless_told_to_take_the_latest() {
    let place = Place::new(FAILS_ONCE);
    assert!(!place.sousa("run w.yaml").exits(1).err.contains("has changed"));
    place.write(
        "w.yaml",
        FAILS_ONCE.replace("typo", "orders") + "\n  new: {after: a, priority: low, shell: echo new >> ran}",
    );
    place.sousa("resume last").exits(1).says("w.yaml has changed").says("--latest");
    place.sousa("resume w --latest --slots 1").exits(0);
    assert_eq!(place.words("ran"), "a c new");
}

#[test]
fn a_broken_correction_changes_nothing() {
    let place = Place::new(FAILS_ONCE);
    place.sousa("run w.yaml").exits(1);
    place.write("w.yaml", "tasks: [").sousa("resume last --latest").exits(2);
    assert_eq!((place.run()["state"].as_str(), &*place.attempts("b")), (Some("failed"), "failed"));
}

#[test]
fn a_later_rerun_prints_the_original_dates() {
    let place = Place::new(
        "tasks: {t: {shell: 'echo ${system.datetime} $[yyyyMMddHHmmss-1] >> dates; \
            echo ${currentTimeMillis} >> clock'}}",
    );
    place.sousa("run w.yaml").exits(0);
    std::thread::sleep(std::time::Duration::from_millis(1100));
    crate::support::Said::of(place.command("rerun last").env("TZ", "Pacific/Kiritimati")).exits(0);
    let lines = |file| place.read(file).lines().map(String::from).collect::<Vec<_>>();
    assert_eq!(lines("dates")[0], lines("dates")[1]);
    assert_ne!(lines("clock")[0], lines("clock")[1]);
}

#[test]
fn a_rerun_of_a_part_sees_the_outputs_of_the_rest() {
    let place = Place::new(FAILS_ONCE);
    place.sousa("run w.yaml -p table=orders").exits(0);
    place.sousa("rerun last --only b").exits(0);
    assert!(place.log("b").starts_with("42 orders"));
    place.sousa("rerun last --from b").exits(0);
    assert_eq!((&*place.words("ran"), &*place.attempts("b")), ("a c c", "succeeded succeeded succeeded"));
}

fn gated() -> Place {
    Place::new(&format!(
        "tasks: {{a: {{shell: 'echo a >> ran; {}'}}, b: {{after: a, shell: echo b >> ran}}}}",
        gate("go")
    ))
}

#[test]
fn pause_lets_running_tasks_finish_and_starts_no_more() {
    let place = gated();
    let run = place.start("run w.yaml");
    place.wait_for_words("ran", 1);
    place.sousa("pause last").exits(0);
    place.write("go", "");
    assert_eq!(run.code(), Some(1));
    assert_eq!((place.run()["state"].as_str(), &*place.states()), (Some("paused"), "a:succeeded b:waiting"));
    place.sousa("why last b").says("waits for the run to be resumed");
    place.sousa("resume last").exits(0);
    assert_eq!(place.words("ran"), "a b");
}

#[test]
fn a_pause_can_be_taken_back_and_a_run_has_one_owner() {
    let place = gated();
    let run = place.start("run w.yaml");
    place.wait_for_words("ran", 1);
    place.sousa("pause last").exits(0);
    place.sousa("resume last").exits(0).says("goes on");
    place.sousa("resume last").exits(2).says("running in another process");
    place.write("go", "");
    assert_eq!((run.code(), &*place.words("ran")), (Some(0), "a b"));
}

#[test]
fn a_stopped_run_resumes_with_the_task_that_was_stopped() {
    let place = gated();
    let run = place.start("run w.yaml");
    place.wait_for_words("ran", 1);
    place.sousa("stop last").exits(0).says("is stopped");
    assert_eq!((run.code(), &*place.states()), (Some(1), "a:stopped b:waiting"));
    place.sousa("stop last").exits(0).says("had already ended");
    place.sousa("rerun last --only a").exits(2).says("`b` has not run yet");
    place.write("go", "").sousa("resume last").exits(0);
    assert_eq!(place.words("ran"), "a a b");
}

#[test]
fn taking_over_does_not_repeat_a_task_that_failed() {
    let place =
        Place::new(&format!("tasks: {{bad: {{shell: echo bad >> ran; false}}, slow: {{shell: '{}'}}}}", gate("go")));
    let run = place.start("run w.yaml");
    place.wait_for_words("ran", 1);
    wait_until("the failure", || place.states().contains("bad:failed"));
    run.kill();
    place
        .write("w.yaml", "tasks: {bad: {shell: 'true'}}")
        .sousa("resume last --latest")
        .exits(2)
        .says("`slow` is still under way");
    place.write("go", "").sousa("resume last").exits(1);
    assert_eq!((&*place.words("ran"), &*place.states()), ("bad", "bad:failed slow:succeeded"));
}

#[test]
fn a_pause_does_not_undo_on_failure_stop() {
    let tasks = "tidy: {after: a, when: always(), shell: 'true'}, publish: {after: tidy, shell: 'true'}";
    let place = Place::new(&format!(
        "on_failure: stop\ntasks: {{a: {{shell: 'echo a > ran; {}; false'}}, {tasks}}}",
        gate("go")
    ));
    let run = place.start("run w.yaml");
    place.wait_for_words("ran", 1);
    place.sousa("pause last").exits(0);
    place.write("go", "");
    assert_eq!(run.code(), Some(1));
    place.sousa("resume last").exits(1);
    assert_eq!(place.states(), "a:failed tidy:succeeded publish:blocked");
}

#[test]
fn a_stop_is_heeded_while_resume_finishes_an_earlier_one() {
    let place = Place::new(&format!("tasks: {{a: {{shell: 'trap \"\" TERM; echo a >> ran; {}'}}}}", gate("go")));
    let run = place.start("run w.yaml -D stop_grace=1h");
    place.wait_for_words("ran", 1);
    run.signal(rustix::process::Signal::INT);
    wait_until("the stop", || place.run()["state"] == "stopping");
    run.kill();
    let resumed = place.start("resume last");
    wait_until("the takeover", || place.run()["state"] == "stopping");
    // A pause returns once the owner is listening.
    place.sousa("pause last").says("is being stopped");
    resumed.signal(rustix::process::Signal::INT);
    place.sousa("pause last").says("is being stopped");
    place.write("go", "");
    assert_eq!((resumed.code(), &*place.words("ran")), (Some(1), "a"));
}
