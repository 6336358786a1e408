use rustix::process::Signal;

use crate::support::{Background, Place, Said, is_alive, wait_until};

/// Four processes: the script, a background child, one in a session of its own with no parent, and one with no
/// environment.
const FAMILY: &str = "
tasks:
  t:
    shell: |
      echo $$ >> pids
      (setsid sleep 999 & echo $! >> pids)
      (env -i sleep 999 & echo $! >> pids)
      sleep 999 & echo $! >> pids
      wait
";

fn assert_gone(pids: &[String]) {
    assert_eq!(pids.iter().filter(|pid| is_alive(pid)).collect::<Vec<_>>(), Vec::<&String>::new());
}

#[test]
fn stopping_ends_the_whole_tree_and_nothing_else() {
    for way in ["stop", "ctrl-c", "sigterm", "stop after kill -9", "stop after a takeover", "stop after kill -9 of all"]
    {
        let place = Place::new(FAMILY);
        let bystander = Background(place.program("sleep").arg("999").spawn().unwrap());
        let mut run = Some(place.start("run w.yaml"));
        let pids = place.wait_for_words("pids", 4);
        if way.contains("after") {
            run.take().unwrap().kill();
            assert!(pids.iter().all(|pid| is_alive(pid)));
        }
        if way.ends_with("takeover") {
            run = Some(place.start("resume last"));
            wait_until("the takeover", || place.run()["state"] == "running");
        } else if way.ends_with("all") {
            let stat = std::fs::read_to_string(format!("/proc/{}/stat", pids[0])).unwrap();
            crate::support::signal(stat.split(' ').nth(3).unwrap(), Signal::KILL);
        }
        match way {
            "ctrl-c" => run.as_ref().unwrap().signal(Signal::INT),
            "sigterm" => run.as_ref().unwrap().signal(Signal::TERM),
            _ => {
                place.sousa("stop last").exits(0);
                assert_gone(&pids);
            }
        }
        assert!(run.is_none_or(|run| run.code() == Some(1)), "{way}");
        assert_gone(&pids);
        assert_eq!(place.run()["state"], "stopped", "{way}");
        assert!(is_alive(&bystander.0.id().to_string()));
    }
}

#[test]
fn a_timeout_ends_the_whole_tree_even_with_no_owner() {
    let place = Place::new(&format!("{FAMILY}    timeout: 2s"));
    let run = place.start("run w.yaml");
    let pids = place.wait_for_words("pids", 4);
    run.kill();
    wait_until("the timeout", || !pids.iter().any(|pid| is_alive(pid)));
    place.sousa("resume last").exits(1);
    assert_eq!(place.attempts("t"), "timed_out");
}

#[test]
fn a_task_may_tidy_up_but_not_refuse_to_stop() {
    let place = Place::new(
        "
tasks:
  polite: {shell: 'trap \"sleep 0.1; echo tidied > tidied; exit 0\" TERM; sleep 999 & echo $$ >> pids; wait'}
  stubborn: {shell: 'trap \"\" TERM; sleep 999 & echo $! >> pids; wait'}",
    );
    let run = place.start("run w.yaml -D stop_grace=1h");
    let pids = place.wait_for_words("pids", 2);
    run.signal(Signal::INT);
    wait_until("the polite task", || place.states() == "polite:stopped stubborn:running");
    run.signal(Signal::INT);
    assert_eq!((run.code(), &*place.words("tidied")), (Some(1), "tidied"));
    assert_gone(&pids);

    let _run = place.write("pids", "").start("run w.yaml -D stop_grace=100ms");
    let pids = place.wait_for_words("pids", 2);
    place.sousa("stop last").exits(0);
    assert_gone(&pids);
}

#[test]
fn what_a_script_leaves_behind_gets_a_moment_and_is_then_ended() {
    let place = Place::new("tasks: {t: {shell: 'sleep 999 & echo $! > pids; (sleep 0.1; echo late) & echo early'}}");
    place.sousa("run w.yaml").exits(0).says("left processes running");
    assert_eq!(place.log("t"), "early\nlate\n");
    assert_gone(&place.wait_for_words("pids", 1));
}

#[test]
fn shell_tasks_are_strict_unless_told_otherwise() {
    let place = Place::new(
        "
params: {x: \"two\\nlines\"}
tasks:
  line: {shell: 'false; true'}
  pipe: {shell: false | true}
  name: {shell: \": ${x}\\necho ${mistyped}\"}
  sh: {shell: {script: 'false; true', interpreter: sh}}
  group: {shell: kill 0}
  lax: {shell: {script: 'false; echo ${mistyped}; cat', strict: false}}
  missing: {python: {script: pass, interpreter: no-such-python}}",
    );
    place.sousa("run w.yaml").exits(1);
    assert_eq!(
        place.states(),
        "line:failed pipe:failed name:failed sh:failed group:failed lax:succeeded missing:failed"
    );
    assert!(place.log("name").contains("line 2: mistyped: unbound variable"));
    place.sousa("why").says("was killed by SIGTERM").says("there is no `no-such-python`");
}

#[test]
fn tasks_start_beside_their_file_and_python_imports_from_there() {
    let place = Place::new("");
    place
        .write("a b/helper.py", "VALUE = 7")
        .write("a b/w.yaml", "tasks: {t: {python: 'import helper; open(\"out\", \"w\").write(str(helper.VALUE))'}}");
    Said::of(place.command("run 'a b/w.yaml'").env("SOUSA_HOME", "it's home")).exits(0);
    assert_eq!(place.read("a b/out"), "7");
}

#[test]
fn an_attempt_records_the_cpu_and_memory_of_its_whole_tree() {
    let place = Place::new(
        "
tasks:
  t:
    shell: |
      hog() { python3 -c \"
      import os, time
      held = b'x' * (100 << 20)
      while time.process_time() < 0.3: pass
      open('full$1', 'w')
      while not (os.path.exists('full1') and os.path.exists('full2')): time.sleep(0.01)
      time.sleep(1.2)\"; }
      hog 1 & hog 2; wait",
    );
    place.sousa("run w.yaml").exits(0);
    let attempt = &place.task("t")["attempts"][0];
    assert!(attempt["cpu_seconds"].as_f64().unwrap() >= 0.6, "{attempt}");
    assert!((200 << 20..300 << 20).contains(&attempt["peak_memory_bytes"].as_u64().unwrap()), "{attempt}");
}

#[test]
fn a_large_log_is_kept_whole_and_not_held_in_memory() {
    let place = Place::new(
        "tasks: {t: {shell: 'echo \"#{setValue(open=\"; head -c 200000000 /dev/zero; echo; \
            grep VmHWM /proc/$PPID/status'}}",
    );
    place.sousa("run w.yaml").exits(0);
    let log = place.task("t")["attempts"][0]["log"].as_str().unwrap().to_owned();
    assert!(std::fs::metadata(log).unwrap().len() > 200_000_000);
    let peak: u64 = place.sousa("logs last t -n 1").out.split_whitespace().nth(1).unwrap().parse().unwrap();
    assert!(peak < 50_000, "the supervisor grew to {peak} kB");
}
