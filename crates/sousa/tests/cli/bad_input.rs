use crate::support::Place;

/// Each file also has a task that would leave a mark.
#[track_caller]
fn refused(text: &str, place_and_cause: &str, fix: &str) {
    let place = Place::new(&format!("{text}\n  zz: {{shell: touch ran}}\n"));
    for command in ["check", "plan", "run"] {
        place.sousa(&format!("{command} w.yaml")).exits(2).says(&format!("w.yaml:{place_and_cause}")).says(fix);
    }
    assert!(!place.path("ran").exists() && !place.path("home").exists());
}

#[test]
fn mistakes_in_the_graph() {
    let cycle = "tasks:\n  a: {shell: x, after: [c]}\n  b: {shell: x, after: a}\n  c: {shell: x, after: [zz, b]}";
    refused(cycle, "2:25: the tasks form a cycle: a → b → c → a", "take `c` out of the `after` of `a`");
    refused("tasks:\n  a: {shell: x, after: a}", "2:24: the tasks form a cycle: a → a", "take `a` out");
    refused(
        "tasks:\n  抽取订单: {shell: x}\n  装载: {shell: x, after: [抽取定单]}",
        "3:26: there is no task `抽取定单`",
        "did you mean `抽取订单`?",
    );
    refused("tasks:\n  a: {shell: x}\n  a: {shell: y}", "3:3: duplicate name `a`", "rename");
    refused("tasks:\n  a:\n    shell: x\n    after: b, c", "4:12: there is no task `b, c`", "[a, b]");
    refused("tasks:\n  a: {workflow: w}", "2:17: the workflows form a cycle: w → w", "remove one of these calls");
    refused("tasks:\n  a: {workflow: w.yam}", "2:17: there is no workflow `w.yam`", "did you mean `w.yaml`?");
}

#[test]
fn mistakes_in_keys_and_values() {
    refused("tasks:\n  a:\n    shell: x\n    retrys: 2", "4:5: unknown key `retrys`", "did you mean `retries`?");
    refused("tasks:\n  a: {shell: {scrpt: x}}", "2:15: unknown key `scrpt`", "did you mean `script`?");
    refused("tasks:\n  a: {shell: x, depends_on: zz}", "2:17: unknown key `depends_on`", "did you mean `after`?");
    refused("tasks:\n  a: {shell: x, strict: false}", "2:17: unknown key `strict`", "move it inside");
    refused("tasks:\n  a: {shell: x, timeout: 30}", "2:26: the duration `30` has no unit", "30s, 30m or 30h");
    refused("defaults: {retry_interval: 5}\ntasks:", "1:28: the duration `5` has no unit", "5s");
    refused(
        "tasks:\n  a: {shell: x, timeout: {warn: 2h, fail: 1h}}",
        "2:26: the warning would come after",
        "`warn` the shorter",
    );
    refused("tasks:\n  a: {shell: x, retries: -1}", "2:26: `-1` is not a whole number", "such as 3");
    refused("tasks:\n  a: {shell: x, priority: urgent}", "2:27: `urgent` is not a choice", "highest, high, medium");
    refused("tasks:\n  a: {shell: x, python: y}", "2:3: the task `a` has more than one type", "a task of each");
    refused("tasks:\n  a:", "2:3: the task `a` has nothing to run", "shell, python, http, sql, workflow");
    refused("tasks:\n  a: {http: {method: GET}}", "2:13: the key `url` is missing", "add it");
    refused("tasks:\n  a: {http: example.com}", "2:13: `example.com` is not a URL", "https://");
    refused("schedule: {cron: 0 0 25 * * ?}\ntasks:", "1:18: `25` is no hour", "0 to 23");
    refused("tasks:\n  a: {wait_for: {workflow: b, period: last_weak}}", "2:39: there is no period", "`last_week`");
    refused(
        "tasks:\n  a: {wait_for: {any: [b, {period: today}]}}",
        "2:27: it is not clear what to wait for",
        "beside a `workflow`",
    );
    refused("timezone: Shanghai\ntasks:", "1:11: there is no time zone", "Asia/Shanghai");
}

#[test]
fn mistakes_in_yaml() {
    refused("tasks:\n\ta: {shell: x}", "2:", "spaces, not tabs");
    refused("tasks:\n  a:\n    shell: echo note: x", "3:21: this is not valid YAML", "quotes");
    refused("tasks:\n  a:\n    shell: x\n    when: !failed('zz')", "4:11: YAML reads a leading `!` as a tag", "quotes");
    refused("tasks: {}\n---\ntasks:", "2:1: a second YAML document", "a file of its own");
}

