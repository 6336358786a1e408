use crate::support::Place;

#[test]
fn a_join_runs_if_any_parent_ran() {
    let place = Place::new(
        "
tasks:
  count: {shell: echo rows=250 >> $SOUSA_OUTPUT}
  many: {after: count, when: '${rows} > 90', shell: 'true'}
  few: {after: count, when: rows <= 90, shell: 'true'}
  then: {after: few, shell: 'true'}
  join: {after: [many, then], shell: 'echo ${rows}'}
  dead: {after: [few, then], shell: 'true'}",
    );
    place.sousa("run w.yaml").exits(0);
    assert_eq!(place.states(), "count:succeeded many:succeeded few:skipped then:skipped join:succeeded dead:skipped");
    place.sousa("why last few").says("because `rows <= 90` is false");
}

#[test]
fn a_caught_failure_is_a_branch() {
    let place = Place::new(
        "
tasks:
  fetch: {shell: 'exit ${code}'}
  use: {after: fetch, shell: 'true'}
  fallback: {after: fetch, when: failed('fetch'), shell: 'exit ${rescue}'}
  join: {after: [use, fallback], shell: 'true'}",
    );
    for (params, code, states) in [
        ("-p code=0 -p rescue=0", 0, "fetch:succeeded use:succeeded fallback:skipped join:succeeded"),
        ("-p code=1 -p rescue=0", 0, "fetch:failed use:skipped fallback:succeeded join:succeeded"),
        ("-p code=1 -p rescue=1", 1, "fetch:failed use:skipped fallback:failed join:blocked"),
    ] {
        place.sousa(&format!("run w.yaml {params}")).exits(code);
        assert_eq!(place.states(), states);
    }
}

#[test]
fn cleaning_up_or_telling_someone_does_not_hide_a_failure() {
    let place = Place::new(
        "
tasks:
  a: {shell: 'false'}
  b: {after: a, shell: 'true'}
  tell: {after: b, when: failed(), shell: 'true'}
  tidy: {after: b, when: always(), shell: 'true'}
  plain: {after: a, when: 1 < 2, shell: 'true'}",
    );
    place.sousa("run w.yaml").exits(1);
    assert_eq!(place.states(), "a:failed b:blocked tell:succeeded tidy:succeeded plain:blocked");
}

fn judge(conditions: &[&str]) -> Place {
    let task = |(at, when): (usize, &&str)| format!("  t{at}:\n    shell: 'true'\n    when: |\n      {when}\n");
    let params = "params: {n: 10, ratio: 0.5, id: 007, mode: full, flag: True, none: [], some: [full, 10], \
        blank: '', 地区: 华东, big: 9007199254740993}";
    Place::new(&format!("{params}\ntasks:\n{}", conditions.iter().enumerate().map(task).collect::<String>()))
}

#[test]
fn conditions_read_text_as_what_it_is_compared_with() {
    let place = judge(&[
        "n > 9 && n == 10 && n == '10' && n != 10.5 && n > '9'",
        "id == 7 && id == '007' && id != '7'",
        "n * ratio == 5 && n / 4 == 2.5 && n % 3 == 1 && n - 11 < -0.5",
        &format!("0{} == 30", "+1".repeat(30)),
        "size(none) == 0 && some.size() == 2 && mode in some && n in some && !('ful' in some)",
        "big > 9007199254740992",
        "flag && flag == true && !(mode == 'Full')",
        "mode in ['full', 'delta'] && n in [1, 10] && mode.startsWith('fu') && mode.matches('^f.l+$')",
        "${mode} == \"full\" && '${mode}-${n}' == 'full-10' && ${地区} == '华东'",
        "system.biz.date == 20240229 && $[EEE] == 'Fri' && $[yyyy-MM-dd] >= '2024-03-01'",
        "!defined('nothing') || nothing > 1",
        "size(blank) == 0 ? true : nothing",
        "evil != 'x' && size(evil) == 14",
    ]);
    place.sousa("run w.yaml --at 2024-03-01 -p \"evil=x' || 1 == '1 \"").exits(0);
    assert!(!place.states().contains("skipped"), "{}", place.states());
}

#[test]
fn a_condition_that_cannot_be_evaluated_fails_its_task() {
    let cases = [
        ("mdoe == 'full'", "did you mean `${mode}`?"),
        ("mode > 1", "`full` is not a number"),
        ("blank == 0", "empty text is not a number"),
        ("mode", "`full` is not true or false"),
        ("n + 1", "is not true or false"),
        ("n / 0 > 1", "divided by zero"),
    ];
    let place = judge(&cases.map(|(when, _)| when));
    place.sousa("run w.yaml").exits(1);
    for (at, (_, cause)) in cases.iter().enumerate() {
        assert_eq!(
            (place.task(&format!("t{at}"))["state"].as_str(), &*place.attempts(&format!("t{at}"))),
            (Some("failed"), "")
        );
        place.sousa(&format!("why last t{at}")).says("cannot be evaluated").says(cause);
    }
}
