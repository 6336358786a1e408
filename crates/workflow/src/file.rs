//! The keys of a workflow file. Their doc comments are the descriptions in the JSON Schema.

use std::time;

use indexmap::IndexMap;
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, json_schema};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use crate::fields::{Duration, EnvName, Many, Params, Relative, Short, Text, schema};
use crate::for_each::{ForEach, List};
use crate::tasks::{Http, Python, Shell, Sql, Wait};
use crate::{Alerts, Deadline, Overlap, Schedule};

/// The JSON Schema of a workflow file.
pub fn schema() -> serde_json::Value {
    // Draft 7 is the newest that every YAML editor reads.
    SchemaSettings::draft07().into_generator().into_root_schema_for::<WorkflowFile>().to_value()
}

pub type Env = IndexMap<EnvName, Text>;

/// A graph of tasks, with parameters.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "sousa workflow")]
pub struct WorkflowFile {
    /// Where an editor finds this schema.
    #[serde(rename = "$schema")]
    pub _schema: Option<String>,
    /// By default, the file's name without its ending.
    pub name: Option<Text>,
    pub description: Option<Text>,
    /// The zone of its time parameters, such as Asia/Shanghai. By default the caller's, or this machine's.
    pub timezone: Option<Zone>,
    /// When a server starts it. `sousa run` starts it at once, and reads only the zone here.
    pub schedule: Option<Short<crate::schedule::Cron, Schedule>>,
    /// The business calendar of ${system.previous_working_day}. By default its schedule's.
    pub calendar: Option<Text>,
    /// What a server does with a run while another of this workflow has not ended.
    pub overlap: Option<Overlap>,
    /// When a run must have succeeded: a time of day such as "08:00", or a duration after its logical time.
    pub deadline: Option<Deadline>,
    /// Who is told of what. By default the project's recipients, of all but successes.
    pub alerts: Option<Many<Short<Text, Alerts>>>,
    /// Values that every task can read as ${name}. They may refer to each other and to time.
    pub params: Option<Params>,
    /// What its tasks have unless they say otherwise.
    pub defaults: Option<Defaults>,
    /// How long the whole run may take.
    pub timeout: Option<Short<Limit, Timeout>>,
    /// What a failed task does to the other branches.
    pub on_failure: Option<OnFailure>,
    /// The tasks, by name. A name is any text.
    #[serde(rename = "tasks")]
    pub _tasks: Tasks,
}

/// Tasks are decoded one by one, so that a mistake in one does not have all of them read again.
#[derive(Deserialize)]
#[serde(transparent)]
pub struct Tasks(IgnoredAny);

schema!(Tasks, |generator| {
    json_schema!({"type": "object", "minProperties": 1, "additionalProperties": generator.subschema_for::<TaskFile>()})
});

#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq)]
#[serde(try_from = "String")]
#[schemars(inline)]
pub struct Zone(pub String);

impl TryFrom<String> for Zone {
    type Error = String;

    fn try_from(name: String) -> Result<Zone, String> {
        sousa_params::moment::zone(&name).map(|zone| Zone(zone.iana_name().unwrap_or(&name).to_owned()))
    }
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Defaults {
    pub priority: Option<Priority>,
    pub retries: Option<u32>,
    pub retry_interval: Option<Duration>,
    pub timeout: Option<Short<Limit, Timeout>>,
    pub pool: Option<Text>,
    pub worker_group: Option<Text>,
    pub environment: Option<Text>,
    /// A task's own `env` adds to these.
    pub env: Option<Env>,
}

/// One node of the graph. It has exactly one of `shell`, `python`, `http`, `sql`, `workflow` and `wait_for`.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Task", extend("oneOf" = crate::tasks::KEYS.map(|key| serde_json::json!({"required": [key]}))))]
pub struct TaskFile {
    /// A script for bash, which stops at the first line that fails.
    pub shell: Option<Short<Text, Shell>>,
    /// A Python script.
    pub python: Option<Short<Text, Python>>,
    /// An HTTP request.
    pub http: Option<Short<Text, Http>>,
    /// Statements for a database.
    pub sql: Option<Box<Sql>>,
    /// Another workflow, by its file or its name. It gets this run's logical time and parameters.
    pub workflow: Option<Text>,
    /// The success of other workflows in a period. `sousa run` passes it over.
    pub wait_for: Option<Short<Text, Wait>>,
    pub description: Option<Text>,
    /// The tasks that must end first.
    pub after: Option<Many<Text>>,
    /// Runs only if this holds, as in `rows > 0 && mode == 'full'` or `failed('load')`.
    pub when: Option<Text>,
    /// Runs once for each item of a list, which it reads as ${item}.
    pub for_each: Option<Short<List, ForEach>>,
    /// With false the task is passed over, and the tasks after it wait for those before it.
    pub enabled: Option<bool>,
    /// Who gets a free slot first. Among equals, whoever was ready first.
    pub priority: Option<Priority>,
    /// How often it is tried again after a failure. Setting it says that the task is safe to run twice.
    pub retries: Option<u32>,
    /// The wait before each retry; 1s by default.
    pub retry_interval: Option<Duration>,
    /// How long one attempt may take.
    pub timeout: Option<Short<Limit, Timeout>>,
    /// Values for this task alone. Only a run's own parameters are stronger.
    pub params: Option<Params>,
    /// Environment variables of its script.
    pub env: Option<Env>,
    /// On a server, the project's named variables and set-up script that it starts with.
    pub environment: Option<Text>,
    /// On a server, the files and folders that are put into its folder, by their paths from this file.
    pub files: Option<Many<Relative>>,
    /// On a server, the files, folders and patterns that it leaves to the tasks after it.
    pub artifacts: Option<Many<Relative>>,
    /// On a server, the pool whose slots it shares with other workflows.
    pub pool: Option<Text>,
    /// On a server, the group of workers that may take it.
    pub worker_group: Option<Text>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Priority {
    Highest,
    High,
    #[default]
    Medium,
    Low,
    Lowest,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OnFailure {
    /// They finish, and then the run fails.
    #[default]
    Continue,
    /// They are stopped.
    Stop,
}

/// A duration above zero, or `none`.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(try_from = "String")]
pub struct Limit(Option<time::Duration>);

impl TryFrom<String> for Limit {
    type Error = String;

    fn try_from(text: String) -> Result<Limit, String> {
        if text.eq_ignore_ascii_case("none") {
            return Ok(Limit(None));
        }
        match Duration::try_from(text)?.0 {
            time::Duration::ZERO => Err("a timeout of zero would end it at once; for no limit, write `none`".into()),
            limit => Ok(Limit(Some(limit))),
        }
    }
}

schema!(Limit, |_| json_schema!({"type": "string", "examples": ["30m", "none"]}));

#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Timeout {
    /// After this long it is stopped, and fails.
    fail: Limit,
    /// After this long there is a warning, and it goes on.
    warn: Limit,
}

impl Timeout {
    pub fn fail(&self) -> Option<time::Duration> {
        self.fail.0
    }

    pub fn warn(&self) -> Option<time::Duration> {
        self.warn.0
    }
}

impl From<Limit> for Timeout {
    fn from(fail: Limit) -> Timeout {
        Timeout { fail, warn: Limit(None) }
    }
}
