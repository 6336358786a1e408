use std::io::{self, Write};

use anyhow::Result;
use sousa_model::Time;
use sousa_params::{ErrorKind, Origin, Scope, TimeParams, moment};

use crate::arguments::{Moment, Params};
use crate::setup::Setup;
use crate::text;

pub fn eval(setup: &Setup, text: &str, at: &Moment, params: &Params) -> Result<()> {
    let ((time, zone, _), params) = (at.resolve(None)?, setup.params(params)?);
    let logical = moment::in_zone(time, &zone);
    let built_in = TimeParams { logical: &logical, clock: Time::now() };
    let scope = Scope::new(&logical, setup.settings.max_workflow_size)
        .with(Origin::Run, &params)
        .with(Origin::BuiltIn, &built_in)
        .preview();
    let expanded = scope.expand(text)?;
    for warning in scope.take_warnings() {
        if warning.kind == ErrorKind::Malformed {
            return Err(warning.into());
        }
        text::warn(&warning.to_string());
    }
    Ok(writeln!(io::stdout(), "{expanded}")?)
}
