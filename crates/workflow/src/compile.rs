//! Turns the tree of one file into a [`Workflow`], reporting each mistake on the way.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use sousa_model::shorten;

use crate::Severity;
use crate::fields::{Many, Relative, Text};
use crate::file::{Defaults, Env, TaskFile, WorkflowFile};
use crate::problem::Problems;
use crate::tasks::{KEYS, Shell};
use crate::workflow::no_such_task;
use crate::yaml::{Node, Value, decode};
use crate::{Condition, Kind, Needs, Task, Timeout, Workflow, graph};

const DEFAULT_RETRY_INTERVAL: Duration = Duration::from_secs(1);

/// What a generated workflow repeats in task after task, kept once.
#[derive(Default)]
struct Shared {
    conditions: HashMap<String, Arc<Condition>>,
    needs: Arc<Needs>,
}

/// A workflow with mistakes comes back too, as far as it could be read, so that its other checks can go on.
pub fn compile(path: &str, root: &Node, is_called: bool, max_tasks: usize, problems: &mut Problems) -> Workflow {
    let mut workflow = Workflow::default();
    if root.is_null() {
        problems.error(&root.span, "the file is empty", "a workflow needs `tasks:` with at least one task below it");
        return workflow;
    }
    workflow.words = is_called.then(|| root.all_text()).filter(|text| !builds_names(text));
    let defaults = header(path, root, &mut workflow, problems);
    let Some(tasks) = root.get("tasks") else { return workflow };
    let entries = tasks.entries();
    if entries.is_empty() {
        let message = if matches!(tasks.value, Value::List(_)) { "`tasks` is a list" } else { "there are no tasks" };
        problems.error(&tasks.span, message, "write each task under its name, as in `hello: {shell: echo hello}`");
    }
    if let Some((key, _)) = entries.get(max_tasks) {
        let fix = "split the workflow, or raise the setting limits.tasks";
        problems.error(&key.span, format!("the workflow has more than {max_tasks} tasks"), fix);
        return workflow;
    }

    let mut shared = Shared::default();
    workflow.positions = entries.iter().enumerate().map(|(at, (key, _))| (Arc::from(key.text()), at)).collect();
    workflow.tasks = entries
        .iter()
        .map(|entry| task(entry, entries, &workflow.positions, &defaults, &mut shared, problems))
        .collect();
    workflow.has_artifacts = workflow.tasks.iter().any(|task| !task.needs.artifacts.is_empty());
    link(&mut workflow, entries, problems);
    workflow
}

fn header(path: &str, root: &Node, workflow: &mut Workflow, problems: &mut Problems) -> Defaults {
    let path = Path::new(path);
    workflow.folder = path.parent().unwrap_or(path).to_string_lossy().into_owned();
    let Some(file) = decode::<WorkflowFile>(root, problems).0 else { return Defaults::default() };
    workflow.name =
        file.name.map_or_else(|| path.file_stem().unwrap_or_default().to_string_lossy().into(), |name| name.0);
    check_name(&workflow.name, root.at("name"), problems);
    let schedule = file.schedule.map(|schedule| Box::new(schedule.0));
    let schedule_zone = schedule.as_ref().and_then(|schedule| schedule.timezone.clone());
    if schedule.as_ref().is_some_and(|schedule| schedule.ends_before_start()) {
        problems.error(
            &root.at("schedule").at("end").span,
            "the schedule ends before it starts",
            "swap `start` and `end`",
        );
    }
    workflow.calendar = file.calendar.map(|name| name.0).or_else(|| schedule.as_ref()?.calendar().map(String::from));
    (workflow.schedule, workflow.overlap, workflow.deadline) =
        (schedule, file.overlap.unwrap_or_default(), file.deadline);
    workflow.alerts = file.alerts.map(|all| all.0.into_iter().map(|alerts| alerts.0).collect());
    if file.timezone.as_ref().zip(schedule_zone.as_ref()).is_some_and(|(own, other)| own != other) {
        problems.error(&root.at("timezone").span, "the schedule names another time zone", "keep one of the two");
    }
    workflow.zone = file.timezone.or(schedule_zone).map(|zone| zone.0);
    workflow.description = file.description.map(|text| text.0);
    workflow.params = file.params.unwrap_or_default().0;
    workflow.timeout = file.timeout.map(|timeout| timeout.0).unwrap_or_default();
    workflow.on_failure = file.on_failure.unwrap_or_default();
    check_timeout(workflow.timeout, root, problems);

    let mut defaults = file.defaults.unwrap_or_default();
    check_timeout(
        defaults.timeout.as_ref().map(|timeout| timeout.0).unwrap_or_default(),
        root.at("defaults"),
        problems,
    );
    check_env(root.at("defaults"), problems);
    workflow.env = pairs(defaults.env.take());
    defaults
}

