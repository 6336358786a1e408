use serde_json::json;

use crate::support::{Place, gate, wait_until};

fn items(for_each: &str, list: &str) -> Place {
    let place = Place::new(&format!(
        "
tasks:
  list: {{shell: '(echo \"list<<END\"; cat list; echo; echo END) >> $SOUSA_OUTPUT'}}
  each: {{after: list, for_each: {for_each}, shell: 'echo \"seen=${{item_index}}:${{item}}\" >> $SOUSA_OUTPUT'}}
  last: {{after: each, shell: 'echo \"${{seen:-none}}\"'}}"
    ));
    place.write("list", list);
    place
}

#[test]
fn a_list_known_only_at_run_time_fans_out_and_its_outputs_come_back_in_order() {
    for (for_each, list, seen) in [
        (
            "'${list}'",
            r#"["New York", 1.10, {"a": 1}, "", "", "a,b"]"#,
            r#"["0:New York","1:1.10","2:{\"a\": 1}","3:","4:","5:a,b"]"#,
        ),
        ("{in: '${list}', split: spaces}", "a b  a", r#"["0:a","1:b","2:a"]"#),
        ("'${list}'", "a, b,", r#"["0:a","1:b"]"#),
        ("'${list}'", "一\r\n\r\n二\r\n", r#"["0:一","1:二"]"#),
        ("{in: '${list}', split: lines}", "a b", r#"["0:a b"]"#),
        ("[007, 'x ${list}']", "y", r#"["0:007","1:x y"]"#),
        ("'${list}'", "", "none"),
    ] {
        let place = items(for_each, list);
        place.sousa("run w.yaml").exits(0);
        assert_eq!(place.log("last").trim(), seen);
    }
}

#[test]
fn a_list_that_could_be_read_two_ways_fails_the_task() {
    items("'${list}'", "Q1 report.csv").sousa("run w.yaml").exits(1).says("more than one way").says("split:");
    items("'${list}'", "['a']").sousa("run w.yaml").exits(1).says("not a JSON array");
    items("'${list}'", "a,b,c,d").sousa("run w.yaml -D limits.tasks=3").exits(1).says("more than 3 items");
}

#[test]
fn items_can_be_named_and_have_fields_and_a_limit() {
    let place = Place::new(
        "
tasks:
  copy:
    for_each: {in: [{table: a, days: 1}, {table: b, days: 7}], as: it, parallel: 1}
    params: {target: 'ods_${it.table}'}
    shell: echo '(${target}' >> ran; sleep 0.1; echo '${it.days})' >> ran",
    );
    place.sousa("run w.yaml").exits(0);
    assert_eq!(place.words("ran"), "(ods_a 1) (ods_b 7)");
}

#[test]
fn resume_runs_only_the_items_that_have_not_succeeded() {
    let place = Place::new("tasks: {each: {for_each: '${list}', shell: 'echo ${item} >> ran; [ ${item} != typo ]'}}");
    place.sousa("run w.yaml --slots 1 -p list=a,typo,c").exits(1).says("each[typo] exited with code 1");
    place.sousa("resume last").exits(1);
    place.sousa("resume last -p list=c,b,a").exits(0);
    assert_eq!(place.words("ran"), "a typo c typo b");
    let items =
        place.task("each")["items"].as_array().unwrap().iter().map(|item| item["item"].clone()).collect::<Vec<_>>();
    assert_eq!(json!(items), json!(["c", "b", "a"]));
}

#[test]
fn numbers_in_a_list_keep_their_characters() {
    let place = Place::new(
        "params: {versions: [3.9, 3.10, 1e3]}\ntasks: {t: {for_each: '${versions}', shell: 'echo ${item} >> ran'}}",
    );
    place.sousa("run w.yaml --slots 1").exits(0);
    assert_eq!(place.words("ran"), "3.9 3.10 1e3");
}

#[test]
fn a_loop_under_way_takes_no_correction_and_a_paused_one_can_stop_being_a_loop() {
    let workflow = |for_each: &str| {
        format!("tasks: {{t: {{{for_each} shell: 'echo ${{item:-plain}} >> ran; {}'}}}}", gate("${item:-plain}"))
    };
    let place = Place::new(&workflow("for_each: [a, b, c],"));
    let run = place.start("run w.yaml --slots 1");
    place.wait_for_words("ran", 1);
    place.sousa("pause last").exits(0);
    run.kill();
    place.sousa("resume last -p x=1").exits(2).says("cannot take the correction");
    let run = place.start("resume last");
    wait_until("the takeover", || place.run()["state"] == "running");
    place.sousa("pause last").exits(0);
    place.write("a", "");
    assert_eq!(run.code(), Some(1));

    let run = place.write("w.yaml", workflow("")).start("resume last --latest --slots 4");
    place.wait_for_words("ran", 2);
    run.kill();
    place.write("plain", "").sousa("resume last").exits(0);
    assert_eq!(place.words("ran"), "a plain");
}
