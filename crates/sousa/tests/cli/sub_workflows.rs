use crate::support::{Place, gate, is_alive, wait_until};

#[test]
fn two_branches_call_one_sub_workflow_and_each_sees_its_own() {
    let place = Place::new(
        "
timezone: Asia/Tokyo
params: {shared: parent, later: '${only_elsewhere}'}
tasks:
  left: {shell: echo x=left >> $SOUSA_OUTPUT}
  right: {shell: echo x=right >> $SOUSA_OUTPUT}
  call left: {after: left, workflow: lib/child.yaml}
  call right: {after: right, workflow: lib/child}
  see left: {after: call left, shell: 'echo ${y}'}
  see right: {after: call right, shell: 'echo ${y}'}",
    );
    let child = "
params: {x: child, shared: child, own: child}
tasks:
  t: {shell: 'echo ${x} ${shared} ${own} ${given} ${system.datetime} ${PWD##*/}; echo y=from-${x} >> $SOUSA_OUTPUT'}";
    place.write("lib/child.yaml", child).sousa("run w.yaml --at 2024-03-01 --slots 1 -p given=run").exits(0);
    for side in ["left", "right"] {
        assert_eq!(place.log(&format!("call {side}/t")), format!("{side} parent child run 20240301000000 lib\n"));
        assert_eq!(place.log(&format!("see {side}")), format!("from-{side}\n"));
    }
    assert_eq!(place.sousa("runs --json").json().as_array().unwrap().len(), 1);
    place.sousa("stop 2").exits(2).says("sub-workflow of run 1");
}

const THREE_STEPS: &str = "
name: 子流程
tasks:
  a: {shell: 'echo a${item:-} >> ran'}
  b: {after: a, shell: 'echo b >> ran; echo not yet; [ -e fixed ]'}
  c: {after: b, shell: 'echo c >> ran; echo n=${item:-} >> $SOUSA_OUTPUT'}";

#[test]
fn a_retry_or_resume_carries_a_sub_workflow_on_and_a_rerun_starts_it_afresh() {
    let place = Place::new("tasks: {call: {workflow: 子流程, retries: 1, retry_interval: 0}}");
    place
        .write("child.yml", THREE_STEPS)
        .sousa("run w.yaml")
        .exits(1)
        .says("call/b exited with code 1")
        .says("| not yet");
    place.sousa("why").says("b exited with code 1").says("c did not run");
    place.write("fixed", "").sousa("resume last").exits(0);
    assert_eq!(place.words("ran"), "a b b b c");
    place.write("ran", "").sousa("rerun last").exits(0);
    assert_eq!(place.words("ran"), "a b c");
}

#[test]
fn resume_latest_reaches_into_a_sub_workflow() {
    let place = Place::new("tasks: {call: {workflow: child}}");
    place.write("child.yml", THREE_STEPS).sousa("run w.yaml").exits(1);
    place
        .write("child.yml", THREE_STEPS.replace("[ -e fixed ]", "true"))
        .sousa("resume last")
        .exits(1)
        .says("child.yml has changed");
    place.sousa("resume last --latest").exits(0);
    assert_eq!(place.words("ran"), "a b b b c");
}

#[test]
fn a_loop_can_call_a_sub_workflow() {
    let place =
        Place::new("tasks: {call: {for_each: [1, 2], workflow: child}, see: {after: call, shell: 'echo ${n}'}}");
    place.write("child.yml", THREE_STEPS).write("fixed", "").sousa("run w.yaml --slots 1").exits(0);
    assert_eq!((&*place.words("ran"), &*place.log("see")), ("a1 b c a2 b c", "[\"1\",\"2\"]\n"));
}

#[test]
fn a_timeout_pause_or_crash_reaches_a_sub_workflow() {
    let child =
        format!("tasks: {{a: {{shell: 'echo $$ >> pids; {}'}}, b: {{after: a, shell: echo b >> ran}}}}", gate("go"));
    let place = Place::new("tasks: {call: {workflow: child, timeout: 1s}}");
    place.write("child.yaml", &child).sousa("run w.yaml").exits(1).says("timed out after 1s");
    assert!(!is_alive(&place.words("pids")));

    place.write("pids", "").write("w.yaml", "tasks: {call: {workflow: child}}");
    let run = place.start("run w.yaml");
    place.wait_for_words("pids", 1);
    run.kill();
    let resumed = place.start("resume last");
    wait_until("the takeover", || place.run()["state"] == "running");
    place.sousa("pause last").exits(0).says("is pausing");
    place.write("go", "");
    assert_eq!((resumed.code(), &*place.words("ran")), (Some(1), ""));
    place.sousa("resume last").exits(0);
    assert_eq!((place.read("pids").lines().count(), &*place.words("ran")), (1, "b"));
}

#[test]
fn a_sub_workflow_stores_only_what_it_could_read() {
    let place = Place::new("tasks: {call: {for_each: '${names}', workflow: middle}}");
    place
        .write("middle.yaml", "tasks: {call: {workflow: inner}}")
        .write("inner.yaml", "tasks: {t: {shell: 'echo ${item} ${deep}'}}");
    place.sousa("run w.yaml -p names=a -p deep=1").exits(0);
    assert_eq!(place.log("call[a]/call/t"), "a 1\n");
    assert_eq!(place.sousa("show 2 --json").json()["params"], serde_json::json!({"deep": "1"}));

    place
        .write("inner.yaml", "tasks: {t: {shell: 'echo ${url_${item}}'}}")
        .sousa("run w.yaml -p names=a -p url_a=2")
        .exits(0);
    assert_eq!(place.log("call[a]/call/t"), "2\n");
}

#[test]
fn a_sub_workflow_whose_outputs_were_too_large_is_not_run_again() {
    let place = Place::new("tasks: {call: {workflow: child}}");
    place.write(
        "child.yaml",
        "tasks: {a: {shell: echo a >> ran; echo a=12345 >> $SOUSA_OUTPUT}, b: {after: a, \
        shell: echo b=12345 >> $SOUSA_OUTPUT}}",
    );
    place.sousa("run w.yaml -D limits.outputs=10B").exits(1).says("call has outputs of more than");
    place.sousa("resume last").exits(0);
    assert_eq!(place.words("ran"), "a");
}
