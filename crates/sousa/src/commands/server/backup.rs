//! `backup` and `restore`, through a server if one runs and otherwise on the store.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use reqwest::Method;
use sousa_api::{RestoreQuery, Restored};
use sousa_model::units;
use sousa_store::Backup;

use crate::client::Client;
use crate::setup::Setup;
use crate::text;

pub fn backup(setup: &Setup, path: &Path) -> Result<()> {
    ensure!(!path.exists() || path.is_file(), "{} is not a file; name one, such as sousa.tar", path.display());
    let unwritable = || format!("cannot write {}", path.display());
    // Only its owner can read it, and an earlier backup is replaced only by a whole one.
    let mut file = tempfile::NamedTempFile::new_in(std::path::absolute(path)?.parent().unwrap_or(path))
        .with_context(unwritable)?;
    match Client::find(setup)? {
        Some(client) => {
            client.announce(None);
            client
                .send(client.request(Method::GET, "/backup"))?
                .copy_to(&mut file)
                .context("the backup was cut short, and is not kept; check the space here and the server's log")?;
        }
        None => {
            ensure!(
                setup.settings.database.is_some() || setup.home.database().exists(),
                "nothing is stored in {}; set SOUSA_HOME, or SOUSA_DATABASE",
                setup.home.path().display()
            );
            setup.store()?.back_up(&mut file)?;
        }
    }
    file.as_file().sync_all().with_context(unwritable)?;
    let size = file.persist(path).with_context(unwritable)?.metadata()?.len();
    Ok(writeln!(
        io::stdout(),
        "Wrote {} to {}. It holds the key to the secrets, so keep it as you would those.",
        units::size(size),
        path.display()
    )?)
}

pub fn restore(setup: &Setup, path: &Path, replace: bool) -> Result<()> {
    let file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
    let notes = match Client::find(setup)? {
        Some(client) => {
            client.announce(None);
            client
                .json::<Restored>(
                    client.request(Method::PUT, "/backup").query(&RestoreQuery { replace: Some(replace) }).body(file),
                )?
                .notes
        }
        None => {
            let store = setup.store()?;
            ensure!(store.lead()?, "a server is using this database; restore through it, or stop it first");
            text::say(&format!("In {}", setup.home.path().display()));
            sousa_control::restore(&store, Backup::unpack(store.home(), file)?, replace)?
        }
    };
    Ok(writeln!(
        io::stdout(),
        "{}",
        [vec![format!("Restored {}. Its users, tokens and audit log hold from now on.", path.display())], notes]
            .concat()
            .join("\n")
    )?)
}
