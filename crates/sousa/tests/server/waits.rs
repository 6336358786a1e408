use crate::support::serve::{Server, column};
use crate::support::{gate, repository, wait_until};

const FLAKY: &str = "schedule: '0 2 * * *'\ntasks: {a: {shell: '[ ! -e HERE/broken ]'}}";

#[test]
fn the_weekly_report_needs_two_workflows_on_each_day_of_last_week_and_itself_last_tuesday() {
    let server = Server::new();
    server.ok(&format!("apply {}", repository().join("examples/weekly-report").display()));
    server.ok("schedule off --all");
    let [first, second] =
        ["2024-03-05", "2024-03-12"].map(|day| server.trigger(&format!("weekly-report --at '{day} 06:00'")));
    server.ok("backfill orders --from 2024-02-26 --to 2024-03-10 --wait");
    server.ok("backfill stock --from 2024-02-26 --to 2024-03-02 --wait");
    server.sousa(&format!("why {first} inputs")).says("inputs waits for `stock` for 2024-03-03, which has no run then");
    server.ok("backfill stock --from 2024-03-03 --to 2024-03-09 --wait");
    server.wait_for(first, "succeeded");
    server.wait_to_say(&format!("why {second}"), "waits for `stock` for 2024-03-10");
    server.ok("backfill stock --from 2024-03-10 --to 2024-03-10");
    server.wait_for(second, "succeeded");
    assert_eq!(server.ok(&format!("logs {second} report")), "report for 2024-03-04 to 2024-03-10\n");

    // With a week left out, the next one waits for it, and lets it go first.
    for name in ["orders", "stock"] {
        server.ok(&format!("backfill {name} --from 2024-03-11 --to 2024-03-24 --wait"));
    }
    let fourth = server.trigger("weekly-report --at '2024-03-26 06:00'");
    server.sousa(&format!("why {fourth}")).says("waits for `weekly-report` for 2024-03-19");
    server.ok("backfill weekly-report --from 2024-03-19 --to 2024-03-19 --wait");
    server.wait_for(fourth, "succeeded");
}

#[test]
fn a_failed_upstream_is_waited_for_until_it_is_resumed_unless_the_wait_says_fail() {
    let mut server = Server::with("-D worker.slots=1");
    server.apply("up", FLAKY).write("broken", "");
    server
        .apply("patient", "tasks: {w: {wait_for: up}}")
        .apply("strict", "tasks: {w: {wait_for: {workflow: up, on_failure: fail}}}");
    let [patient, strict] =
        ["patient", "strict"].map(|name| server.trigger(&format!("{name} --at '2024-03-01 23:00'")));
    server.sousa("trigger up --at 2024-03-01 --wait").exits(1);
    server.wait_for(strict, "failed");
    server.sousa("why strict").says("w needs `up` for 2024-03-01, whose run 3 failed");
    std::fs::remove_file(server.path("broken")).unwrap();
    server.ok("trigger up --at 2024-03-02 --wait");
    server.restart();
    server.sousa("why patient").says("w waits for `up` for 2024-03-01, whose run 3 failed");
    server.ok("resume 3");
    server.wait_for(patient, "succeeded");
}

#[test]
fn a_task_counts_as_soon_as_it_succeeds_also_in_another_project() {
    let server = Server::new();
    server.ok("project set other");
    let (first, rest) = (gate(server.path("first").to_str().unwrap()), gate(server.path("rest").to_str().unwrap()));
    server.write("up.yaml", format!("tasks: {{a: {{shell: '{first}'}}, b: {{after: a, shell: '{rest}'}}}}"));
    server.ok("apply up.yaml --project other");
    server.apply("up", "tasks: {a: {shell: 'true'}}").ok("trigger up --wait");
    server
        .apply("part", "tasks: {w: {wait_for: {any: [nowhere, {all: [up, {workflow: up, task: a, project: other}]}]}}}")
        .apply("whole", "tasks: {w: {wait_for: {workflow: up, project: other}}}");
    let [up, part, whole] = ["up --project other", "part", "whole"].map(|name| server.trigger(name));
    assert_eq!(server.state(part), "running");
    server.write("first", "");
    server.wait_for(part, "succeeded");
    server.sousa("why whole").says(&format!(
        "`up` in project other for {}, whose run {up} is running",
        &server.run()["logical_time"].as_str().unwrap()[..10]
    ));
    server.write("rest", "");
    server.wait_for(whole, "succeeded");
}

