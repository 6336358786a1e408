//! Jobs as other Linux accounts: `daemon` and `games`, which Debian always has.

use std::os::unix::fs::PermissionsExt;

use crate::disks::isolated;
use crate::support::serve::Server;
use crate::support::{Place, SOUSA, gate, is_alive};

/// Lets every account into the test's folder, which holds the home.
fn open_up(place: &Place) {
    std::fs::set_permissions(place.path(""), PermissionsExt::from_mode(0o1777)).unwrap();
}

fn with_tenants() -> Server {
    let place = Place::new("");
    open_up(&place);
    let options = format!("-D worker.folder={}", place.path("").display());
    let server = Server::on(place, None, &options);
    for name in ["daemon", "games"] {
        server.ok(&format!("tenant set {name}"));
        server.ok(&format!("project set {name} --tenant {name}"));
    }
    server
}

fn apply(server: &Server, project: &str, text: &str) {
    server
        .write("w.yaml", text.replace("HERE", server.path("").to_str().unwrap()))
        .ok(&format!("apply w.yaml --project {project}"));
}

#[test]
fn a_job_cannot_read_the_database_the_key_or_another_tenants_folder() {
    let server = with_tenants();
    server.shell("echo games-secret | sousa secret set s --project games").exits(0);
    apply(
        &server,
        "games",
        &format!(
            "tasks: {{a: {{shell: 'echo ${{secret.s}} > mine; echo $PWD $$ > HERE/folder; {}'}}}}",
            gate("HERE/go")
        ),
    );
    server.trigger("w --project games");
    let [folder, pid] = <[String; 2]>::try_from(server.wait_for_words("folder", 2)).unwrap();
    server.write("x.sh", "echo from a file");
    apply(
        &server,
        "daemon",
        &format!(
            r#"
tasks:
  first: {{shell: 'sh x.sh > out', files: x.sh, artifacts: out}}
  a:
    after: first
    shell: |
      id -un; id -G; cat out; env | cut -d= -f1 | sort | xargs
      for path in HERE/home/{{sousa.db,secret.key,server.lock}} {folder}/mine {folder}.sh {folder}.variables /proc/{pid}/environ /proc/{}/environ /proc/$PPID/{{environ,mem}}; do
        if head -c1 $path > /dev/null 2>&1; then echo "read $path"; fi
      done
      for path in HERE/home {folder}/.. /proc/$PPID/fd; do if ls $path > /dev/null 2>&1; then echo "listed $path"; fi; done
      if curl -s --unix-socket HERE/home/server.sock http://sousa/api/v1/me; then echo admin; fi
      ls /proc/self/fd | xargs
"#,
            server.pid()
        ),
    );
    server.ok("trigger w --project daemon --wait");
    assert_eq!(
        server.log("a"),
        "daemon\n1\nfrom a file\nHOME LANG LOGNAME PATH PWD SHLVL SOUSA_ATTEMPT SOUSA_OUTPUT USER _\n0 1 2 3\n"
    );
    assert_eq!(std::fs::read_to_string(format!("{folder}/mine")).unwrap(), "games-secret\n");
}

#[test]
fn a_tenants_job_is_found_again_and_stopped_and_its_secret_is_masked() {
    let mut server = with_tenants();
    server.shell("echo games-secret | sousa secret set s --project games").exits(0);
    apply(
        &server,
        "games",
        "tasks: {a: {shell: 's=${secret.s}; printf ${s:0:4}; sleep 0.1; echo ${s:4}; \
            setsid sleep 600 & echo $! > HERE/pid; wait'}}",
    );
    server.trigger("w --project games");
    let pid = server.wait_for_words("pid", 1).remove(0);
    server.restart();
    server.sousa("project set games --tenant daemon").exits(2).says("runs are under way");
    assert!(is_alive(&pid));
    server.sousa("stop last").exits(0).says("is stopped");
    assert_eq!((is_alive(&pid), server.log("a").as_str(), server.attempts("a").as_str()), (false, "***\n", "stopped"));
}

#[test]
fn a_server_that_is_not_root_changes_account_through_sudo() {
    let place = Place::new(
        "tasks: {a: {shell: 'id -un; touch x; cat $0 > /dev/null', artifacts: x}, b: {after: a, \
            shell: 'ls; sleep 60', timeout: 500ms}}",
    );
    open_up(&place);
    std::fs::copy(SOUSA, place.path("sousa")).unwrap();
    let said = isolated(
        &place,
        r#"
        mount -t tmpfs -o mode=755 tmpfs /etc/sudoers.d
        chown nobody home
        as_server() { setpriv --reuid nobody --regid nogroup --clear-groups ./sousa "$@"; }
        as_server serve --listen 127.0.0.1:0 -D worker.folder=$PWD > /dev/null 2> log &
        until grep -q ready log; do sleep 0.02; done
        sousa tenant set games; sousa project set default --tenant games; sousa apply w.yaml
        exits 1 sousa trigger w --wait
        echo "nobody ALL=(games) NOPASSWD: $PWD/sousa --supervise games" > /etc/sudoers.d/sousa
        exits 1 sousa resume last --logs
        exits 1 pgrep -x sleep"#,
    );
    said.says("no process can be started as `games`: sudo")
        .says("\ngames\n")
        .says("\nx\n")
        .says("b timed out after 500ms");
}
