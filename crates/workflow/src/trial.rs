//! Expands every task ahead of a run, to find the mistakes that only expansion shows.

use std::collections::{BTreeSet, HashSet};

use jiff::ZonedDateTime;
use sousa_model::{Settings, units};
use sousa_params::{Error, ErrorKind, Origin, Result, Scope, Secrets};

use crate::Severity;
use crate::problem::Problems;
use crate::yaml::Node;
use crate::{Context, Given, Item, Kind, Task, Workflow};

pub struct Trial<'a, 'p> {
    pub workflow: &'a Workflow,
    pub root: &'a Node<'a>,
    /// Whether another workflow calls this one, and so may supply any name.
    pub is_called: bool,
    pub given: &'a Given<'a>,
    pub settings: &'a Settings,
    pub problems: &'a mut Problems<'p>,
    /// Every word that stands before a `=` or after an `AS`, and so may be an output. Worked out when first needed.
    pub assigned: Option<HashSet<&'p str>>,
}

impl Trial<'_, '_> {
    /// Gives the variables of the secrets that the tasks use.
    pub fn run(mut self) -> BTreeSet<String> {
        let mut secrets = BTreeSet::new();
        let time = sousa_params::moment::in_zone(self.given.time, &jiff::tz::TimeZone::UTC);
        let limit = self.settings.max_workflow_size;
        let mut produced = 0;
        let entries = self.root.at("tasks").entries();
        for (position, (task, (key, node))) in self.workflow.tasks.iter().zip(entries).enumerate() {
            let (findings, bytes) = self.expand(task, &time, position == 0, &mut secrets);
            let is_bomb = findings.iter().any(|(finding, _)| finding.kind == ErrorKind::TooLarge);
            for (finding, is_needed) in findings {
                self.report(finding, is_needed, task, node);
            }
            produced += bytes;
            if produced > limit && !is_bomb {
                let message =
                    format!("by this task, parameters have expanded to more than {}", units::size(limit as u64));
                self.problems.error(&key.span, message, "repeat them less, or raise the setting limits.workflow_size");
            }
            if produced > limit || self.problems.is_full() {
                break;
            }
        }
        secrets
    }

    /// What is wrong or doubtful in a task, each with whether its launch needs it, and the bytes produced.
    fn expand(
        &self,
        task: &Task,
        time: &ZonedDateTime,
        with_workflow_params: bool,
        secrets: &mut BTreeSet<String>,
    ) -> (Vec<(Error, bool)>, usize) {
        let unknown = task.for_each.as_ref().map(|for_each| format!("${{{}}}", for_each.name()));
        let item = task.for_each.as_ref().zip(unknown.as_ref()).map(|(for_each, value)| Item {
            name: for_each.name(),
            value,
            index: 0,
        });
        let context = Context {
            item: item.as_ref(),
            calendar: None,
            ..Context::ahead(self.workflow, task, time, self.given.params)
        };
        let (limit, mut findings) = (self.settings.max_workflow_size, Vec::new());
        let mut note = |scope: &Scope, is_needed: bool, result: Result<()>| {
            findings.extend(result.err().into_iter().chain(scope.take_warnings()).map(|finding| (finding, is_needed)));
        };
        let deciding = context.scope(limit, Secrets::Refused, |scope| {
            let scope = scope.preview();
            note(&scope, false, task.when.as_ref().map_or(Ok(()), |when| when.try_inputs(&scope)));
            note(&scope, true, task.for_each.as_ref().map_or(Ok(()), |for_each| for_each.items(&scope).map(drop)));
            scope.produced()
        });
        let launching = context.scope(limit, Secrets::Deferred, |scope| {
            let scope = scope.preview();
            note(&scope, true, context.launch(&scope).map(drop));
            for path in &task.needs.artifacts {
                note(&scope, false, scope.expand(path).map(drop));
            }
            for name in task.params.keys() {
                note(&scope, matches!(task.kind, Kind::Workflow(_)), scope.get(name).map(drop));
            }
            secrets.extend(scope.used_secrets().into_keys().filter(|_| task.enabled));
            for name in
                self.workflow.params.keys().filter(|_| with_workflow_params).take_while(|_| scope.produced() <= limit)
            {
                // Another task may use these, and see outputs that this one does not; so unknown names are no news.
                for finding in scope
                    .get(name)
                    .err()
                    .into_iter()
                    .chain(scope.take_warnings())
                    .filter(|finding| finding.kind != ErrorKind::Unknown)
                {
                    note(&scope, false, Err(finding));
                }
            }
            scope.produced()
        });
        (findings, deciding + launching)
    }

    fn report(&mut self, finding: Error, is_needed: bool, task: &Task, node: &Node) {
        let name = finding.fragment.trim_start_matches("${").trim_end_matches('}');
        let severity = match finding.kind {
            ErrorKind::Malformed | ErrorKind::TooLarge => Severity::Error,
            ErrorKind::Refused | ErrorKind::NoSecret | ErrorKind::Doubtful => Severity::Warning,
            ErrorKind::Unknown if name.starts_with("system.") => Severity::Error,
            ErrorKind::Unknown | ErrorKind::Unexpanded if !task.enabled || self.may_arrive(name, task) => return,
            ErrorKind::Unexpanded => Severity::Warning,
            ErrorKind::Unknown => {
                let will_run = is_needed && task.parents.is_empty() && task.when.is_none();
                let is_sure = will_run && (self.given.is_complete || finding.fix.starts_with("did you mean"));
                if is_sure { Severity::Error } else { Severity::Warning }
            }
        };
        let holder = match &finding.within {
            Some((Origin::Task, name)) => node.at("params").at(name),
            Some((_, name)) => self.root.at("params").at(name),
            None => node,
        };
        let source = self.problems.text;
        let places =
            [(holder, &*finding.fragment), (holder, name), (self.root.at("defaults").at("env"), &finding.fragment)];
        let span =
            places.into_iter().find_map(|(node, fragment)| node.find(fragment, source)).unwrap_or(holder.span.clone());
        self.problems.add(severity, &span, finding.message, finding.fix);
    }

    /// Whether a run could well supply this name.
    fn may_arrive(&mut self, name: &str, task: &Task) -> bool {
        let (prefix, suffix) = name.rsplit_once('.').unwrap_or(("", ""));
        if self.is_called || task.for_each.as_ref().is_some_and(|for_each| for_each.name() == prefix) {
            return true;
        }
        if task.parents.is_empty() {
            return false;
        }
        let text = self.problems.text;
        let assigned = self.assigned.get_or_insert_with(|| {
            let is_name = |c: char| c.is_alphanumeric() || "_.-".contains(c);
            let columns = text.match_indices(" as ").chain(text.match_indices(" AS "));
            text.match_indices(['=', '<'])
                .map(|(at, _)| &text[text[..at].trim_end_matches(is_name).len()..at])
                .chain(columns.filter_map(|(at, word)| text[at + word.len()..].split(|c| !is_name(c)).next()))
                .collect()
        });
        let is_reply = ["response", "status", "count"].contains(&suffix) && self.workflow.position(prefix).is_some();
        let sets_any =
            |kind: &Kind| matches!(kind, Kind::Workflow(_)) || matches!(kind, Kind::Sql(sql) if sql.is_query());
        let after_call = || task.parents.iter().any(|&parent| sets_any(&self.workflow.tasks[parent].kind));
        // `printf 'a=1\nb=2'` assigns `nb`, as far as can be seen from here.
        is_reply || assigned.contains(name) || assigned.contains(&*format!("n{name}")) || after_call()
    }
}