#[test]
fn the_last_run_to_end_decides_and_a_part_or_a_run_that_never_began_does_not() {
    let server = Server::new();
    server
        .apply(
            "up",
            &format!(
                "tasks: {{a: {{shell: '[ ! -e HERE/broken ]'}}, b: {{shell: '[ -z \"${{hold:-}}\" ] || {}'}}}}",
                gate("HERE/never")
            ),
        )
        .apply("down", "overlap: parallel\ntasks: {w: {wait_for: up}}");
    server.ok("trigger up --at 2024-03-01 --only a --wait");
    assert_eq!(server.state(server.trigger("down --at 2024-03-01")), "running");
    server.ok("trigger up --at 2024-03-01 --wait");
    server.wait_for(2, "succeeded");
    let [holder, queued] =
        ["--at 2024-02-01 -p hold=1", "--at 2024-03-01"].map(|options| server.trigger(&format!("up {options}")));
    let down = server.trigger("down --at 2024-03-01");
    server.sousa(&format!("why {down}")).says(&format!("whose run {queued} is queued"));
    server.ok(&format!("stop {queued}"));
    server.wait_for(down, "succeeded");
    server.ok(&format!("stop {holder}"));
    server.write("broken", "").sousa("trigger up --at '2024-03-01 05:00' --wait").exits(1);
    assert_eq!(server.state(server.trigger("down --at 2024-03-01")), "running");
}

#[test]
fn a_wait_can_time_out_be_paused_be_stopped_and_be_waived() {
    let server = Server::new();
    server
        .apply("w", "tasks: {w: {wait_for: nowhere}, then: {after: w, shell: 'true'}}")
        .apply("hasty", "tasks: {w: {wait_for: nowhere, timeout: 200ms}}");
    server.sousa("trigger hasty --wait").exits(1).says("w timed out after waiting 200ms");
    let run = server.trigger("w");
    server.sousa("why last").says("but there is no such workflow").says("then waits for `w` (waiting)");
    server.sousa("pause last").exits(0).says("is paused");
    server.ok("resume last --detach");
    server.sousa("stop last").exits(0).says("is stopped");
    server.ok("resume last --detach");
    server.sousa("mark-success last w").exits(0).says("is marked successful");
    server.wait_for(run, "succeeded");
    assert_eq!(server.attempts("w"), "paused stopped succeeded");
}

#[test]
fn rerun_and_backfill_carry_on_downstream() {
    let server = Server::new();
    let flow = |cron: &str, wait: &str| {
        format!(
            "schedule: '{cron}'\ntasks: {{w: {{{wait}}}, a: {{after: w, \
                shell: 'echo ${{system.workflow.definition.name}}$[dd] >> HERE/ran'}}}}"
        )
    };
    server.ok("schedule off --all");
    server
        .apply("a", &flow("0 1 * * *", "shell: sleep 0.1"))
        .apply("b", &flow("0 2 * * *", "wait_for: {workflow: a, period: yesterday}"));
    server.apply("c", &flow("0 3 * * *", "wait_for: b")).apply("apart", &flow("0 3 * * *", "wait_for: nowhere"));
    server.ok("backfill a --from 2024-03-01 --to 2024-03-02 --downstream --wait");
    let ran = server.wait_for_words("ran", 6);
    let place = |name: &str| ran.iter().position(|own| own == name).unwrap();
    assert!(
        ran.len() == 6
            && [["a01", "b02", "c02"], ["a02", "b03", "c03"]].iter().all(|chain| chain.map(place).is_sorted()),
        "{ran:?}"
    );
    server.write("ran", "").ok("rerun 2 --downstream");
    assert_eq!(server.words("ran"), "a02 b03 c03");
    wait_until("all to succeed", || column(&server.runs(""), "state") == ["succeeded"; 8]);
}