fn task(
    (key, node): &(Node, Node),
    all: &[(Node, Node)],
    positions: &HashMap<Arc<str>, usize>,
    defaults: &Defaults,
    Shared { conditions, needs: last_needs }: &mut Shared,
    problems: &mut Problems,
) -> Task {
    check_name(key.text(), key, problems);
    let (file, whole) = decode::<TaskFile>(node, problems);
    let mut file = file.unwrap_or_default();

    let mut kinds = Kind::take_all(&mut file);
    let name = shorten(key.text());
    if kinds.len() > 1 {
        problems.error(&key.span, format!("the task `{name}` has more than one type"), "make a task of each");
    } else if kinds.is_empty() && whole {
        problems.error(
            &key.span,
            format!("the task `{name}` has nothing to run"),
            format!("give it one of {}", KEYS.join(", ")),
        );
    }
    let kind = kinds.pop().unwrap_or_else(|| Kind::Shell(Shell::default()));
    if file.env.is_some() && matches!(kind, Kind::Http(_) | Kind::Sql(_) | Kind::Workflow(_) | Kind::WaitFor(_)) {
        let (message, fix) = (format!("`env` has no effect on a `{}` task", kind.key()), "use `params`".into());
        problems.add(Severity::Warning, &node.at("env").span, message, fix);
    }

    check_env(node, problems);
    let needs = needs(&mut file, &kind, defaults, node, problems);
    if needs != **last_needs {
        *last_needs = needs.into();
    }
    let cut = ["shell", "python"]
        .iter()
        .filter_map(|key| node.get(key))
        .find(|script| problems.text[script.span.end..].starts_with(" #{setValue("));
    if let Some(script) = cut {
        problems.error(&script.span, "YAML reads ` #{setValue(…)}` as a comment", "put the marker in quotes");
    }

    let mut parents = Vec::new();
    for (name, at) in file.after.iter().flat_map(|after| &after.0).zip(node.at("after").items()) {
        match positions.get(name.0.as_str()) {
            Some(&parent) => parents.push(parent),
            None if problems.is_full() => {}
            None => problems.sentence(&at.span, &no_such_task(&name.0, all.iter().map(|(key, _)| key.text()))),
        }
    }
    parents.sort_unstable();
    parents.dedup();

    let parent = |name: &str| match positions.get(name) {
        Some(task) if parents.binary_search(task).is_ok() => Ok(*task),
        Some(_) => Err(format!("`when` looks at `{name}`, which this task does not wait for; add it to `after`")),
        None => Err(no_such_task(name, all.iter().map(|(key, _)| key.text()))),
    };
    let when = file.when.and_then(|Text(text)| {
        // Conditions about parents hold positions.
        if let Some(known) = conditions.get(&text).filter(|known| !known.watches_states()) {
            return Some(known.clone());
        }
        let condition =
            Condition::parse(&text, &parent).map_err(|error| problems.sentence(&node.at("when").span, &error));
        Some(conditions.entry(text).insert_entry(condition.ok()?.into()).get().clone())
    });
    let timeout = file.timeout.map(|timeout| timeout.0).inspect(|timeout| check_timeout(*timeout, node, problems));

    Task {
        name: positions.get_key_value(key.text()).map(|(name, _)| name.clone()).unwrap_or_default(),
        description: file.description.map(|text| text.0),
        kind,
        parents,
        children: Vec::new(),
        catchers: Vec::new(),
        when,
        for_each: file.for_each.map(|for_each| Box::new(for_each.0)),
        enabled: file.enabled.unwrap_or(true),
        priority: file.priority.or(defaults.priority).unwrap_or_default(),
        retries: file.retries.or(defaults.retries).unwrap_or(0),
        retry_interval: file.retry_interval.or(defaults.retry_interval).map_or(DEFAULT_RETRY_INTERVAL, |wait| wait.0),
        timeout: timeout.or(defaults.timeout.as_ref().map(|timeout| timeout.0)).unwrap_or_default(),
        params: file.params.unwrap_or_default().0,
        env: pairs(file.env),
        needs: last_needs.clone(),
    }
}

