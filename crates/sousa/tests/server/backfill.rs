use crate::support::gate;
use crate::support::serve::{Server, column};

fn preview(server: &Server, options: &str) -> Vec<String> {
    column(
        server.sousa(&format!("backfill {options} --dry-run --json")).exits(0).json()["runs"].as_array().unwrap(),
        "logical_time",
    )
}

#[test]
fn ranges_are_inclusive_and_in_the_workflows_zone() {
    let server = Server::new();
    server.apply(
        "hourly",
        "schedule: {cron: '0 0 * * * ?', timezone: Asia/Shanghai, \
        start: 2030-01-01}\ntasks: {a: {shell: 'echo $[HH] >> HERE/hours'}}",
    );
    server
        .sousa("backfill hourly --from '2024-03-01 00:00' --to '2024-03-01 03:59' --wait")
        .exits(0)
        .says("4 of 4 runs succeeded");
    assert_eq!(server.words("hours"), "00 01 02 03");
    assert_eq!(preview(&server, "hourly --from 2024-03-01 --to 20240301").len(), 24);
    assert_eq!(
        preview(&server, "hourly --from '2024-03-01 02:30' --to '2024-03-01 02:30'"),
        ["2024-03-01T02:30:00+08:00"]
    );
    server
        .apply("daily", "schedule: {cron: '30 2 * * *', timezone: America/New_York}\ntasks: {a: {shell: 'true'}}")
        .apply("plain", "tasks: {a: {shell: 'true'}}");
    assert_eq!(
        preview(&server, "daily --from 2024-03-09 --to 2024-03-10"),
        ["2024-03-09T02:30:00-05:00", "2024-03-10T03:00:00-04:00"]
    );
    assert_eq!(
        preview(&server, "plain --from 2024-02-28 --to 2024-02-29 --newest-first"),
        ["2024-02-29T00:00:00+00:00", "2024-02-28T00:00:00+00:00"]
    );
    server
        .sousa("backfill daily --from 2024-02-29 --to 2024-02-29 --business-dates --dry-run")
        .says("2024-03-01 02:30:00 America/New_York  20240229");
    server
        .sousa("backfill daily --from 2190-01-01 --to 2190-01-02")
        .exits(0)
        .says("left out: 2 times that the schedule has yet to fire");
    for (range, cause) in [
        ("2024-03-02 --to 2024-03-01", "ends before it starts"),
        ("1990-01-01 --to 2024-01-01", "limits.backfill"),
        ("03/01/2024 --to 2024-03-01", "year first"),
        ("'2024-03-01 00:10' --to '2024-03-01 00:20'", "is not due in that range"),
    ] {
        server.sousa(&format!("backfill hourly --from {range}")).exits(2).says(cause);
    }
    assert_eq!(server.runs("").len(), 4);
}

#[test]
fn it_runs_successes_again_unless_told_to_fill_the_gaps() {
    let server = Server::new();
    server.apply("w", "tasks: {a: {shell: 'echo $[d] >> HERE/days; [ $[d] != ${bad:-0} ]'}}");
    server.sousa("backfill w --from 2024-03-01 --to 2024-03-03 -p bad=2 --wait").exits(1).says("These did not: 2");
    server.ok("backfill w --from 2024-03-01 --to 2024-03-04 --gaps --wait");
    server.ok("backfill w --from 2024-03-01 --to 2024-03-02 --wait");
    assert_eq!(server.words("days"), "1 2 3 2 4 1 2");
}

#[test]
fn it_keeps_to_its_lanes_through_a_restart_and_can_be_stopped() {
    let mut server = Server::new();
    server.apply(
        "w",
        &format!("overlap: skip\ntasks: {{a: {{shell: 'echo $[d] >> HERE/days; {}'}}}}", gate("HERE/go$[d]")),
    );
    server.ok("backfill w --from 2024-03-01 --to 2024-03-06 --parallel 2");
    server.restart();
    server.write("go1", "").wait_for_words("days", 3);
    assert_eq!(
        column(&server.runs("--backfill 1"), "state"),
        ["succeeded", "running", "running", "queued", "queued", "queued"]
    );
    // Not skipped, and ahead of the rest of the backfill.
    let manual = server.trigger("w --at 2024-04-09");
    server.write("go2", "").wait_for(2, "succeeded");
    server.write("go3", "");
    server.wait_for(manual, "running");
    assert_eq!(server.state(4), "queued");
    server.sousa("backfills --stop 1").exits(0).says("stopped");
    assert_eq!([6, manual].map(|run| server.state(run)), ["stopped", "running"]);
}

#[test]
fn it_gets_a_slot_only_after_other_work() {
    let server = Server::with("-D worker.slots=1");
    server.apply("hog", &format!("tasks: {{a: {{shell: '{}'}}}}", gate("HERE/go"))).trigger("hog");
    server
        .apply("old", "tasks: {a: {shell: echo old >> HERE/order, priority: highest}}")
        .ok("backfill old --from 2024-03-01 --to 2024-03-01");
    server.apply("new", "tasks: {a: {shell: echo new >> HERE/order, priority: lowest}}").trigger("new");
    server.sousa("why new").says("a waits for a worker, whose 1 slot");
    assert_eq!(server.write("go", "").wait_for_words("order", 2), ["new", "old"]);
}

#[test]
fn a_gap_is_a_day_whose_last_run_has_not_succeeded() {
    let server = Server::new();
    server.apply("w", "schedule: '0 2 * * *'\ntasks: {a: {shell: '[ ! -e HERE/broken ]'}}");
    for day in ["02", "03"] {
        server.ok(&format!("trigger w --at 2024-03-{day} --wait"));
    }
    server.write("broken", "").sousa("backfill w --from 2024-03-03 --to 2024-03-03 --wait").exits(1);
    assert_eq!(
        preview(&server, "w --from 2024-03-01 --to 2024-03-03 --gaps"),
        ["2024-03-01T02:00:00+00:00", "2024-03-03T02:00:00+00:00"]
    );
    std::fs::remove_file(server.path("broken")).unwrap();
    server.ok("backfill w --from 2024-03-03 --to 2024-03-03 --gaps --wait");
    server.sousa("resume --failed --since 1h").exits(0).says("run 3 is left out, as run 4 has taken its place");
}