#[test]
fn apply_warns_of_a_wait_that_no_schedule_meets() {
    let server = Server::new();
    server.apply("weekly", "schedule: '@weekly'\ntasks: {a: {shell: 'true'}}");
    server.write(
        "w.yaml",
        "schedule: '@daily'\ntasks: {w: {wait_for: {all: [{workflow: weekly, period: last_week, task: b}, typo, w]}}}",
    );
    server
        .sousa("apply w.yaml")
        .exits(0)
        .says("would wait for a run of weekly")
        .says("would wait for a run of w from")
        .says("there is no task `b`")
        .says("typo, which does not exist yet");
}

#[test]
fn downstream_waits_for_a_sub_workflow_that_is_yet_to_be_called_and_keeps_its_parameters() {
    let server = Server::new();
    server
        .apply("child", "tasks: {a: {shell: echo child >> HERE/ran}}")
        .apply("parent", "tasks: {a: {shell: sleep 0.2}, b: {after: a, workflow: child}}");
    server.apply(
        "user",
        "params: {region: all}\ntasks: {w: {wait_for: child}, a: {after: w, shell: 'echo ${region} >> HERE/ran'}}",
    );
    server.ok("trigger parent --at 2024-03-01 --wait");
    server.ok("trigger user --at '2024-03-01 03:00' -p region=eu --wait");
    server.ok("rerun parent --downstream");
    server.ok("backfill parent --from 2024-03-01 --to 2024-03-01 --downstream --wait");
    assert_eq!(server.words("ran"), "child eu child eu child eu");
}

#[test]
fn a_workflow_never_waits_for_its_own_present_or_for_before_its_first_run() {
    let server = Server::new();
    server
        .apply("hourly", "schedule: '@hourly'\ntasks: {w: {wait_for: hourly}}")
        .ok("backfill hourly --from '2024-03-01 23:00' --to '2024-03-02 01:00'");
    server.wait_for(3, "succeeded");
    server
        .apply("inner", "tasks: {w: {wait_for: {workflow: outer, period: yesterday}}}")
        .apply("outer", "tasks: {a: {workflow: inner}}");
    server.wait_for(server.trigger("outer --at 2024-03-01"), "succeeded");
    assert_eq!(server.state(server.trigger("outer --at 2024-03-03")), "running");
}

#[test]
fn a_run_that_has_given_way_cannot_be_pushed_on_beside_the_other() {
    let server = Server::new();
    server.apply("up", "tasks: {a: {shell: 'true'}}").ok("trigger up --at 2024-03-01 --wait");
    server.apply("w", &format!("tasks: {{w: {{wait_for: up}}, a: {{after: w, shell: '{}'}}}}", gate("HERE/go")));
    let [later, earlier] = ["02", "01"].map(|day| server.trigger(&format!("w --at 2024-03-{day}")));
    server.sousa(&format!("mark-success {later} w")).exits(2).says(&format!("has given way to run {earlier}"));
    server.write("go", "").wait_for(earlier, "succeeded");
    server.ok(&format!("mark-success {later} w"));
}

#[test]
fn what_ended_during_an_outage_counts_before_what_came_due() {
    let mut server = Server::new();
    server.apply("up", &format!("tasks: {{a: {{shell: 'echo $PPID > HERE/pid; {}'}}}}", gate("HERE/go"))).trigger("up");
    let supervisor = server.wait_for_words("pid", 1).remove(0);
    let down = server.apply("down", "tasks: {w: {wait_for: up, timeout: 3s}}").trigger("down");
    server.kill();
    server.write("go", "");
    wait_until("the job to end", || !crate::support::is_alive(&supervisor));
    std::thread::sleep(std::time::Duration::from_secs(3));
    server.start();
    assert_eq!(server.state(down), "succeeded");
}
