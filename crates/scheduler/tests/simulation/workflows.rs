//! Random workflows, both as files and as plain data for the rules to reason on.

use fastrand::Rng;
use sousa_model::{Settings, Time, Values};
use sousa_workflow::{Definition, Files, Given};

#[derive(Clone, Copy, PartialEq)]
pub enum When {
    Always,
    Constant(bool),
    Failed(usize),
    Succeeded(usize),
    Unanswerable,
}

pub struct Task {
    pub parents: Vec<usize>,
    pub when: Option<When>,
    pub enabled: bool,
    pub retries: u32,
    pub retry_seconds: u64,
    /// 0 is the highest.
    pub priority: usize,
    pub items: Option<usize>,
    pub parallel: Option<usize>,
    pub calls: bool,
}

pub struct Workflow {
    pub tasks: Vec<Task>,
    pub stops_on_failure: bool,
    pub text: String,
}

/// The file `w<n>` may call `w<n+1>`.
pub struct Workflows(pub Vec<Workflow>);

impl Workflows {
    pub fn random(random: &mut Rng) -> Workflows {
        let count = random.usize(1..=3);
        Workflows((0..count).map(|file| workflow(random, file, file + 1 < count)).collect())
    }

    pub fn definition(&self) -> Definition {
        let given = Given { params: &Values::new(), is_called: false, is_complete: false, time: Time(0) };
        let loaded = Definition::load("w0", &self.0[0].text, self, &given, &Settings::default());
        loaded.definition.unwrap_or_else(|| panic!("{:?}", loaded.problems))
    }
}

impl Files for Workflows {
    fn find(&self, _: &str, reference: &str) -> Result<String, String> {
        Ok(reference.to_owned())
    }

    fn read(&self, path: &str) -> Result<String, String> {
        Ok(self.0[path[1..].parse::<usize>().unwrap()].text.clone())
    }
}

fn workflow(random: &mut Rng, file: usize, may_call: bool) -> Workflow {
    let stops_on_failure = random.u8(..4) == 0;
    let mut text =
        format!("params: {{x: unset}}\non_failure: {}\n", if stops_on_failure { "stop" } else { "continue" });
    text += if random.u8(..8) == 0 { "timeout: {warn: 10s, fail: 25s}\ntasks:\n" } else { "tasks:\n" };
    let tasks: Vec<Task> =
        (0..random.usize(1..=if file == 0 { 9 } else { 3 })).map(|at| task(random, at, may_call)).collect();
    for (at, task) in tasks.iter().enumerate() {
        let mut keys = vec![
            if task.calls { format!("workflow: w{}", file + 1) } else { "shell: 'echo ${x}'".into() },
            format!("after: {:?}", task.parents.iter().map(|parent| format!("t{parent}")).collect::<Vec<_>>()),
            format!("enabled: {}, retries: {}, retry_interval: {}s", task.enabled, task.retries, task.retry_seconds),
            format!("priority: {}", ["highest", "high", "medium", "low", "lowest"][task.priority]),
        ];
        keys.extend(task.when.map(|when| match when {
            When::Always => "when: always()".into(),
            When::Constant(truth) => format!("when: 1 < 2 == {truth}"),
            When::Failed(parent) => format!("when: failed('t{parent}')"),
            When::Succeeded(parent) => format!("when: succeeded('t{parent}')"),
            When::Unanswerable => "when: nothing > 1".into(),
        }));
        let parallel = task.parallel.map_or(String::new(), |limit| format!(", parallel: {limit}"));
        keys.extend(task.items.map(|count| format!("for_each: {{in: {:?}{parallel}}}", &["a", "b", "a", ""][..count])));
        keys.extend((random.u8(..5) == 0).then(|| "timeout: {warn: 2s, fail: 4s}".into()));
        text += &format!("  t{at}: {{{}}}\n", keys.join(", "));
    }
    Workflow { tasks, stops_on_failure, text }
}

fn task(random: &mut Rng, at: usize, may_call: bool) -> Task {
    let parents: Vec<usize> = (0..at).filter(|_| random.usize(..at + 1) < 2).collect();
    let when = match (random.u8(..40), random.choice(&parents)) {
        (0..2, _) => Some(When::Always),
        (2..6, _) => Some(When::Constant(random.bool())),
        (6..10, Some(&parent)) => Some(When::Failed(parent)),
        (10..12, Some(&parent)) => Some(When::Succeeded(parent)),
        (12, _) if random.u8(..3) == 0 => Some(When::Unanswerable),
        _ => None,
    };
    Task {
        parents,
        when,
        enabled: random.u8(..8) > 0,
        retries: random.u32(..5).saturating_sub(2),
        retry_seconds: random.u64(..4),
        priority: if random.bool() { 2 } else { random.usize(..5) },
        items: (random.u8(..6) == 0).then(|| random.usize(..=4)),
        parallel: random.bool().then(|| random.usize(1..3)),
        calls: may_call && random.u8(..4) == 0,
    }
}
