use std::time::Duration;

use rustix::process::Signal;

use crate::support::{Place, Said, gate, is_alive, signal, wait_until};

#[test]
fn tasks_outlive_a_killed_owner_and_are_found_with_their_logs_outputs_and_exit_codes() {
    let place = Place::new(&format!(
        "
tasks:
  ends meanwhile: {{shell: 'echo $$ >> pids; {}; echo x=1 >> $SOUSA_OUTPUT'}}
  fails meanwhile: {{shell: 'echo $$ >> pids; {0}; echo bad; exit 7'}}
  runs on: {{shell: 'echo before; echo on >> ran; {}; echo \"#{{setValue(y=2)}}\"'}}
  last: {{after: [ends meanwhile, runs on], shell: 'echo ${{x}} ${{y}}'}}",
        gate("soon"),
        gate("later")
    ));
    let run = place.start("run w.yaml");
    let pids = place.wait_for_words("pids", 2);
    place.wait_for_words("ran", 1);
    run.kill();
    place.sousa("runs").says("interrupted");
    place.sousa("why").says("`sousa resume 1` takes over");
    place.write("soon", "");
    wait_until("the first two", || !pids.iter().any(|pid| is_alive(pid)));

    let resumed = place.start("resume last");
    wait_until("the takeover", || place.states().starts_with("ends meanwhile:succeeded fails meanwhile:failed"));
    place.write("later", "");
    assert_eq!(resumed.code(), Some(1));
    assert_eq!(place.task("fails meanwhile")["attempts"][0]["exit_code"], 7);
    assert_eq!(
        ["fails meanwhile", "runs on", "last"].map(|task| place.log(task)),
        ["bad\n", "before\n#{setValue(y=2)}\n", "1 2\n"]
    );
    assert_eq!((&*place.words("ran"), place.read("pids").lines().count()), ("on", 2));
}

#[test]
fn through_200_kills_every_side_effect_happens_exactly_once() {
    const LAYERS: usize = 25;
    let task = |layer: usize, lane: usize| {
        let after =
            if layer == 0 { String::new() } else { format!("t{0}-{lane}, t{0}-{1}", layer - 1, (lane + 1) % 4) };
        let work = match lane {
            0 if layer.is_multiple_of(3) => "workflow: child".to_owned(),
            1 => "for_each: [a, b], shell: 'echo ${name}${item} >> ran'".into(),
            2 => "shell: 'sleep 0.01; echo ${name} >> ran; echo sum=$((sum + 1)) >> $SOUSA_OUTPUT'".into(),
            _ => "shell: 'echo ${name} >> ran'".into(),
        };
        format!("  t{layer}-{lane}: {{after: [{after}], params: {{name: t{layer}-{lane}}}, {work}}}\n")
    };
    let tasks: String = (0..LAYERS).flat_map(|layer| (0..4).map(move |lane| task(layer, lane))).collect();
    let (mut random, mut kills) = (fastrand::Rng::with_seed(3), 0);
    while kills < 200 {
        let place = Place::new(&format!("params: {{sum: 0}}\ntasks:\n{tasks}"));
        place.write("child.yaml", "tasks: {only: {shell: 'echo ${name} >> ran'}}");
        // The window grows while nothing gets done, so that on any machine most kills land amid the work.
        let (mut window, mut done) = (10_000, 0);
        loop {
            let is_stored = place.sousa("runs").out.contains("interrupted") || done > 0;
            let mut owner = place.start(if is_stored { "resume last" } else { "run w.yaml --slots 3" });
            std::thread::sleep(Duration::from_micros(random.u64(..window)));
            if let Some(status) = owner.0.try_wait().unwrap() {
                assert!(status.success());
                break;
            }
            owner.kill();
            let now = place.read("ran").lines().count();
            kills += usize::from(is_stored);
            window = if now == done { window * 5 / 4 } else { (window * 3 / 4).max(1000) };
            done = now;
        }

        let ran = place.read("ran");
        let mut names: Vec<&str> = ran.lines().collect();
        names.sort();
        assert!(names.windows(2).all(|pair| pair[0] != pair[1]), "a side effect was repeated: {ran}");
        assert_eq!(names.len(), LAYERS * 5);
        assert_eq!(place.task(&format!("t{}-2", LAYERS - 1))["outputs"]["sum"], LAYERS.to_string());
        assert_eq!(place.run()["id"], 1);
    }
}

