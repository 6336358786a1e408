//! Which upstream output a task sees: of all its ancestors that set a name, the one that was settled last.

use std::borrow::Cow;
use std::cell::{Cell, OnceCell, RefCell};
use std::collections::{HashMap, HashSet};

use sousa_model::{JobState, Settings, Values};
use sousa_params::Layer;

use crate::live::LiveRun;

/// After this many searches for single names, it is cheaper to gather all of a task's ancestors once.
const SEARCHES: usize = 8;

/// For each name that some task has set, the setter that each task is known to see.
#[derive(Default)]
pub struct Index(RefCell<HashMap<String, HashMap<usize, Option<usize>>>>);

impl Index {
    pub fn add(&mut self, outputs: &Values) {
        for name in outputs.keys() {
            self.0.get_mut().entry(name.clone()).or_default();
        }
    }
}

pub struct Upstream<'a> {
    run: &'a LiveRun,
    task: usize,
    searches: Cell<usize>,
    all: OnceCell<HashMap<&'a str, usize>>,
}

impl<'a> Upstream<'a> {
    pub fn new(run: &'a LiveRun, task: usize) -> Upstream<'a> {
        Upstream { run, task, searches: Cell::new(0), all: OnceCell::new() }
    }

    fn all(&self) -> &HashMap<&'a str, usize> {
        self.all.get_or_init(|| {
            if self.run.outputs.0.borrow().is_empty() {
                return HashMap::new();
            }
            let ancestors = self.run.workflow().reach(self.run.task(self.task).parents.clone(), |task| &task.parents);
            self.run.setters((0..ancestors.len()).filter(|&task| ancestors[task]))
        })
    }

    fn setter(&self, name: &str) -> Option<usize> {
        if !self.run.outputs.0.borrow().contains_key(name) {
            return None;
        }
        if self.all.get().is_some() || self.searches.replace(self.searches.get() + 1) >= SEARCHES {
            return self.all().get(name).copied();
        }
        self.search(name)
    }

    /// Walks up only as far as a setter or a task that has asked before, so a long chain costs a step a task.
    fn search(&self, name: &str) -> Option<usize> {
        let mut index = self.run.outputs.0.borrow_mut();
        let known = index.get_mut(name)?;
        if let Some(&setter) = known.get(&self.task) {
            return setter;
        }
        let parents = &self.run.task(self.task).parents;
        let (mut open, mut seen, mut found) = (parents.clone(), HashSet::new(), Vec::new());
        while let Some(task) = open.pop() {
            match known.get(&task) {
                _ if !seen.insert(task) => {}
                _ if self.run.outputs_of(task).contains_key(name) => found.push(task),
                Some(setter) => found.extend(setter),
                None => open.extend(&self.run.task(task).parents),
            }
        }
        let setter = found.into_iter().max_by_key(|&task| (self.run.nodes[task].settled, task));
        if self.run.nodes[self.task].pending == 0 {
            known.insert(self.task, setter);
            // For the siblings of a wide fan-out.
            if let [parent] = parents[..] {
                known.insert(parent, setter);
            }
        }
        setter
    }
}

impl Layer for Upstream<'_> {
    fn get(&self, name: &str) -> Option<Cow<'_, str>> {
        self.run.outputs_of(self.setter(name)?).get(name).map(Cow::from)
    }

    fn names(&self) -> Vec<String> {
        let set: Vec<String> = self.run.outputs.0.borrow().keys().take(SEARCHES).cloned().collect();
        match set.len() {
            SEARCHES => self.all().keys().map(|name| name.to_string()).collect(),
            _ => set.into_iter().filter(|name| self.search(name).is_some()).collect(),
        }
    }
}

impl LiveRun {
    fn outputs_of(&self, task: usize) -> &Values {
        static NONE: Values = Values::new();
        let job = &self.nodes[task].cell.job;
        if job.state == JobState::Succeeded { &job.outputs } else { &NONE }
    }

    fn setters(&self, tasks: impl Iterator<Item = usize>) -> HashMap<&str, usize> {
        let mut tasks: Vec<usize> = tasks.filter(|&task| !self.outputs_of(task).is_empty()).collect();
        tasks.sort_by_key(|&task| (self.nodes[task].settled, task));
        tasks.into_iter().flat_map(|task| self.outputs_of(task).keys().map(move |name| (name.as_str(), task))).collect()
    }

    /// What a sub-workflow gives back: the last value of every name.
    pub fn all_outputs(&self) -> Values {
        let value = |(name, task): (&str, usize)| (name.to_owned(), self.outputs_of(task)[name].clone());
        self.setters(0..self.nodes.len()).into_iter().map(value).collect()
    }
}

pub fn size(outputs: &Values) -> usize {
    outputs.iter().map(|(name, value)| name.len() + value.len()).sum()
}

/// An HTTP reply's body is an output that no one asked for, so it is the first to go when there are too many.
pub fn is_reply(name: &str) -> bool {
    name.ends_with(".response")
}

pub fn drop_replies(outputs: &mut Values) {
    outputs.retain(|name, _| !is_reply(name));
}

/// Holds outputs that were gathered from many jobs to the limit of one.
pub fn fit(mut outputs: Values, settings: &Settings) -> Result<Values, String> {
    if size(&outputs) > settings.max_outputs {
        drop_replies(&mut outputs);
    }
    settings.check_outputs(size(&outputs)).map(|()| outputs)
}
