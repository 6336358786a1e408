//! Real file systems that fill up, turn read-only, and lose what was not synced.

use std::os::unix::fs::PermissionsExt;

use crate::support::{Place, Said, gate};

/// Runs a script with mounts and processes of its own, all of which go when it ends.
pub fn isolated(place: &Place, script: &str) -> Said {
    let script = format!(
        "set -eu; mkdir -p home; exits() {{ code=$1; shift; \"$@\" && got=0 || got=$?; [ $got = $code ]; }}\n{script}"
    );
    Said::of(place.program("unshare").args(["--mount", "--pid", "--fork", "--mount-proc", "bash", "-c", &script]))
        .exits(0)
}

fn chain(length: usize, at_ten: &str) -> String {
    let task = |at: usize| {
        format!("  t{at}: {{after: t{}, shell: 'echo {at} >> ran; {}'}}\n", at - 1, if at == 10 { at_ten } else { "" })
    };
    format!("tasks:\n  t0: {{shell: 'true'}}\n{}", (1..=length).map(task).collect::<String>())
}

fn once_each(length: usize) -> String {
    (1..=length).map(|at| format!("{at}\n")).collect()
}

#[test]
fn a_disk_that_fills_up_during_a_run_loses_nothing() {
    let place = Place::new(&chain(30, "cat /dev/zero > $SOUSA_HOME/filler || true"));
    isolated(
        &place,
        "mount -t tmpfs -o size=4m tmpfs home
         exits 1 sousa run w.yaml
         exits 2 sousa run w.yaml
         rm home/filler
         sqlite3 home/sousa.db 'pragma integrity_check' | grep -x ok
         sousa resume 1",
    )
    .says("the disk is full")
    .says("free some space")
    .says("sousa resume 1");
    assert_eq!(place.read("ran"), once_each(30));
}

#[test]
fn a_log_that_does_not_fit_does_not_fail_its_task() {
    let place = Place::new("tasks: {t: {shell: head -c 5000000 /dev/zero}}");
    isolated(&place, "mkdir home/logs; mount -t tmpfs -o size=1m tmpfs home/logs; sousa run w.yaml")
        .says("log that is cut short: No space left");
}

#[test]
fn a_read_only_home_is_named_and_left_whole() {
    let place = Place::new("tasks: {t: {shell: echo t >> ran}}");
    isolated(
        &place,
        "sousa run w.yaml
         mount --bind home home; mount -o remount,bind,ro home
         exits 2 sousa run w.yaml
         SOUSA_HOME=home/new exits 2 sousa run w.yaml
         umount home
         sousa runs | grep -c succeeded | grep -x 1",
    )
    .says("read-only; make it writable")
    .says("Read-only file system");

    std::fs::set_permissions(place.path(""), PermissionsExt::from_mode(0o755)).unwrap();
    isolated(&place, "cp $(which sousa) .; chmod -R a+rX home; exits 2 setpriv --reuid 65534 ./sousa run w.yaml")
        .says("make it writable");
    assert_eq!(place.read("ran"), "t\n");
}

/// A copy of a mounted disk's image holds what had reached the disk and nothing that was only in memory, which is
/// what a power cut leaves. The machine then comes back with another boot id.
#[test]
fn after_a_power_cut_finished_tasks_stay_finished_and_the_running_one_is_lost() {
    let place = Place::new(&chain(20, &gate("go")));
    isolated(
        &place,
        "truncate -s 64M disk; mkfs.ext4 -q disk; mount -o loop,commit=600 disk home
         sousa run w.yaml &
         until grep -qsx 10 ran; do sleep 0.02; done
         cp disk after-the-cut",
    );
    isolated(
        &place,
        "mount -o loop after-the-cut home; touch go
         echo another-boot > boot; mount --bind boot /proc/sys/kernel/random/boot_id
         exits 1 sousa resume last
         cp ran ran-before-asking
         sousa resume last",
    )
    .says("t10 was lost: the machine was restarted");
    assert_eq!(place.read("ran-before-asking"), once_each(10));
    assert_eq!(place.read("ran"), once_each(20).replace("\n10\n", "\n10\n10\n"));
}

#[test]
fn a_step_costs_one_sync() {
    let syncs = |length: usize| {
        let place = Place::new(&chain(length, ""));
        Said::of(
            place
                .program("strace")
                .args("-f -o calls -e trace=fsync,fdatasync,sync_file_range,syncfs sousa run w.yaml".split(' ')),
        )
        .exits(0);
        place.read("calls").lines().filter(|line| line.contains("sync(")).count()
    };
    assert_eq!(syncs(60) - syncs(20), 40);
}

#[test]
fn a_server_whose_disk_fills_up_goes_on_by_itself() {
    let place =
        Place::new(&chain(30, "cat /dev/zero > $SOUSA_HOME/filler || true").replace(">> ran", ">> $SOUSA_HOME/../ran"));
    isolated(
        &place,
        r#"
        mount -t tmpfs -o size=8m tmpfs home
        sousa serve --listen 127.0.0.1:0 2> log &
        until grep -q ready log; do sleep 0.02; done
        sousa apply w.yaml; sousa trigger w
        until grep -q 'cannot schedule' log; do sleep 0.02; done
        [ "$(curl -s -o /dev/null -w '%{http_code}' --unix-socket home/server.sock http://sousa/healthz)" = 503 ]
        rm home/filler
        until sousa runs | grep -q succeeded; do sleep 0.1; done"#,
    );
    assert_eq!(place.read("ran"), once_each(30));
}
