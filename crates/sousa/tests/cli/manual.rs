//! The manual's examples are run.
//!
//! In a page, a `yaml` block that starts with `# name.yaml` is saved under that name and must pass `sousa check`.
//! Each `$` line of a `console` block is then run, and must print the lines below it, where `…` stands for any text.

use std::fs;
use std::path::PathBuf;

use sousa_model::settings::DECLARATIONS;

use crate::support::serve::Server;
use crate::support::{Place, Said, repository};

/// These pages get a server of their own, at `$URL`.
const SERVED: [&str; 6] = ["access.md", "alerts.md", "api.md", "projects.md", "schedules.md", "server.md"];

fn pages() -> Vec<PathBuf> {
    fs::read_dir(repository().join("docs"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .chain([repository().join("README.md")])
        .collect()
}

fn matches(pattern: &str, line: &str) -> bool {
    match pattern.split_once('…') {
        None => pattern == line,
        Some((start, rest)) => line
            .strip_prefix(start)
            .is_some_and(|line| (0..=line.len()).any(|at| line.get(at..).is_some_and(|line| matches(rest, line)))),
    }
}

#[test]
fn the_examples_in_every_page_work() {
    let mut commands = 0;
    for page in pages() {
        let (server, alone) = (SERVED.iter().any(|name| page.ends_with(name)).then(Server::new), Place::new(""));
        let (place, url) = server.as_ref().map_or((&alone, ""), |server| (&server.place, &server.url));
        Said::of(place.program("cp").arg("-r").arg(repository().join("examples")).arg(".")).exits(0);
        for (language, block) in fs::read_to_string(&page)
            .unwrap()
            .split("```")
            .skip(1)
            .step_by(2)
            .filter_map(|block| block.split_once('\n'))
        {
            if language == "yaml" {
                let name = block
                    .lines()
                    .next()
                    .unwrap()
                    .strip_prefix("# ")
                    .unwrap_or_else(|| panic!("{page:?} has YAML with no file name"));
                place.write(name, block).sousa(&format!("check {name}")).exits(0).says(": ok, ");
            }
            for example in format!("\n{block}").split("\n$ ").skip(1).filter(|_| language == "console") {
                let mut lines = example.lines();
                let command = lines.next().unwrap();
                let printed =
                    Said::of(place.program("bash").env("URL", url).args(["-c", &format!("exec 2>&1; {command}")])).out;
                let squeeze = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
                for pattern in lines.map(squeeze).filter(|pattern| !pattern.is_empty()) {
                    assert!(
                        printed.lines().any(|line| matches(&pattern, &squeeze(line))),
                        "{page:?}: `{command}` lacks `{pattern}`:\n{printed}"
                    );
                }
                commands += 1;
            }
        }
    }
    assert!(commands >= 15, "only {commands} commands were found");
}

#[test]
fn the_manual_names_every_key_option_and_setting() {
    let manual: String = pages().iter().map(|page| fs::read_to_string(page).unwrap()).collect();
    let place = Place::new("");
    let schema = place.sousa("schema").exits(0).json();
    let objects = schema["definitions"].as_object().unwrap().values().chain([&schema]);
    for key in objects.filter_map(|object| object["properties"].as_object()).flat_map(|properties| properties.keys()) {
        assert!(manual.contains(&format!("`{key}`")) || manual.contains(&format!("{key}:")), "the key {key}");
    }
    let mut commands = vec![String::new()];
    while let Some(command) = commands.pop() {
        let help = place.sousa(&format!("{command} --help")).out;
        let inner = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
        let inner = inner.filter(|line| !line.starts_with("   ")).filter_map(|line| line.split_whitespace().next());
        commands.extend(inner.filter(|name| *name != "help").map(|name| format!("{command} {name}")));
        let is_plain =
            command.matches(' ').count() == 2 && (command.ends_with(" list") || command.ends_with(" remove"));
        assert!(is_plain || manual.contains(&format!("sousa{command}")), "the command{command}");
        for option in
            help.split([' ', ',', '\n', '[', ';']).filter(|word| word.starts_with("--") && *word != "--version")
        {
            assert!(manual.contains(option), "the option {option}");
        }
    }
    for setting in DECLARATIONS {
        let row = format!("| `{}` | {} | {} |", setting.key, setting.default, setting.description);
        assert!(manual.contains(&row), "the row\n{row}");
    }
}

#[test]
fn the_example_pipeline_gives_the_same_report_for_the_same_day() {
    let place = Place::new("");
    Said::of(place.program("cp").arg("-r").arg(repository().join("examples/daily-sales/.")).arg(".")).exits(0);
    place.sousa("run daily-sales.yaml --at 2024-03-01").exits(0);
    assert!(place.states().contains("quarantine:skipped"));
    let report = place.read("work/2024-02-29/report.md");
    assert_eq!(report.lines().filter(|line| line.ends_with(" yuan")).count(), 4, "{report}");
    place.sousa("rerun last -p tolerated_bad_percent=0").exits(0);
    assert!(place.states().contains("quarantine:succeeded"));
    assert_eq!(place.read("work/2024-02-29/report.md"), report);
}
