use std::io;

use anyhow::Result;
use sousa_model::settings::DECLARATIONS;

use crate::setup::Setup;
use crate::text;

pub fn config(setup: &Setup) -> Result<()> {
    let mut rows = vec![text::heading(["SETTING", "VALUE", "FROM", "MEANING"])];
    for declaration in DECLARATIONS {
        let given = setup.given.iter().rfind(|(key, ..)| key == declaration.key);
        let (value, origin) = given.map_or((declaration.default, "default"), |(_, value, origin)| (value, origin));
        rows.push([declaration.key, value, origin, declaration.description].map(String::from).into());
    }
    text::say(&format!("SOUSA_HOME is {}", setup.home.path().display()));
    Ok(text::table(&mut io::stdout(), &rows)?)
}
