//! `wait_for`: other workflows' successes in periods around the logical time.

use jiff::ZonedDateTime;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sousa_model::Time;
use sousa_params::Period;

use crate::fields::{Many, Short, Text, schema};

/// One workflow to wait for, or `all` or `any` of several.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "WaitFor")]
pub struct Keys {
    /// Its name. A workflow may wait for itself.
    workflow: Option<Text>,
    /// One of its tasks, instead of the whole of it.
    task: Option<Text>,
    /// By default, this workflow's.
    project: Option<Text>,
    /// Such as today (the default), yesterday, last_3_days, last_week or last_tuesday.
    period: Option<PeriodName>,
    all: Option<Many<Short<Text, WaitFor>>>,
    any: Option<Many<Short<Text, WaitFor>>>,
    /// What a failure of what it waits for does. It goes beside the outermost `workflow`, `all` or `any`.
    on_failure: Option<OnFailure>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
enum OnFailure {
    /// It keeps waiting, so that resuming the failed run releases it.
    Wait,
    Fail,
}

#[derive(Debug, Deserialize)]
#[serde(try_from = "Keys")]
pub struct Wait {
    pub what: WaitFor,
    pub fails_with_upstream: bool,
}

schema!(Wait, |generator| generator.subschema_for::<Keys>());

impl From<Text> for Wait {
    fn from(workflow: Text) -> Wait {
        Wait { what: workflow.into(), fails_with_upstream: false }
    }
}

impl TryFrom<Keys> for Wait {
    type Error = String;

    fn try_from(mut keys: Keys) -> Result<Wait, String> {
        Ok(Wait { fails_with_upstream: keys.on_failure.take() == Some(OnFailure::Fail), what: keys.try_into()? })
    }
}

/// The success of a workflow, or of one of its tasks, in each interval of a period.
#[derive(Debug, PartialEq, Eq)]
pub struct Wanted {
    pub workflow: String,
    pub task: Option<String>,
    pub project: Option<String>,
    pub period: Period,
}

#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
struct PeriodName(Period);

schema!(PeriodName, |generator| generator.subschema_for::<String>());

impl TryFrom<String> for PeriodName {
    type Error = String;

    fn try_from(text: String) -> Result<PeriodName, String> {
        Period::parse(&text).map(PeriodName)
    }
}

#[derive(Debug, Deserialize)]
#[serde(try_from = "Keys")]
pub enum WaitFor {
    One(Wanted),
    All(Vec<WaitFor>),
    Any(Vec<WaitFor>),
}

schema!(WaitFor, |generator| generator.subschema_for::<Keys>());

impl From<Text> for WaitFor {
    fn from(workflow: Text) -> WaitFor {
        WaitFor::One(Wanted { workflow: workflow.0, task: None, project: None, period: Period::Days(0) })
    }
}

impl TryFrom<Keys> for WaitFor {
    type Error = String;

    fn try_from(keys: Keys) -> Result<WaitFor, String> {
        let (text, parts) =
            (|text: Text| text.0, |parts: Vec<Short<Text, WaitFor>>| parts.into_iter().map(|part| part.0).collect());
        match keys {
            Keys { on_failure: Some(_), .. } => {
                Err("`on_failure` is for the whole wait; put it beside the outermost `all` or `any`".into())
            }
            Keys { workflow: Some(workflow), task, project, period, all: None, any: None, .. } => {
                Ok(WaitFor::One(Wanted {
                    workflow: workflow.0,
                    task: task.map(text),
                    project: project.map(text),
                    period: period.map_or(Period::Days(0), |period| period.0),
                }))
            }
            Keys { workflow: None, task: None, project: None, period: None, all, any, .. } => match (all, any) {
                (Some(all), None) if !all.0.is_empty() => Ok(WaitFor::All(parts(all.0))),
                (None, Some(any)) if !any.0.is_empty() => Ok(WaitFor::Any(parts(any.0))),
                _ => {
                    Err("it is not clear what to wait for; give a `workflow`, or one list under `all` or `any`".into())
                }
            },
            _ => Err("it is not clear what to wait for; put `task`, `project` and `period` beside a `workflow`, \
                and `all` or `any` alone"
                .into()),
        }
    }
}

/// What a `wait_for` asks for at one logical time.
#[derive(Debug, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Need<'a, T> {
    All(Vec<Need<'a, T>>),
    Any(Vec<Need<'a, T>>),
    /// A success in every interval.
    #[serde(untagged)]
    One {
        workflow: &'a str,
        task: Option<&'a str>,
        project: Option<&'a str>,
        intervals: Vec<(T, T)>,
    },
}

impl WaitFor {
    pub fn leaves(&self) -> Vec<&Wanted> {
        match self {
            WaitFor::One(wanted) => vec![wanted],
            WaitFor::All(parts) | WaitFor::Any(parts) => parts.iter().flat_map(WaitFor::leaves).collect(),
        }
    }

    /// `show` turns the intervals' ends into what the caller wants.
    pub fn need<T>(&self, logical: &ZonedDateTime, show: &dyn Fn(Time) -> T) -> Result<Need<'_, T>, jiff::Error> {
        Ok(match self {
            WaitFor::All(parts) => {
                Need::All(parts.iter().map(|part| part.need(logical, show)).collect::<Result<_, _>>()?)
            }
            WaitFor::Any(parts) => {
                Need::Any(parts.iter().map(|part| part.need(logical, show)).collect::<Result<_, _>>()?)
            }
            WaitFor::One(Wanted { workflow, task, project, period }) => {
                let intervals =
                    period.intervals(logical)?.into_iter().map(|(start, end)| (show(start), show(end))).collect();
                Need::One { workflow, task: task.as_deref(), project: project.as_deref(), intervals }
            }
        })
    }
}