#[test]
fn mistakes_in_parameters_and_conditions() {
    refused(
        "tasks:\n  a:\n    shell: |\n      true\n      echo $[yyyyMMdd-1.5]",
        "5:12: the time expression `$[yyyyMMdd-1.5]` is malformed",
        "whole numbers",
    );
    refused(
        "params: {unused: '$[month_begin(yyyyMMdd)]'}\ntasks:",
        "1:19: the time expression",
        "month_begin(yyyyMMdd,0)",
    );
    refused(
        "params:\n  a: ${b}\n  b: ${a}\ntasks:",
        "3:6: the parameters form a cycle: a → b → a",
        "a value of its own",
    );
    refused(
        "tasks:\n  a: {shell: 'echo ${system.biz.day}'}",
        "2:20: `${system.biz.day}` has no value",
        "${system.biz.date}",
    );
    refused(
        "params: {host: h}\ntasks:\n  a: {http: 'http://${hots}/'}",
        "3:21: `${hots}` has no value",
        "did you mean `${host}`?",
    );
    refused("tasks:\n  a: {shell: x, when: x > 1 and y}", "2:23: the condition cannot be read", "`&&`");
    refused("tasks:\n  a: {shell: x, when: failed('zz')}", "2:23: `when` looks at `zz`", "add it to `after`");
    refused("tasks:\n  a: {shell: x, when: day > 2024-03-05}", "2:23: a date outside quotes", "put it in quotes");
    refused(
        "tasks:\n  a: {shell: 'echo $[yyyy+1/0] $[MM+1.5]'}",
        "2:32: the time expression",
        "2:20: the time expression",
    );
    refused("tasks:\n  a:\n    shell: echo #{setValue(x=1)}", "3:12: YAML reads", "in quotes");
    refused("tasks:\n  a: {shell: x, when: faild()}", "2:23: there is no function `faild`", "did you mean `failed`?");
}

#[test]
fn bombs() {
    let aliases: String =
        (1..40).map(|n| format!("  p{n}: &p{n} [{}]\n", format!("*p{}, ", n - 1).repeat(9))).collect();
    refused(&format!("params:\n  p0: &p0 boom\n{aliases}tasks:"), "", "aliases expand the file to more than 64 MiB");
    let params: String = (1..40).map(|n| format!("  p{n}: {}\n", format!("${{p{}}}", n - 1).repeat(9))).collect();
    refused(&format!("params:\n  p0: boom\n{params}tasks:"), "", "parameters expand to more than 64 MiB");
    refused(&format!("params: {{a: {}}}\ntasks:", "[".repeat(100_000)), "1:", "flatten");
    refused(
        &format!("tasks:\n  a: {{shell: x, when: '{}1{}'}}", "[".repeat(900), "]".repeat(900)),
        "2:23: the condition cannot be read",
        "write it like",
    );
    refused(
        &format!("tasks:\n  a: {{shell: x, when: 0{} > 1}}", "+1".repeat(1900)),
        "2:23: the condition nests",
        "let a task",
    );
}

#[test]
fn limits_are_named_and_can_be_raised() {
    let place = Place::new("tasks: {a: {workflow: w1}, b: {workflow: w1}}");
    for level in 1..=33 {
        place.write(
            &format!("w{level}.yaml"),
            if level < 33 {
                format!("tasks: {{a: {{workflow: w{}}}}}", level + 1)
            } else {
                "tasks: {a: {shell: 'true'}}".into()
            },
        );
    }
    place.sousa("check w.yaml").exits(2).says("nest more than 32 deep").says("limits.nesting");
    place.write("home/sousa.toml", "[limits]\nnesting = 33").sousa("run w.yaml").exits(0);
    place
        .sousa("check w.yaml -D limits.tasks=50")
        .exits(2)
        .says("with its sub-workflows, the workflow has more than 50 tasks");
    place.sousa("check w.yaml -D limits.tasks=1").exits(2).says("more than 1 tasks");
    place.sousa("check w.yaml -D limits.workflow_size=10B").exits(2).says("larger than 10 B");
    place.sousa("check w.yaml -D limits.workflow_size=160B").exits(2).says("more than 10 keys and values");
    place.sousa("check w.yaml -D limits.task=1").exits(2).says("did you mean `limits.tasks`?");
}

#[test]
fn check_reports_every_mistake_of_every_file_once() {
    let place = Place::new(
        "nmae: x\ntasks:\n  a: {shell: 'echo $[yyyy+1/0]', timeout: 5, retrys: 1, \
            after: bb}\n  b: {shel: x}\n  c: {shell: 'echo $[YYYY]'}",
    );
    place
        .write("empty.yaml", "# nothing\n")
        .write("gbk.yaml", b"tasks:\n  \xb3\xe9: {}")
        .write("good.yaml", "tasks: {a: {shell: x}}");
    let problems = place.sousa("check --json w.yaml empty.yaml gbk.yaml none.yaml good.yaml").exits(2).json();
    let show = |problem: &serde_json::Value| {
        format!("{}:{} {}", problem["line"], problem["column"], &problem["message"].as_str().unwrap()[..11])
    };
    assert_eq!(
        problems.as_array().unwrap().iter().map(show).collect::<Vec<_>>(),
        [
            "1:1 unknown key",
            "3:20 the time ex",
            "3:43 the duratio",
            "3:46 unknown key",
            "3:64 there is no",
            "4:7 unknown key",
            "5:20 in `$[YYYY]",
            "1:1 the file is",
            "1:1 gbk.yaml is",
            "1:1 there is no",
        ]
    );
    place.sousa("check good.yaml").exits(0).says("good.yaml: ok, 1 task");
}

#[test]
fn what_would_silently_stay_text_draws_a_warning() {
    let place = Place::new(
        "params: {day: 1}\ntasks:\n  a: {python: 'print(\"${dya}\")', \
            env: {PATH: '/x:$PATH'}}\n  b: {shell: \"echo '${day:0:6}' ${system.biz.date:0:6}\"}",
    );
    let said = place.sousa("check w.yaml -p 'day=$[yyyyMMdd]'").exits(0).says("ok, with 3 warnings").says("sousa eval");
    said.says("did you mean `${day}`?").says("write ${PATH}").says("only `${day}` itself expands");
}
