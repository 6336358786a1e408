use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::json;
use sousa_model::Time;

use crate::support::serve::{Server, column};
use crate::support::{gate, wait_until};

#[test]
fn each_second_fires_once_through_kills() {
    let mut server = Server::new();
    server.apply("tick", "schedule: '* * * * * ?'\ntasks: {a: {shell: 'echo ${system.datetime} >> HERE/ticks'}}");
    let mut random = fastrand::Rng::with_seed(4);
    for _ in 0..8 {
        std::thread::sleep(Duration::from_millis(random.u64(..900)));
        server.kill();
        std::thread::sleep(Duration::from_millis(random.u64(..600)));
        server.start();
    }
    server.ok("schedule off tick");
    wait_until("the runs to end", || column(&server.runs(""), "state").iter().all(|state| state == "succeeded"));
    let times: Vec<i64> = column(&server.runs(""), "logical_time")
        .iter()
        .map(|time| time.parse::<jiff::Timestamp>().unwrap().as_second())
        .collect();
    assert!(times.len() >= 4 && times.windows(2).all(|pair| pair[1] == pair[0] + 1), "{times:?}");
    let ticks = server.wait_for_words("ticks", times.len());
    assert!(ticks.len() == times.len() && ticks.is_sorted(), "{ticks:?}");
}

#[test]
fn ten_thousand_due_in_one_second_give_as_many_runs_although_the_server_is_killed() {
    let mut server = Server::new();
    server.ok("pool set closed 0");
    server.ok("schedule off --all");
    // Every five seconds, so that the time that applying takes does not matter.
    let workflow = |number| json!({"path": format!("w{number}.yaml"), "text": "schedule: '0/5 * * * * ?'\noverlap: skip\ntasks: {a: {shell: 'true', pool: closed}}"});
    assert_eq!(
        server
            .api("POST", "/projects/default/apply", json!({"workflows": (0..10_000).map(workflow).collect::<Vec<_>>()}))
            .0,
        200
    );
    server.ok("schedule on --all");
    let due = Time((Time::now().0 / 5_000_000 + 1) * 5_000_000);
    std::thread::sleep(due.since(Time::now()) + Duration::from_millis(150));
    server.restart();
    server.ok("schedule off --all");
    let runs = server.runs("");
    let fires: BTreeSet<_> =
        runs.iter().map(|run| (run["logical_time"].to_string(), run["workflow"].to_string())).collect();
    assert_eq!(fires.len(), runs.len());
    let is_due = |time: &&String| Time::from(time.parse::<jiff::Timestamp>().unwrap()) == due;
    assert_eq!(column(&runs, "logical_time").iter().filter(is_due).count(), 10_000);
    server.kill();
}

#[test]
fn off_survives_apply_and_on_fires_nothing() {
    let server = Server::new();
    server.ok("schedule off --all");
    let flow =
        |script: &str| format!("schedule: {{cron: '* * * * * ?', missed: all}}\ntasks: {{a: {{shell: {script}}}}}");
    server.apply("w", &flow("echo 1")).sousa("why w").says("holds its schedules off");
    server.ok("schedule off w");
    server.ok("schedule on --all");
    server.apply("w", &flow("echo 2")).sousa("why w").says("has its schedule off");
    std::thread::sleep(Duration::from_millis(2100));
    let before = Time::now();
    server.sousa("schedule on w").says("w fires next at");
    wait_until("a fire", || !server.runs("").is_empty());
    assert!(Time::from(column(&server.runs(""), "logical_time")[0].parse::<jiff::Timestamp>().unwrap()) > before);
}

#[test]
fn a_waiting_serial_run_starts_when_the_one_before_is_stopped_times_out_or_the_server_restarts() {
    let mut server = Server::new();
    let flow = format!("tasks: {{a: {{shell: 'echo ${{n}} >> HERE/started; {}'}}}}", gate("HERE/go${n}"));
    server.apply("w", &flow);
    let first = server.trigger("w -p n=1");
    server.apply("w", &format!("timeout: 1s\n{flow}"));
    let second = server.trigger("w -p n=2");
    server.apply("w", &flow);
    let [third, fourth] = [3, 4].map(|n| server.trigger(&format!("w -p n={n}")));
    server.wait_for_words("started", 1);
    server
        .sousa(&format!("why {third}"))
        .says(&format!("is queued: it waits for run {first} to end, with 1 more in line before it"));
    server.sousa(&format!("stop {first}")).exits(0).says("is stopped");
    server.wait_for(second, "failed");
    server.wait_for_words("started", 3);
    server.restart();
    assert_eq!([third, fourth].map(|run| server.state(run)), ["running", "queued"]);
    server.kill();
    server.write("go3", "").write("go4", "");
    server.start();
    server.wait_for(fourth, "succeeded");
    assert_eq!(server.words("started"), "1 2 3 4");
}

