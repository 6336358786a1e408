//! `alerts`: who is told of what.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::fields::{Many, Text};

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Alerts {
    /// Channels by name, and mail addresses.
    to: Many<Text>,
    /// By default, all but success.
    events: Option<Many<Occasion>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema, strum::IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Occasion {
    Failure,
    Timeout,
    Deadline,
    Success,
}

impl Occasion {
    pub fn is_told_by_default(self) -> bool {
        self != Occasion::Success
    }
}

impl From<Text> for Alerts {
    fn from(to: Text) -> Alerts {
        Alerts { to: Many(vec![to]), events: None }
    }
}

impl Alerts {
    pub fn recipients(&self) -> impl Iterator<Item = &str> {
        self.to.0.iter().map(|name| name.0.trim())
    }

    pub fn covers(&self, occasion: Occasion) -> bool {
        self.events.as_ref().map_or(occasion.is_told_by_default(), |events| events.0.contains(&occasion))
    }
}