fn needs(file: &mut TaskFile, kind: &Kind, defaults: &Defaults, node: &Node, problems: &mut Problems) -> Needs {
    let is_script = matches!(kind, Kind::Shell(_) | Kind::Python(_));
    let fits = [
        ("pool", kind.takes_slot()),
        ("worker_group", kind.takes_slot()),
        ("environment", is_script),
        ("files", is_script),
        ("artifacts", is_script),
        ("for_each", kind.wait().is_none()),
    ];
    for (key, value) in fits.into_iter().filter(|(_, fits)| !fits).filter_map(|(key, _)| Some((key, node.get(key)?))) {
        problems.error(
            &value.span,
            format!("a `{}` task has no use for `{key}`", kind.key()),
            "put it on the tasks that do the work",
        );
    }
    let paths = |paths: Option<Many<Relative>>| {
        paths.into_iter().flat_map(|paths| paths.0).map(|path| path.0).collect::<Vec<_>>()
    };
    let artifacts = paths(file.artifacts.take());
    if artifacts.iter().any(|path| Path::new(path).starts_with("..")) {
        problems.error(
            &node.at("artifacts").span,
            "an artifact lies outside the task's folder",
            "write it into that folder",
        );
    }
    let name = |own: &Option<Text>, default: &Option<Text>, fits: bool| {
        own.as_ref().or(default.as_ref()).filter(|_| fits).map(|name| Arc::from(&*name.0))
    };
    Needs {
        pool: name(&file.pool, &defaults.pool, kind.takes_slot()),
        worker_group: name(&file.worker_group, &defaults.worker_group, kind.takes_slot()),
        environment: name(&file.environment, &defaults.environment, is_script),
        files: paths(file.files.take()),
        artifacts,
    }
}

/// Adds the edges from parents to children, and orders the tasks.
fn link(workflow: &mut Workflow, entries: &[(Node, Node)], problems: &mut Problems) {
    let tasks = &mut workflow.tasks;
    for child in 0..tasks.len() {
        for parent in tasks[child].parents.clone() {
            let catches = tasks[child].enabled && tasks[child].when.as_ref().is_some_and(|when| when.catches(parent));
            tasks[parent].children.push(child);
            tasks[parent].catchers.extend(catches.then_some(child));
        }
    }
    let (order, cycles) = graph::sort(tasks.len(), |task| &tasks[task].parents, |task| &tasks[task].children);
    for cycle in cycles {
        let (first, last) = (&tasks[cycle[0]].name, &tasks[cycle[cycle.len() - 1]].name);
        let after = entries[cycle[0]].1.at("after");
        let at = after.items().iter().find(|item| item.text() == &**last).unwrap_or(after);
        let message = format!("the tasks form a cycle: {}", graph::show_cycle(&cycle, |task| &tasks[task].name));
        problems.error(
            &at.span,
            message,
            format!("take `{last}` out of the `after` of `{first}`, or break another link"),
        );
    }
    workflow.order = order;
}

/// Whether text has `${a_${b}}`, or pastes code, which may then name anything.
fn builds_names(text: &str) -> bool {
    text.contains("!{") || text.split("${").skip(1).any(|after| !after.contains('}') && !after.starts_with("setValue("))
}

fn pairs(env: Option<Env>) -> Vec<(String, String)> {
    env.into_iter().flatten().map(|(name, value)| (name.0, value.0)).collect()
}

fn check_env(owner: &Node, problems: &mut Problems) {
    for (name, value) in owner.get("env").iter().flat_map(|env| env.entries()) {
        if let Some(meant) =
            [name.text(), "HOME", "PATH"].iter().find(|meant| value.text().contains(&format!("${meant}")))
        {
            problems.add(
                Severity::Warning,
                &value.span,
                format!("`${meant}` stays as it is written"),
                format!("write ${{{meant}}}"),
            );
        }
    }
}

fn check_name(name: &str, node: &Node, problems: &mut Problems) {
    if ["", ".", ".."].contains(&name.trim()) || name.len() > 400 || name.contains(char::is_control) {
        problems.error(&node.span, "this cannot be a name", "use one line of text, of up to 400 bytes");
    }
}

fn check_timeout(timeout: Timeout, owner: &Node, problems: &mut Problems) {
    if timeout.warn().zip(timeout.fail()).is_some_and(|(warn, fail)| warn > fail) {
        problems.error(
            &owner.at("timeout").span,
            "the warning would come after the failure",
            "make `warn` the shorter",
        );
    }
}
