use std::io;

use anyhow::Result;
use sousa_api::Setting;

use crate::client::Client;
use crate::setup::Setup;
use crate::text;

pub fn config(setup: &Setup) -> Result<()> {
    let settings: Vec<Setting> = match Client::find(setup)? {
        Some(client) => {
            client.announce(None);
            client.get("/settings", &())?
        }
        None => {
            text::say(&format!("SOUSA_HOME is {}", setup.home.path().display()));
            setup.shown()
        }
    };
    let rows =
        settings.into_iter().map(|setting| vec![setting.key, setting.value, setting.origin, setting.description]);
    Ok(text::table(
        &mut io::stdout(),
        &[text::heading(["SETTING", "VALUE", "FROM", "MEANING"])].into_iter().chain(rows).collect::<Vec<_>>(),
    )?)
}