#[test]
fn overlapping_runs_go_in_parallel_are_skipped_or_replace() {
    let server = Server::new();
    for policy in ["parallel", "skip", "replace"] {
        let script = format!(
            "trap \"sleep 0.3; echo gone >> HERE/{policy}\" TERM; echo up >> HERE/{policy}; {}",
            gate("HERE/go")
        );
        server.apply(policy, &format!("overlap: {policy}\ntasks: {{a: {{shell: '{script}'}}}}")).trigger(policy);
        server.wait_for_words(policy, 1);
        server.trigger(policy);
    }
    assert_eq!(server.wait_for_words("replace", 3), ["up", "gone", "up"]);
    let runs = server.runs("");
    assert_eq!(column(&runs, "state"), ["running", "running", "running", "skipped", "stopped", "running"]);
    assert_eq!(column(&runs, "reason")[3..5], ["run 3 had not ended", "run 6 replaced it"]);
    server.write("go", "").sousa("resume 4").exits(0);
}

#[test]
fn a_calendar_filters_a_schedule_and_gives_the_previous_working_day() {
    let server = Server::new();
    server.write("holidays.csv", "\u{feff}日期,名称\r\n2024/10/1 0:00,国庆节\r\n\r\n20241002 .. 20241007\r\n");
    server
        .sousa("calendar set cn --holidays holidays.csv --working-days 2024-09-29,2024年10月12日")
        .exits(0)
        .says("7 holidays and 2 extra");
    server
        .write("ends.csv", "name,from,to\rNational Day,2024-10-01,2024-10-07")
        .sousa("calendar set cn --holidays ends.csv")
        .exits(2)
        .says("ends.csv:2: there are several dates");
    server.sousa("calendar set cn --holidays 01/10/2024").exits(2).says("year first");
    server.apply(
        "w",
        "schedule: {cron: '0 9 * * *', timezone: Asia/Shanghai, calendar: cn}\ntasks: {a: {shell: 'echo \
        $[MMdd]:${system.previous_working_day} >> HERE/days'}}",
    );
    server.ok("backfill w --from 2024-09-28 --to 2024-10-08 --wait");
    assert_eq!(server.words("days"), "0929:20240927 0930:20240929 1008:20240930");
    server.sousa("run w.yaml").exits(2).says("-p system.previous_working_day=");
    server.sousa("calendar remove cn").exits(2).says("in use by default/w");
}

#[test]
fn a_rehearsal_finds_what_is_never_met_cycles_and_missed_deadlines() {
    let server = Server::new();
    let flow = |name: &str, head: &str, wait: &str| {
        let wait = if wait.is_empty() { "shell: 'true'".into() } else { format!("wait_for: {wait}") };
        server.write(
            &format!("flows/{name}.yaml"),
            format!("{head}\ntasks: {{w: {{{wait}}}, work: {{after: w, shell: sleep 0.3, when: 'rows > 0'}}}}"),
        );
    };
    flow("weekdays", "schedule: '0 2 * * 1-5'", "");
    flow("daily", "schedule: '0 3 * * *'", "weekdays");
    flow("hen", "schedule: '0 1 * * *'", "egg");
    flow("egg", "schedule: '0 1 * * *'", "hen");
    flow("late", "schedule: '30 7 * * *'\ndeadline: '08:00'", "");
    flow(
        "fine",
        "schedule: '0 4 * * *'\ndeadline: 2h",
        "{all: [{workflow: fine, period: yesterday}, {workflow: late, period: last_week}, outside]}",
    );
    server.apply("outside", "schedule: '@daily'\ntasks: {a: {shell: 'true'}}");
    let said = server.sousa("rehearse flows --from 2024-03-01 --to 2024-03-31 --assume 20m").exits(1);
    let said = said.says(
        "never met: daily for 2024-03-02 03:00:00: `w` waits for `weekdays` for 2024-03-02, \
        which has no run then, and is not scheduled then; 29 more in line behind",
    );
    let said = said.says("cycle: egg → hen → egg").says(
        "missed deadline: late for 2024-03-01 07:30:00: it is due by 2024-03-01 08:00:00, and is 10m late; 30 more",
    );
    assert!(!said.out.contains(": fine for"), "{}", said.out);
    flow("typo", "schedule: '@daily'", "{workflow: outside, task: nosuch}");
    server.sousa("rehearse flows/typo.yaml --from 2024-03-01 --to 2024-03-02").exits(1).says("never met: typo");
    flow("evening", "schedule: '0 22 * * *'", "");
    flow("morning", "schedule: '0 10 * * *'\ndeadline: '23:30'", "evening");
    server.ok("rehearse flows/evening.yaml flows/morning.yaml --from 2024-03-01 --to '2024-03-05 12:00'");
    server.ok("apply flows/late.yaml");
    server.ok("trigger late -p rows=1 --wait");
    let report =
        server.sousa("rehearse flows/late.yaml --from 2024-03-01 --to 2024-03-31 --assume 20m --json").exits(0).json();
    assert!(
        report["workflows"][0]["fires"] == 31
            && (0.3..20.0).contains(&report["workflows"][0]["longest_seconds"].as_f64().unwrap()),
        "{report}"
    );
}
