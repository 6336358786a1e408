//! A workflow together with the sub-workflows that it calls.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use sousa_model::{Settings, Source, StagedFile, Time, Values, units};

use crate::compile::compile;
use crate::fields::Params;
use crate::problem::Problems;
use crate::trial::Trial;
use crate::{Kind, Problem, Severity, Wanted, Workflow, graph, yaml};

/// Where workflow files come from. Errors are written as `what is wrong; how to fix it`.
pub trait Files {
    /// The path of the workflow that `reference`, a file or a name, means in the file at `from`.
    /// One file must always get the same path.
    fn find(&self, from: &str, reference: &str) -> Result<String, String>;
    fn read(&self, path: &str) -> Result<String, String>;

    /// Checks something outside the file that the workflow at `from` names. Only a server has such things.
    fn check(&self, _from: &str, _name: Named) -> Result<(), (Severity, String)> {
        Ok(())
    }

    /// The files that a name under `files` stands for. Under `sousa run` they stay where they are.
    fn stage(&self, _from: &str, _name: &str) -> Result<Vec<StagedFile>, String> {
        Ok(Vec::new())
    }
}

/// Something on a server that a workflow names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Named<'a> {
    Calendar(&'a str),
    Recipient(&'a str),
    Pool(&'a str),
    Environment(&'a str),
    Datasource(&'a str),
    WorkerGroup(&'a str),
    Upstream(&'a Wanted),
}

/// What is known of the run that a definition is checked for.
pub struct Given<'a> {
    pub params: &'a Values,
    /// Whether those are all its parameters, and all its tasks are to run.
    pub is_complete: bool,
    /// Whether other workflows call it, and so may supply any name.
    pub is_called: bool,
    pub time: Time,
}

/// The first workflow is the one that is run; `sources` has the file of each.
#[derive(Debug, Default)]
pub struct Definition {
    pub sources: Vec<Source>,
    pub workflows: Vec<Workflow>,
}

pub struct Loaded {
    /// Absent if any problem is an error.
    pub definition: Option<Definition>,
    pub problems: Vec<Problem>,
}

/// A task that calls a sub-workflow.
struct Call {
    from: usize,
    to: usize,
    span: std::ops::Range<usize>,
}

impl Definition {
    /// Reads and checks `text`, the file at `path`, and every file that it calls.
    pub fn load(path: &str, text: &str, files: &dyn Files, given: &Given, settings: &Settings) -> Loaded {
        let mut definition = Definition { sources: vec![source(path, text)], workflows: Vec::new() };
        let (mut found, mut calls, mut size) = (Vec::new(), Vec::new(), 0);
        while let Some(Source { path, text, .. }) = definition.sources.get(definition.workflows.len()).cloned() {
            let from = definition.workflows.len();
            let mut problems = Problems::new(&path, &text);
            size += text.len();
            let root = if size > settings.max_workflow_size {
                let message = format!("the workflow is larger than {}", units::size(settings.max_workflow_size as u64));
                problems.error(&(0..0), message, "split it, or raise the setting limits.workflow_size");
                None
            } else {
                yaml::parse(&mut problems, settings.max_workflow_size)
            };
            let mut workflow = Workflow::default();
            if let Some(root) = &root {
                workflow = compile(&path, root, from > 0, settings.max_tasks, &mut problems);
                let problems = &mut problems;
                workflow.secrets = Trial {
                    workflow: &workflow,
                    root,
                    is_called: from > 0 || given.is_called,
                    given,
                    settings,
                    problems,
                    assigned: None,
                }
                .run();
                let tasks = root.at("tasks").entries();
                for (task, key, name) in workflow.names() {
                    if let Err((severity, sentence)) = files.check(&path, name) {
                        let owner = task.map(|task| &tasks[task].1).filter(|task| task.get(key).is_some());
                        let holders = [owner, Some(root), root.get("schedule"), root.get("defaults")];
                        problems.say(
                            severity,
                            &holders.into_iter().flatten().find_map(|holder| holder.get(key)).unwrap_or(root).span,
                            &sentence,
                        );
                    }
                }
                for (task, (_, node)) in workflow.tasks.iter().zip(tasks) {
                    for (name, at) in task.needs.files.iter().zip(node.at("files").items()) {
                        if !definition.sources[from].files.contains_key(name) {
                            match files.stage(&path, name) {
                                Ok(staged) => definition.sources[from]
                                    .files
                                    .extend((!staged.is_empty()).then(|| (name.clone(), staged))),
                                Err(error) => problems.sentence(&at.span, &error),
                            }
                        }
                    }
                    let Kind::Workflow(reference) = &task.kind else { continue };
                    let span = node.at("workflow").span.clone();
                    match definition.link(from, reference, files) {
                        Ok(to) => calls.push(Call { from, to, span }),
                        Err(error) => problems.sentence(&span, &error),
                    }
                }
            }
            found.extend(problems.finish());
            definition.workflows.push(workflow);
        }
        found.extend(definition.check_calls(&calls, settings));
        let is_sound = found.iter().all(|problem| !problem.is_error());
        Loaded { definition: is_sound.then_some(definition), problems: found }
    }

    /// Reads a definition back from the sources that a run stored.
    pub fn restore(sources: Vec<Source>) -> Result<Definition, Box<Problem>> {
        let mut workflows = Vec::new();
        for source in &sources {
            let mut problems = Problems::new(&source.path, &source.text);
            let (root, is_called) = (yaml::parse(&mut problems, usize::MAX), !workflows.is_empty());
            workflows.extend(root.map(|root| compile(&source.path, &root, is_called, usize::MAX, &mut problems)));
            if let Some(error) = problems.finish().into_iter().find(Problem::is_error) {
                return Err(error.into());
            }
        }
        Ok(Definition { sources, workflows })
    }

    /// Which workflow a task of workflow `from` calls, if it calls one.
    pub fn callee(&self, from: usize, kind: &Kind) -> Option<usize> {
        match kind {
            Kind::Workflow(reference) => self.sources[from].links.get(reference).copied(),
            _ => None,
        }
    }

    /// Whether a sub-workflow, or one that it calls, could read a value of this name.
    pub fn may_read(&self, file: usize, name: &str) -> bool {
        let (mut open, mut seen) = (vec![file], HashSet::new());
        std::iter::from_fn(|| {
            let file = open.pop()?;
            open.extend(self.sources[file].links.values().filter(|&&callee| seen.insert(callee)));
            Some(&self.workflows[file].words)
        })
        .any(|words| words.as_ref().is_none_or(|words| words.contains(name)))
    }

    fn link(&mut self, from: usize, reference: &str, files: &dyn Files) -> Result<usize, String> {
        if let Some(&known) = self.sources[from].links.get(reference) {
            return Ok(known);
        }
        let path = files.find(&self.sources[from].path, reference)?;
        let to = self.sources.iter().position(|source| source.path == path).unwrap_or(self.sources.len());
        if to == self.sources.len() {
            self.sources.push(source(&path, &files.read(&path)?));
        }
        self.sources[from].links.insert(reference.to_owned(), to);
        Ok(to)
    }

    /// Refuses calls that go round, nest too deep, or multiply into too many tasks.
    fn check_calls(&self, calls: &[Call], settings: &Settings) -> Vec<Problem> {
        let problem = |call: &Call, message: String, fix: &str| {
            let mut problems = Problems::new(&self.sources[call.from].path, &self.sources[call.from].text);
            problems.error(&call.span, message, fix);
            problems.finish()
        };
        let count = self.workflows.len();
        let (mut callers, mut callees, mut made) =
            (vec![Vec::new(); count], vec![Vec::new(); count], vec![Vec::new(); count]);
        for call in calls {
            callers[call.to].push(call.from);
            callees[call.from].push(call.to);
            made[call.from].push(call);
        }
        let (order, cycles) = graph::sort(count, |file| &callers[file], |file| &callees[file]);
        if let Some(cycle) = cycles.first() {
            let message =
                format!("the workflows form a cycle: {}", graph::show_cycle(cycle, |file| &self.workflows[file].name));
            let closing = made[cycle[cycle.len() - 1]].iter().find(|call| call.to == cycle[0]);
            return closing
                .map(|call| problem(call, message, "remove one of these calls; to repeat work, use `for_each`"))
                .unwrap_or_default();
        }
        let mut depth = vec![0; count];
        let mut tasks: Vec<usize> = self.workflows.iter().map(|workflow| workflow.tasks.len()).collect();
        for call in order.iter().rev().flat_map(|&file| &made[file]) {
            depth[call.from] = depth[call.from].max(depth[call.to] + 1);
            tasks[call.from] = tasks[call.from].saturating_add(tasks[call.to]);
            if depth[call.from] > settings.max_nesting {
                let message = format!("sub-workflows nest more than {} deep from here", settings.max_nesting);
                return problem(call, message, "flatten them, or raise the setting limits.nesting");
            }
            if tasks[call.from] > settings.max_tasks {
                let message =
                    format!("with its sub-workflows, the workflow has more than {} tasks", settings.max_tasks);
                return problem(call, message, "split it, or raise the setting limits.tasks");
            }
        }
        Vec::new()
    }
}

pub(crate) fn source(path: &str, text: &str) -> Source {
    Source {
        path: path.to_owned(),
        text: Arc::from(text.trim_start_matches('\u{feff}')),
        links: BTreeMap::new(),
        files: BTreeMap::new(),
    }
}

/// Reads a YAML or JSON map of parameters.
pub fn read_params(path: &str, text: &str, settings: &Settings) -> Result<Values, Vec<Problem>> {
    let source = source(path, text);
    let mut problems = Problems::new(path, &source.text);
    let root = yaml::parse(&mut problems, settings.max_workflow_size);
    let params = root.and_then(|root| yaml::decode::<Params>(&root, &mut problems).0);
    match params {
        Some(params) if !problems.has_errors() => Ok(params.0),
        _ => Err(problems.finish()),
    }
}
