use std::os::unix::fs::PermissionsExt;

use crate::support::serve::{Server, answer};

#[test]
fn files_are_versioned_with_the_workflows_that_use_them() {
    let server = Server::new();
    for name in ["one", "two"] {
        server.write(
            &format!("flows/{name}/{name}.yaml"),
            "tasks: {a: {shell: './run.sh; cat ../lib/x.txt sql/*; ls sql', files: [run.sh, ./sql/, ../lib/x.txt]}}",
        );
        server
            .write(&format!("flows/{name}/run.sh"), format!("#!/bin/sh\necho {name}"))
            .write(&format!("flows/{name}/sql/甲.sql"), "select\n")
            .write(&format!("flows/{name}/sql/old.yaml"), "tasks: [\n");
        std::fs::set_permissions(server.path(&format!("flows/{name}/run.sh")), PermissionsExt::from_mode(0o755))
            .unwrap();
    }
    server.write("flows/lib/x.txt", "shared\n").sousa("apply flows").exits(0);
    server.sousa("trigger one --wait --logs").exits(0).says("one\nshared\n").says("old.yaml");
    assert_eq!(server.sousa("file list lib --json").json()[0]["used_by"], serde_json::json!(["one", "two"]));

    std::fs::remove_file(server.path("flows/two/sql/old.yaml")).unwrap();
    server.sousa("apply flows").exits(0).says("removed file two/sql/old.yaml").says("1 workflow unchanged");
    server
        .shell("EDITOR='sed -i s/shared/edited/' sousa file edit lib/x.txt")
        .exits(0)
        .says("updated one (version 2")
        .says("updated two (version 3");
    server.sousa("trigger two --wait --logs").exits(0).says("two\nedited\nselect\n甲.sql\n");
    server.sousa("rerun 1 --logs").exits(0).says("shared");
    assert_eq!(server.ok("file get lib/x.txt --version 1"), "shared\n");
    server.sousa("file remove lib").exits(2).says("no file `../lib/x.txt`");

    server.ok("export --out back");
    server.sousa("apply back --prune").exits(0).says("Nothing has changed; 2 workflows unchanged");
}

#[test]
fn an_uploaded_file_is_found_from_the_top_and_no_path_leads_out() {
    let server = Server::with("-D limits.upload=1MiB");
    server.write("elsewhere/app.jar", "jar").sousa("file put elsewhere/app.jar jars/").exits(0);
    server
        .apply("w", "tasks: {a: {shell: cat jars/app.jar, files: jars/app.jar}}")
        .sousa("trigger w --wait --logs")
        .exits(0)
        .says("jar");
    let put = |path: &str, size: usize| {
        answer(
            server
                .request("PUT", &format!("/projects/default/files/{path}"))
                .bearer_auth(&server.token)
                .body(vec![0; size]),
        )
    };
    for path in ["..%2Fx", "%2Fetc%2Fx", "a%2F%2Fb", "a%00"] {
        assert_eq!(put(path, 1).1["field"], "path", "{path}");
    }
    assert_eq!(
        [
            put("jars", 1).0,
            put("jars%2Fapp.jar%2Fx", 1).0,
            put("jars%2Fapp.jar?base_version=7", 1).0,
            put("big", 1 << 20).0
        ],
        [409, 409, 409, 200]
    );
    server.write("huge", vec![0; 30 << 20]).sousa("file put huge").exits(2).says("limits.upload");
}

#[test]
fn artifacts_reach_descendants_and_only_them() {
    let server = Server::new();
    server.apply("inner", "tasks: {i: {shell: 'cp day-20240301 inner.txt', artifacts: inner.txt}}");
    server.apply("w", r#"
tasks:
  a: {shell: 'mkdir out; echo a > out/a.csv; echo d > day-${system.biz.curdate}; touch private', artifacts: [out, 'day-${system.biz.curdate}']}
  each: {after: a, for_each: [x, y], shell: 'echo ${item} > ${item}.part', artifacts: '*.part'}
  call: {after: a, workflow: inner}
  beside: {shell: sleep 0.2; ls -A}
  last: {after: [each, call], shell: 'find . -type f | sort | xargs echo; pwd >> HERE/folders; [ -e HERE/go ]'}
  forgetful: {shell: 'true', artifacts: nothing.csv}
"#);
    server.sousa("trigger w --at 2024-03-01 --wait").exits(1).says("did not leave its artifact `nothing.csv`");
    server.write("go", "").sousa("retry last last").exits(1);
    assert_eq!(
        (server.log("last").as_str(), server.log("beside").as_str()),
        ("./day-20240301 ./inner.txt ./out/a.csv ./x.part ./y.part\n", "")
    );
    let folders = server.wait_for_words("folders", 2);
    assert_ne!(folders[0], folders[1]);
    crate::support::wait_until("the folders to go", || {
        folders.iter().all(|folder| !std::path::Path::new(folder).exists())
    });
}
