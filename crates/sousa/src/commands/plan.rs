use std::io::{self, BufWriter, Write};

use anyhow::{Result, anyhow};
use serde::Serialize;
use sousa_api::Stamp;
use sousa_model::{EnvPart, Launch, Time, Values, Work, units};
use sousa_params::{Scope, Secrets, moment};
use sousa_workflow::{Context, Definition, Item, Kind, Need, Priority, Task};

use super::run::Prepared;
use crate::arguments::Start;
use crate::setup::Setup;
use crate::{files, text};

#[derive(Serialize)]
struct Plan<'a> {
    workflow: &'a str,
    logical_time: String,
    zone: &'a str,
    tasks: Vec<Step<'a>>,
}

/// One job, as far as it is known ahead of the run. A value that only the run will give stays as `${name}`.
#[derive(Serialize)]
struct Step<'a> {
    name: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    item: Option<String>,
    #[serde(rename = "type")]
    kind: &'static str,
    description: Option<&'a str>,
    after: Vec<&'a str>,
    when: Option<&'a str>,
    /// False if it is disabled or outside the part to run.
    runs: bool,
    priority: Priority,
    retries: u32,
    timeout: Option<String>,
    #[serde(flatten)]
    detail: Detail<'a>,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum Detail<'a> {
    Launch(Work),
    Workflow { file: &'a str, params: Values },
    WaitFor(Need<'a, String>),
    Refused(String),
}

pub fn plan(setup: &Setup, start: &Start, json: bool) -> Result<()> {
    let Prepared { definition, params, selection, logical_time, time_zone, zone } = Prepared::new(setup, start)?;
    let workflow = &definition.workflows[0];
    let selected = workflow.select(&selection).map_err(|error| anyhow!(error))?;
    let (time, limit) = (moment::in_zone(logical_time, &time_zone), setup.settings.max_workflow_size);

    let mut steps = Vec::new();
    for (position, task) in workflow.order.iter().map(|&position| (position, &workflow.tasks[position])) {
        let context = Context { clock: Time::now(), ..Context::ahead(workflow, task, &time, &params) };
        let items = task.for_each.as_ref().map(|for_each| {
            let known = context.scope(limit, Secrets::Refused, |scope| for_each.items(&scope.preview())).ok().flatten();
            known.filter(|items| !items.is_empty()).unwrap_or_else(|| vec![format!("${{{}}}", for_each.name())])
        });
        for (index, value) in
            items.map_or(vec![None], |items| items.into_iter().map(Some).collect()).into_iter().enumerate()
        {
            let item = task.for_each.as_ref().zip(value.as_ref()).map(|(for_each, value)| Item {
                name: for_each.name(),
                value,
                index,
            });
            let context = Context { item: item.as_ref(), ..context };
            steps.push(Step {
                detail: context
                    .scope(limit, Secrets::Deferred, |scope| detail(&definition, task, &context, &scope.preview())),
                name: &task.name,
                item: value.clone(),
                kind: task.kind.key(),
                description: task.description.as_deref(),
                after: task.parents.iter().map(|&parent| &*workflow.tasks[parent].name).collect(),
                when: task.when.as_ref().map(|when| &*when.text),
                runs: task.enabled && selected[position],
                priority: task.priority,
                retries: task.retries,
                timeout: task.timeout.fail().map(units::duration),
            });
        }
    }
    if json {
        let logical_time = Stamp::new(logical_time, &time_zone).to_string();
        return Ok(text::print_json(&Plan { workflow: &workflow.name, logical_time, zone: &zone, tasks: steps })?);
    }
    let mut out = BufWriter::new(io::stdout().lock());
    writeln!(out, "{} for {}", workflow.name, moment::named(logical_time, &time_zone))?;
    steps.iter().try_for_each(|step| print(&mut out, step))?;
    Ok(out.flush()?)
}

fn detail<'a>(definition: &'a Definition, task: &'a Task, context: &Context, scope: &Scope) -> Detail<'a> {
    if let Kind::WaitFor(wait) = &task.kind {
        let need = wait.what.need(context.time, &|time| Stamp::new(time, context.time.time_zone()).to_string());
        return need.map_or_else(|error| Detail::Refused(error.to_string()), Detail::WaitFor);
    }
    let detail = match (context.launch(scope), definition.callee(0, &context.task.kind)) {
        (Ok(Some(Launch { work: Work::Sql(mut session), .. })), _) => {
            session.address.place = session.address.to_string();
            Ok(Detail::Launch(Work::Sql(session)))
        }
        (Ok(Some(Launch { work, .. })), _) => Ok(Detail::Launch(work)),
        (Ok(None), callee) => {
            let file = callee.unwrap_or_default();
            let params = context.bequest(scope, |name| definition.may_read(file, name));
            params.map(|params| Detail::Workflow { file: &definition.sources[file].path, params })
        }
        (Err(error), _) => Err(error),
    };
    detail.unwrap_or_else(|error| Detail::Refused(error.to_string()))
}

fn print(out: &mut impl Write, step: &Step) -> io::Result<()> {
    let name = format!(
        "{}{}",
        step.name,
        step.item.as_ref().map_or(String::new(), |item| format!("[{}]", sousa_model::shorten(item)))
    );
    let facts = [
        Some(step.kind.to_owned()),
        (!step.after.is_empty()).then(|| format!("after {}", step.after.join(", "))),
        step.when.map(|when| format!("when {when}")),
        (step.priority != Priority::default()).then(|| format!("priority {:?}", step.priority).to_lowercase()),
        (step.retries > 0).then(|| format!("retries {}", step.retries)),
        step.timeout.as_ref().map(|timeout| format!("timeout {timeout}")),
        (!step.runs).then(|| "passed over".into()),
    ];
    writeln!(
        out,
        "\n{}  ({})",
        console::style(name).bold(),
        facts.into_iter().flatten().collect::<Vec<_>>().join("; ")
    )?;
    if !step.runs {
        return Ok(());
    }
    let quote = |value: &str| shlex::try_quote(value).map_or_else(|_| format!("{value:?}"), String::from);
    let mut lines: Vec<String> =
        step.description.iter().flat_map(|text| text.lines()).map(|line| format!("# {line}")).collect();
    let mut body = "";
    match &step.detail {
        Detail::Launch(Work::Script(script)) => {
            let part = |part: &EnvPart| match part {
                EnvPart::Text(text) => quote(text),
                EnvPart::Inherited(name) => format!("${{{name}}}"),
            };
            lines.extend(
                script
                    .env
                    .iter()
                    .map(|(name, parts)| format!("env {name}={}", parts.iter().map(part).collect::<String>())),
            );
            lines.extend(
                script.variables.iter().map(|variable| format!("{}={}", variable.name, quote(&variable.value))),
            );
            lines.push(script.command.join(" "));
            body = &script.text;
        }
        Detail::Launch(Work::Http(request)) => {
            lines.push(format!("{} {}", request.method, request.url));
            lines.extend(request.headers.iter().map(|(name, value)| format!("{name}: {value}")));
            body = request.body.as_deref().unwrap_or_default();
        }
        Detail::Launch(Work::Sql(session)) => {
            lines.push(session.address.place.clone());
            for statement in &session.statements {
                lines.extend(format!("{};", statement.text).lines().map(|line| format!("| {line}")));
            }
        }
        Detail::Workflow { file, params } => {
            lines.extend(
                params.iter().map(|(name, value)| format!("{name}={}", quote(value))).chain([files::shown(file)]),
            );
        }
        Detail::WaitFor(need) => describe(need, "", &mut lines),
        Detail::Refused(reason) => lines.push(format!("would be refused: {reason}")),
    }
    lines.into_iter().chain(body.lines().map(|line| format!("| {line}"))).try_for_each(|line| writeln!(out, "  {line}"))
}

fn describe(need: &Need<String>, indent: &str, lines: &mut Vec<String>) {
    match need {
        Need::All(parts) | Need::Any(parts) => {
            lines.push(format!("{indent}{} of", if matches!(need, Need::All(_)) { "all" } else { "any" }));
            parts.iter().for_each(|part| describe(part, &format!("{indent}  "), lines));
        }
        Need::One { workflow, task, project, intervals } => {
            let name = [*project, Some(workflow), *task].into_iter().flatten().collect::<Vec<_>>().join("/");
            let Some(((from, _), (_, to))) = intervals.first().zip(intervals.last()) else { return };
            let times =
                if intervals.len() == 1 { "once".into() } else { format!("in each of {} intervals", intervals.len()) };
            lines.push(format!("{indent}{name}, {times} from {from} to {to}"));
        }
    }
}
