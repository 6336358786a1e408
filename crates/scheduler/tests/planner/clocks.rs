use std::time::Duration;

use sousa_model::{Outcome, Trigger};
use sousa_scheduler::Effect;

use crate::world::{PROJECT, World, catalog, time};

fn flow(head: &str) -> [String; 1] {
    [format!("{head}\ntasks: {{a: {{shell: x}}}}")]
}

fn fires(world: &World, format: &str) -> String {
    world
        .disk
        .runs
        .values()
        .map(|run| run.logical_time.timestamp().strftime(format).to_string())
        .collect::<Vec<_>>()
        .join(" ")
}

#[test]
fn missed_fires_are_skipped_run_once_or_all_run() {
    for (missed, back, expected) in [
        ("skip", "04:30:00", "01 05"),
        ("once", "04:30:00", "01 04 05"),
        ("all", "04:30:00", "01 02 03 04 05"),
        // Under a minute late is not missed.
        ("skip", "04:00:59", "01 04 05"),
        ("once", "04:00:59", "01 03 04 05"),
        ("skip", "02:00:59", "01 02 03 04 05"),
        ("skip", "02:01:01", "01 03 04 05"),
    ] {
        let mut world = World::new(
            &flow(&format!("schedule: {{cron: '@hourly', missed: {missed}}}")),
            time("2024-03-01T00:00:00Z"),
        );
        world.run_until(time("2024-03-01T01:30:00Z"));
        world.down_until(time(&format!("2024-03-01T{back}Z")));
        world.run_until(time("2024-03-01T05:30:00Z"));
        assert_eq!(fires(&world, "%H"), expected, "{missed} at {back}");
        assert_eq!(world.effects.iter().any(|effect| matches!(effect, Effect::Missed { .. })), expected.len() < 14);
    }
}

#[test]
fn a_year_of_missed_seconds_gives_one_run_besides_the_last_minutes() {
    let mut world = World::new(&flow("schedule: '* * * * * ?'"), time("2024-01-01T00:00:00Z"));
    world.down_until(time("2025-01-01T00:00:00.5Z"));
    world.turn(true, |_, _| {});
    assert_eq!((world.disk.runs.len(), &fires(&world, "%F %T")[..19]), (61, "2024-12-31 23:59:00"));
}

#[test]
fn a_time_that_the_clocks_leave_out_or_repeat_fires_once() {
    for (cron, start, expected) in [
        ("30 2 * * *", "2024-03-09T00:00:00Z", "09 07:30 10 07:00 11 06:30"),
        ("30 1 * * *", "2024-11-02T00:00:00Z", "02 05:30 03 05:30 04 06:30"),
    ] {
        let mut world =
            World::new(&flow(&format!("schedule: {{cron: '{cron}', timezone: America/New_York}}")), time(start));
        for _ in 0..72 * 4 {
            world.run_until(world.now + Duration::from_mins(15));
            world.down_until(world.now);
        }
        assert_eq!(fires(&world, "%d %H:%M"), expected);
    }
}

#[test]
fn start_and_end_are_whole_days_in_the_zone() {
    let mut world = World::new(
        &flow("schedule: {cron: '0 0,23 * * *', timezone: Asia/Shanghai, start: 2024-03-02, end: 20240303}"),
        time("2024-02-28T00:00:00Z"),
    );
    world.run_until(time("2024-03-09T00:00:00Z"));
    assert_eq!((fires(&world, "%dT%H").as_str(), world.next()), ("01T16 02T15 02T16 03T15", None));
}

#[test]
fn no_change_of_a_schedule_or_of_the_clock_fires_the_past() {
    let hourly = flow("schedule: {cron: '@hourly', missed: all}");
    let mut world = World::new(&hourly, time("2024-03-01T00:30:00Z"));
    world.run_until(time("2024-03-01T01:30:00Z"));
    world.set_catalog(catalog(&hourly, false));
    world.down_until(time("2024-03-01T04:30:00Z"));
    world.set_catalog(catalog(&hourly, true));
    world.run_until(time("2024-03-01T05:20:00Z"));
    world.set_catalog(catalog(&flow("schedule: {cron: '10,40 * * * *', missed: all}"), true));
    world.run_until(time("2024-03-01T05:50:00Z"));
    world.down_until(time("2024-03-01T04:50:00Z"));
    world.set_catalog(catalog(&hourly, true));
    world.run_until(time("2024-03-01T06:30:00Z"));
    assert_eq!(fires(&world, "%H:%M"), "01:00 05:00 05:40 06:00");
}

