//! A value stays text: rendered scripts are given to the real bash, sh and Python.

use std::process::Command;

use sousa_model::{Time, Values};
use sousa_params::{Error, ErrorKind, Origin, Scope, TimeParams, python, shell};

fn with_scope<T>(params: &[(&str, &str)], work: impl FnOnce(&Scope) -> T) -> T {
    let logical = "2025-05-14T00:00Z[UTC]".parse().unwrap();
    let params: Values = params.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
    let built_in = TimeParams { logical: &logical, clock: Time(0) };
    work(&Scope::new(&logical, 1 << 20).with(Origin::Run, &params).with(Origin::BuiltIn, &built_in))
}

fn printed(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn run_shell(interpreter: &str, script: &str, params: &[(&str, &str)]) -> Result<String, Error> {
    let rendered = with_scope(params, |scope| shell::render(script, &[], scope))?;
    let variables = rendered.variables.iter().map(|variable| (&variable.name, &variable.value));
    Ok(printed(Command::new(interpreter).args(["-euc", &rendered.text]).envs(variables)))
}

fn run_python(script: &str, params: &[(&str, &str)]) -> Result<String, Error> {
    let text = with_scope(params, |scope| python::render(script, scope))?;
    Ok(printed(Command::new("python3").args(["-X", "utf8", "-W", "ignore", "-c", &text])))
}

fn awkward_values(count: usize) -> Vec<String> {
    let parts = [
        "'",
        "\"",
        "\\",
        "$",
        "`",
        "$(echo ran)",
        "`echo ran`",
        "${x}",
        "$[yyyy]",
        "!{x}",
        "\n",
        "\r",
        "\t",
        " ",
        "  ",
        "*",
        ";",
        "#",
        "{",
        "}",
        "(",
        ")",
        "%s",
        "EOF",
        "\nEOF\n",
        "'''",
        "\"\"\"",
        "中文",
        "é",
        "a",
        "0",
        "\\n",
        "\\x41",
        "&",
    ];
    let mut random = fastrand::Rng::with_seed(7);
    let mut values = vec![String::new(), "$(touch f); \"it's\"".to_owned()];
    values.extend((0..count).map(|_| (0..random.usize(1..8)).map(|_| random.choice(parts).unwrap()).collect()));
    values
}

#[test]
fn a_value_reaches_the_shell_exactly_from_every_quoting_position() {
    let positions = [
        "printf %s \"<@>\"",
        "printf %s '<@>'",
        "v=@; printf %s \"<$v>\"",
        "# it's a comment with @\nprintf %s '<'\"@\"'>'",
        "printf %s \"$(printf %s '<@>')\"",
        "printf %s \"`printf %s '<@>'`\"",
        "printf %s \"$(case a in a) printf %s '<@>';; esac)\"",
        "printf %s \"<${unset_here:-@}>\"",
        ": $((1 << 2)) \\' \"'\" ${#}; printf %s '<@>'",
        "printf %s \"$(cat <<EOF\n<@>\nEOF\n)\"",
        "printf %s \"$(cat <<'EOF'\n<@>\nEOF\n)\"",
        "printf %s \"$(cat <<-\"THE END\"\n\t<@>\n\tTHE END\n)\"",
        "printf %s \"$(: <<'A'; cat <<\\B\nit's @\nA\n<@>\nB\n)\"",
    ];
    for value in awkward_values(40) {
        for name in ["x", "上游.rows", "PS4"] {
            let script = positions.join("\n").replace('@', &format!("${{{name}}}"));
            for interpreter in ["bash", "sh"] {
                let expected = format!("<{value}>").repeat(positions.len());
                assert_eq!(
                    run_shell(interpreter, &script, &[(name, &value)]).unwrap(),
                    expected,
                    "{interpreter} {name}"
                );
            }
        }
        let bash_only = "printf %s $'\\t${x}\\t'; cat <<< '${x}'";
        assert_eq!(run_shell("bash", bash_only, &[("x", &value)]).unwrap(), format!("\t{value}\t{value}\n"));
    }
}

#[test]
fn parameters_behave_as_shell_variables() {
    let params = [("day", "20250513"), ("tables", "a b"), ("n", "4"), ("run-mode", "fast"), ("code", "echo a; echo b")];
    for (script, expected) in [
        ("echo ${day:0:6} ${#day} $day ${mode:-full} ${day:-none}", "202505 8 20250513 full 20250513\n"),
        ("echo ${system.biz.date:0:4} ${system.biz.date} ${run-mode} ${run-mode^^}", "2025 20250513 fast FAST\n"),
        ("for t in ${tables}; do echo ${t}; done", "a\nb\n"),
        ("echo $((n * ${n} + $n)) $[n+1]; if [[ ${n} -gt 3 ]]; then echo more; fi", "20 5\nmore\n"),
        ("day=later; echo '${day}'", "later\n"),
        ("sh -c 'echo $day ${day%13}'", "20250513 202505\n"),
        (
            "echo '${other}' \\${day} $${day} \"$${day}\" '$${day}' `echo $${day}`",
            "${other} ${day} ${day} ${day} ${day} ${day}\n",
        ),
        ("echo $[yyyy-MM-dd'T'HH] '$[MM''dd]' \"$[yyyyMMdd-${n}]\"", "2025-05-14T00 05'14 20250510\n"),
        ("!{code} !{other}", "a\nb !{other}\n"),
        ("echo \"${setValue(k=${n})}\" '${setValue(k=${n})}'", "${setValue(k=4)} ${setValue(k=4)}\n"),
        (
            "cat <<'EOF'\n$HOME `id` \\$ \\\n${other} $${n} ${n} $[yyyy]\nEOF",
            "$HOME `id` \\$ \\\n${other} ${n} 4 2025\n",
        ),
        ("cat <<'EOF'\n$HOME $[yyyy]\nEOF\necho '${n}'", "$HOME 2025\n4\n"),
    ] {
        assert_eq!(run_shell("bash", script, &params).unwrap(), expected, "{script}");
    }
}

#[test]
fn a_value_that_bash_would_evaluate_is_refused() {
    for script in [
        "echo $((${x} + 1))",
        "echo $((x))",
        "(( $x > 1 ))",
        "[[ ${x} -gt 1 ]]",
        "y=\"${x}\"; echo $((y))",
        "let y=${x}",
        "declare -i y=${x}",
        "s=abc; echo ${s:${x}}",
        "a=(1); echo ${a[${x}]}",
        "a[${x}]=1",
        "echo ${!x}",
        "echo $[${x}+1]",
    ] {
        let error = run_shell("bash", script, &[("x", "a[$(echo ran >&2)]")]).unwrap_err();
        assert_eq!(error.kind, ErrorKind::Refused, "{script}");
    }
    assert_eq!(run_shell("bash", "unset \"a[${x}]\"", &[("x", "$(echo ran)")]).unwrap_err().kind, ErrorKind::Refused);
    assert_eq!(run_shell("bash", "echo \"${x}\"", &[("x", "a\0b")]).unwrap_err().kind, ErrorKind::Refused);
    assert_eq!(run_shell("bash", "echo \"${x}\"", &[("x", "a[$(id)]")]).unwrap(), "a[$(id)]\n");
    for script in ["[[ \"${x}\" -gt 0 ]]", "[[ 0 -lt $x ]]", "echo $((${x:-0} + 1))"] {
        assert_eq!(run_shell("bash", script, &[("x", "y=0")]).unwrap_err().kind, ErrorKind::Refused, "{script}");
    }
    assert_eq!(run_shell("bash", "let y=x+${x}", &[("x", "a[\"]\"`id`]")]).unwrap_err().kind, ErrorKind::Refused);
}

#[test]
fn harmless_scripts_and_values_are_not_refused() {
    for (script, value, expected) in [
        ("f() { local y=\"${x}\"; [ $# -eq 0 ] && echo \"$y\"; }; f", "a[$(id)]", "a[$(id)]\n"),
        ("echo \"${x}\" $((1 + 1))", "[ERROR] `a`, b[0] `c`", "[ERROR] `a`, b[0] `c` 2\n"),
        ("[[ -f ${x}-new.csv ]] || echo a | tr -d [[:space:]]; echo ${x} -ne", "b", "ab -ne\n"),
        ("echo 'D:\\$[yyyy]'", "", "D:\\2025\n"),
        ("x=${x//-/}; echo $((x + 1))", "2024-03-01", "20240302\n"),
        ("[[ ${x} == a* && 1 -lt 2 ]] && echo '\\$[ds]'", "ab", "\\$[ds]\n"),
    ] {
        assert_eq!(run_shell("bash", script, &[("x", value)]).unwrap(), expected);
    }
}

#[test]
fn a_value_reaches_python_exactly_from_every_kind_of_string() {
    let positions = [
        ("'<@>'", "<@>"),
        ("\"<@>\"", "<@>"),
        ("'''it's '@' '''", "it's '@' "),
        ("r'\\d@\\d'", "\\d@\\d"),
        ("R'C:\\@'", "C:\\@"),
        ("'C:\\@'", "C:\\@"),
        ("r\"\"\"\"@\"@ \"\"\"", "\"@\"@ "),
        ("f'{1 + 1:#x}{{@}}{\"}\"}'", "0x2{@}}"),
        ("rf'{2}\\d@'", "2\\d@"),
        ("b'@'.decode()", "@"),
        ("rb'@'.decode()", "@"),
        ("'{}@'.format(1)", "1@"),
        ("r'%d@' % 1", "1@"),
        ("f'{str(@)}'", "@"),
        ("str(@)", "@"),
    ];
    let values = awkward_values(60);
    let names: Vec<String> = (0..values.len()).map(|at| format!("v{at}")).collect();
    let params: Vec<(&str, &str)> = names.iter().map(String::as_str).zip(values.iter().map(String::as_str)).collect();
    let (mut script, mut expected) = (String::new(), String::new());
    for (name, value) in &params {
        for (literal, text) in positions {
            script += &format!("print({})  # it's @\n", literal).replace('@', &format!("${{{name}}}"));
            expected += &format!("{}\n", text.replace('@', value));
        }
    }
    assert_eq!(run_python(&script, &params).unwrap(), expected);
}

#[test]
fn outside_a_python_string_a_value_is_a_literal() {
    let params = [("n", "-3"), ("ratio", "0.5"), ("flag", "false"), ("id", "007"), ("width", "4"), ("code", "1 + 1")];
    let script = "print(${n} ** 2, ${ratio} * 2, ${flag}, int('${id}'), $[MM], repr(${code}), !{code}, f'{1:>${width}}')\n\
                  print('${other} $${n}', f'$${n} ${1}', '$[yyyy]')";
    assert_eq!(run_python(script, &params).unwrap(), "9 1.0 False 7 5 '1 + 1' 2    1\n${other} ${n} ${n} $1 2025\n");
    for code in ["007", "+86138", "12e45"] {
        assert_eq!(run_python("print(${id})", &[("id", code)]).unwrap_err().kind, ErrorKind::Refused);
    }
    assert_eq!(run_python(r"print(r'D:\$[yyyy]')", &params).unwrap(), "D:\\2025\n");
    assert_eq!(run_python(r"print(r'\$[\d,]', r'\$[ds]')", &params).unwrap(), "\\$[\\d,] \\$[ds]\n");
    assert_eq!(run_python("os.${code}()", &params).unwrap_err().kind, ErrorKind::Refused);
    assert_eq!(run_python("print(${widht})", &params).unwrap_err().fix, "did you mean `${width}`?");
}

#[test]
fn no_script_makes_a_renderer_panic() {
    let parts = [
        "$",
        "{",
        "}",
        "[",
        "]",
        "(",
        ")",
        "'",
        "\"",
        "`",
        "\\",
        "<<",
        "<<-",
        "\n",
        " ",
        "#",
        "x",
        "yyyy",
        "-1",
        "中",
        "!",
        "r",
        "f",
        "${x}",
        "$[",
        "$((",
        "E",
        "case ",
        "add_months(",
        ",",
        ":",
        "/",
        "+",
    ];
    let mut random = fastrand::Rng::with_seed(11);
    let mut rendered = 0;
    for _ in 0..30_000 {
        let script: String = (0..random.usize(1..14)).map(|_| random.choice(parts).unwrap()).collect();
        with_scope(&[("x", "'中\\")], |scope| {
            let results = [
                shell::render(&script, &[], scope).is_ok(),
                python::render(&script, scope).is_ok(),
                scope.expand(&script).is_ok(),
            ];
            rendered += results.iter().filter(|ok| **ok).count();
        });
    }
    assert!(rendered > 60_000, "only {rendered} were rendered");
}
