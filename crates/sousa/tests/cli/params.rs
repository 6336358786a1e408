use crate::support::{Place, Said};

const AWKWARD: &str = "$(touch f); \"it's\"";

#[test]
fn a_value_stays_text_wherever_it_comes_from() {
    let place = Place::new(
        r#"
params: {copy: "${x}"}
tasks:
  shell:
    env: {FROM_ENV: "${x}"}
    shell: |
      echo '${x}'
      echo "${copy}"
      cat <<EOF
      ${x}
      EOF
      cat <<'EOF'
      ${x}
      EOF
      printenv FROM_ENV
      echo "out=${x}" >> "$SOUSA_OUTPUT"
      echo '${setValue(marked=${x})}' > marker
  marker: {after: shell, shell: cat marker}
  python:
    after: marker
    python: |
      print('${x}')
      print("${out}")
      print(r"""${marked}""")"#,
    );
    Said::of(place.command("run w.yaml -p").arg(format!("x={AWKWARD}"))).exits(0);
    assert_eq!(place.log("shell"), format!("{AWKWARD}\n").repeat(5));
    assert_eq!(place.log("python"), format!("{AWKWARD}\n").repeat(3));
    assert!(!place.path("f").exists());
}

#[test]
fn a_value_that_could_run_is_refused_and_not_retried() {
    let place = Place::new("tasks: {t: {shell: '[[ ${n} -gt 1 ]]', retries: 3}}");
    place.sousa("run w.yaml -p 'n=a[$(touch f)]'").exits(1).says("was refused");
    assert_eq!(place.attempts("t"), "refused");
    place.write("w.yaml", "tasks: {t: {shell: '[[ $N -gt 1 ]]', env: {N: '${n}'}}}");
    place.sousa("run w.yaml -p 'n=PWD[$(touch f)0]'").exits(1).says("was refused");
    assert!(!place.path("f").exists());
}

#[test]
fn the_order_of_strength_is_run_task_upstream_workflow_built_in() {
    let place = Place::new(
        "
params: {a: workflow, b: workflow, c: workflow, d: workflow, system.biz.date: workflow}
tasks:
  up: {shell: 'printf \"%s=upstream\\n\" a b c >> $SOUSA_OUTPUT'}
  t: {after: up, params: {a: task, b: task}, shell: 'echo ${a} ${b} ${c} ${d} ${system.biz.date}'}
  beside: {shell: 'sleep 0.1; echo ${c}'}",
    );
    place.sousa("run w.yaml -p a=run").exits(0);
    assert_eq!([place.log("t"), place.log("beside")], ["run task upstream workflow workflow\n", "workflow\n"]);
}

#[test]
fn of_two_outputs_with_one_name_the_later_wins() {
    let place = Place::new(
        "
tasks:
  a: {shell: echo x=a >> $SOUSA_OUTPUT}
  b: {after: a, shell: echo x=b >> $SOUSA_OUTPUT}
  c: {after: a, priority: low, shell: 'true'}
  d: {after: [b, c], shell: 'echo ${x}'}",
    );
    place.sousa("run w.yaml --slots 1").exits(0);
    assert_eq!(place.log("d"), "b\n");
}

#[test]
fn a_params_file_keeps_its_values_as_written() {
    let place = Place::new("tasks: {t: {shell: 'echo ${id} ${v} ${no} ${list} ${k} \"${day}\"'}}");
    place.write("p.yaml", "\u{feff}id: 007\r\nv: 1.10\r\nno: no\r\nlist: [a, 2]\r\nk: file\r\nday: $[yyyy]\r\n");
    place.sousa("run w.yaml --params p.yaml -p k=option -p kk=1").exits(0).says("does not mention the parameter `kk`");
    assert_eq!(place.log("t"), "007 1.10 no [\"a\",2] option $[yyyy]\n");
    place.write("p.yaml", "a=1").sousa("run w.yaml --params p.yaml").exits(2).says("p.yaml:1:1").says("key: value");
}

#[test]
fn time_comes_from_the_logical_time_in_the_workflows_zone() {
    let place = Place::new(
        "
schedule: {cron: '0 0 2 * * ?', timezone: Asia/Shanghai}
tasks:
  t: {shell: 'echo ${system.biz.date} ${system.datetime} $[HH] ${system.task.definition.name} ${system.workflow.instance.id}'}",
    );
    for at in ["2024-02-29T18:00:00Z", "'2024-03-01 02:00'"] {
        place.sousa(&format!("run w.yaml --at {at}")).exits(0);
        assert_eq!(place.log("t"), format!("20240229 20240301020000 02 t {}\n", place.run()["id"]));
    }
    place.sousa("run w.yaml --zone UTC").exits(2).says("the workflow's zone is Asia/Shanghai");
}

#[test]
fn env_adds_to_the_defaults_and_to_what_is_inherited() {
    let place = Place::new(
        "
params: {B: parameter}
defaults: {env: {A: default, B: default}}
tasks:
  t: {env: {B: '$[yyyy]', PATH: '/opt/x:${PATH}', N: 010}, shell: 'echo $A $B ${PATH%%:*} $N; ls > /dev/null'}
  u: {env: {C: '${NO_SUCH_THING}'}, shell: 'true'}",
    );
    place.sousa("run w.yaml --at 2024-01-01").exits(1).says("`${NO_SUCH_THING}` under `env`");
    assert_eq!(place.log("t"), "default 2024 /opt/x 010\n");
}

#[test]
fn outputs_up_to_the_limit_pass_and_larger_ones_fail() {
    let place = Place::new(
        "
tasks:
  a: {python: \"import os; open(os.environ['SOUSA_OUTPUT'], 'w').write('x=' + 'y' * ${size})\"}
  b: {after: a, shell: 'echo \"${x}\" | wc -c'}",
    );
    place.sousa("run w.yaml -p size=1000000").exits(0);
    assert_eq!(place.log("b").trim(), "1000001");
    place.sousa("run w.yaml -p size=1100000").exits(1).says("more than 1 MiB").says("limits.outputs");
    place.sousa("run w.yaml -p size=1100000 -D limits.outputs=2MiB").exits(0);
}

#[test]
fn eval_prints_the_expansion_and_warns_apart_from_it() {
    let place = Place::new("");
    let eval =
        |text: &str| place.sousa(&format!("eval '{text}' --at '2024-03-11 00:30' --zone America/New_York -p n=2"));
    assert_eq!(eval("$[yyyyMMdd-${n}] ${system.biz.date} ${other}").exits(0).out, "20240309 20240310 ${other}\n");
    assert_eq!(eval("$[YYYY]").exits(0).says("week-based").out, "2024\n");
    assert_eq!(eval("$[add_months(yyyy)]").exits(2).says("needs a number").out, "");
    place.sousa("eval x --at 03/01/2024").exits(2).says("year first");
}

#[test]
fn a_printed_value_sets_no_output() {
    let place = Place::new("tasks: {t: {shell: 'echo \"${x} #{setValue(own=1)}\"'}}");
    place.sousa("run w.yaml -p 'x=#{setValue(target=prod)}'").exits(0);
    assert_eq!(place.task("t")["outputs"], serde_json::json!({"own": "1"}));
}
