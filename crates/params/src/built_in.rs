use std::borrow::Cow;

use jiff::ZonedDateTime;
use sousa_model::Time;

use crate::Layer;

/// The built-in parameters that tell the time.
pub struct TimeParams<'a> {
    pub logical: &'a ZonedDateTime,
    /// When the attempt started. Only `currentTimeMillis` reads it.
    pub clock: Time,
}

impl Layer for TimeParams<'_> {
    fn get(&self, name: &str) -> Option<Cow<'_, str>> {
        let value = match name {
            "system.biz.date" => self.logical.date().yesterday().ok()?.strftime("%Y%m%d").to_string(),
            "system.biz.curdate" => self.logical.strftime("%Y%m%d").to_string(),
            "system.datetime" => self.logical.strftime("%Y%m%d%H%M%S").to_string(),
            "currentTimeMillis" => (self.clock.0 / 1000).to_string(),
            _ => return None,
        };
        Some(value.into())
    }

    fn names(&self) -> Vec<String> {
        ["system.biz.date", "system.biz.curdate", "system.datetime", "currentTimeMillis"].map(String::from).into()
    }
}