#[test]
fn an_attempt_whose_supervisor_is_killed_is_lost_and_gone_before_its_retry() {
    let script = "if [ -e pids ]; then for pid in $(cat pids); do grep -s \") [RS] \" /proc/$pid/stat || true; done; exit; fi; \
                  sleep 999 & echo $PPID $$ $! > pids; wait";
    for (retries, code, attempts) in [(1, 0, "lost succeeded"), (0, 1, "lost")] {
        let place = Place::new(&format!("tasks: {{t: {{shell: '{script}', retries: {retries}, retry_interval: 0}}}}"));
        let run = place.start("run w.yaml");
        let pids = place.wait_for_words("pids", 3);
        signal(&pids[0], Signal::KILL);
        assert_eq!((run.code(), &*place.attempts("t"), &*place.log("t")), (Some(code), attempts, ""));
        assert!(!pids.iter().any(|pid| is_alive(pid)));
    }
}

#[test]
fn several_runs_share_a_new_home() {
    let task = |at: usize| format!("  t{at}: {{after: t{}, shell: 'echo {at} >> ${{file}}'}}\n", at - 1);
    let place = Place::new(&format!("tasks:\n  t0: {{shell: 'true'}}\n{}", (1..=40).map(task).collect::<String>()));
    let runs: Vec<_> = (0..8).map(|run| place.start(&format!("run w.yaml -p file=ran{run}"))).collect();
    for (at, run) in runs.into_iter().enumerate() {
        assert_eq!(run.code(), Some(0));
        assert_eq!(place.read(&format!("ran{at}")), (1..=40).map(|at| format!("{at}\n")).collect::<String>());
    }
    assert_eq!(place.sousa("runs").out.matches("succeeded").count(), 8);
}

#[test]
fn a_run_does_not_mind_that_no_one_reads_its_progress() {
    let place = Place::new("tasks: {a: {shell: sleep 0.1}, b: {after: a, shell: echo b > ran; false}}");
    let said =
        Said::of(place.program("bash").args(["-c", "sousa run w.yaml --logs 2>&1 | true; exit ${PIPESTATUS[0]}"]));
    assert_eq!((said.code, &*place.words("ran")), (Some(1), "b"));
}

#[test]
fn a_home_that_cannot_be_used_is_named_and_nothing_runs() {
    let place = Place::new("tasks: {t: {shell: touch ran}}");
    Said::of(place.command("run w.yaml").env("SOUSA_HOME", "w.yaml/home"))
        .exits(2)
        .says("w.yaml/home")
        .says("set SOUSA_HOME");
    place.write("home/sousa.db", "something else ".repeat(100)).sousa("run w.yaml").exits(2).says("not a database");
    assert_eq!(place.read("home/sousa.db"), "something else ".repeat(100));
    assert!(!place.path("ran").exists());
}

#[test]
fn a_script_that_has_shed_its_tag_and_its_pipe_is_still_found() {
    let place = Place::new(
        "tasks: {t: {shell: 'exec env -i sh -c \"sleep 0.3; echo $PPID $$ > pids; exec sleep 999\" > /dev/null 2>&1'}}",
    );
    let run = place.start("run w.yaml");
    let pids = place.wait_for_words("pids", 2);
    signal(&pids[0], Signal::KILL);
    assert_eq!(run.code(), Some(1));
    assert!(!is_alive(&pids[1]));
}

#[test]
fn more_slots_than_open_files_only_makes_tasks_wait() {
    let items: Vec<String> = (0..60).map(|item| item.to_string()).collect();
    let place = Place::new(&format!("tasks: {{t: {{for_each: {items:?}, shell: 'sleep 0.2; ulimit -n >> ran'}}}}"));
    Said::of(place.program("bash").args(["-c", "ulimit -n 40; ulimit -Sn 30; sousa run w.yaml --slots 60"])).exits(0);
    assert_eq!(place.read("ran"), "30\n".repeat(60));
}

#[test]
fn a_stalled_reader_of_the_progress_holds_nothing_up() {
    let items: Vec<String> = (0..600).map(|item| format!("{item:060}")).collect();
    let place = Place::new(&format!(
        "tasks: {{t: {{for_each: {items:?}, shell: 'true'}}, last: {{after: t, shell: echo last > ran}}}}"
    ));
    let mut command = place.command("run w.yaml");
    let _run = crate::support::Background(command.stderr(std::process::Stdio::piped()).spawn().unwrap());
    assert_eq!(place.wait_for_words("ran", 1), ["last"]);
}