fn lates(world: &World) -> Vec<String> {
    let late = |effect: &Effect| match effect {
        Effect::Late { logical_time, deadline, earlier, .. } => Some(format!(
            "{} {} {earlier}",
            logical_time.timestamp().strftime("%dT%H"),
            deadline.timestamp().strftime("%dT%H")
        )),
        _ => None,
    };
    world.effects.iter().filter_map(late).collect()
}

#[test]
fn a_deadline_is_missed_by_a_slow_or_failed_run_and_by_none_at_all() {
    let mut world = World::new(
        &flow("schedule: {cron: '0 22 * * *', missed: skip}\ndeadline: '8:00'"),
        time("2024-03-01T00:00:00Z"),
    );
    let mut fates = [(9, Outcome::Succeeded), (11, Outcome::Succeeded), (1, Outcome::Failed)].into_iter();
    world.fate = Box::new(move || fates.next().map(|(hours, outcome)| (Duration::from_hours(hours), outcome)).unwrap());
    world.run_until(time("2024-03-04T12:00:00Z"));
    world.down_until(time("2024-03-07T12:00:00Z"));
    world.run_until(time("2024-03-07T13:00:00Z"));
    world.down_until(world.now);
    world.run_until(time("2024-03-07T14:00:00Z"));
    assert_eq!(lates(&world), ["02T22 03T08 0", "03T22 04T08 0", "06T22 07T08 2"]);
}

#[test]
fn a_workflow_with_no_schedule_has_its_deadline_each_day() {
    let mut world = World::new(&flow("deadline: '08:00'"), time("2024-03-01T12:00:00Z"));
    world.run_until(time("2024-03-02T07:00:00Z"));
    let (listed, now) = (world.disk.catalog.workflow(PROJECT, "w0").unwrap().clone(), world.now);
    world.turn(true, |planner, _| _ = planner.submit(listed.run(now, Trigger::Manual, now), listed.definition.clone()));
    world.run_until(time("2024-03-03T12:00:00Z"));
    assert_eq!((lates(&world), world.disk.runs.len()), (vec!["03T00 03T08 0".into()], 1));
}

#[test]
fn what_has_fired_keeps_its_deadline_when_the_schedule_changes() {
    for (outcome, expected) in [(Outcome::Failed, vec!["01T03 01T08 0"]), (Outcome::Succeeded, vec![])] {
        let mut world = World::new(&flow("schedule: '0 2 * * *'\ndeadline: '08:00'"), time("2024-03-01T00:00:00Z"));
        world.fate = Box::new(move || (Duration::from_mins(1), outcome));
        world.run_until(time("2024-03-01T07:00:00Z"));
        world.set_catalog(catalog(&flow("schedule: '0 3 * * *'\ndeadline: '08:00'"), true));
        world.run_until(time("2024-03-01T09:00:00Z"));
        assert_eq!(lates(&world), expected);
    }
}

#[test]
fn overlap_skips_neither_a_fire_after_a_run_that_ended_in_an_outage_nor_those_that_must_all_run() {
    for (missed, count) in [("once", 2), ("all", 4)] {
        let mut world = World::new(
            &flow(&format!("schedule: {{cron: '@hourly', missed: {missed}}}\noverlap: skip")),
            time("2024-03-01T00:30:00Z"),
        );
        world.run_until(time("2024-03-01T01:00:00Z"));
        world.down_until(time("2024-03-01T04:30:00Z"));
        world.run_until(time("2024-03-01T04:40:00Z"));
        assert_eq!(world.disk.runs.values().filter(|run| run.state == sousa_model::RunState::Succeeded).count(), count);
    }
}
