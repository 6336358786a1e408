use crate::support::serve::Server;
use crate::support::{Said, repository};

#[test]
fn schemathesis_finds_no_server_error_and_no_reply_that_the_document_does_not_allow() {
    let server = Server::new();
    server
        .write("x.sh", "true")
        .apply("w", "schedule: '@yearly'\ntasks: {a: {shell: sh x.sh, files: x.sh}, b: {shell: exit 1}}")
        .sousa("trigger w --wait")
        .exits(1);
    server.ok("backfill w --from 2024-01-01 --to 2024-01-01");
    // Most random names would end at a 404.
    let known = "[parameters]\nproject = 'default'\nworkflow = 'w'\nrun = 1\nbackfill = 1";
    for (config, left_out) in [(known, "remove_workflow|remove_project|"), ("", "")] {
        // Random text must not be run, or be sent anywhere; a stream has no end; and the token has to last.
        let left_out = format!("^({left_out}get_events|test_channel|test_datasource|revoke_token|set_environment)$");
        let mut command = server
            .write("schemathesis.toml", config)
            .program(repository().join(".tools/schemathesis/bin/schemathesis").to_str().unwrap());
        command.args([
            "run",
            &format!("{}/api/v1/openapi.json", server.url),
            "--header",
            &format!("Authorization: Bearer {}", server.token),
        ]);
        command.args([
            "--checks",
            "not_a_server_error,status_code_conformance,response_schema_conformance,content_type_conformance",
        ]);
        command.args([
            "--exclude-operation-id-regex",
            &left_out,
            "--phases",
            "examples,coverage,fuzzing",
            "--max-examples",
            "25",
            "--seed",
            "1",
        ]);
        Said::of(command.args(["--suppress-health-check", "all", "--no-color"])).exits(0);
    }
    assert!(!server.read("server.log").contains("ERROR"), "{}", server.read("server.log"));
    assert_eq!(server.get("/me")["user"], "admin");
}
