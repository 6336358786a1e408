use std::io::{self, IsTerminal};

use anyhow::Result;
use tracing_appender::non_blocking::NonBlockingBuilder;

use crate::setup::{Setup, without_password};

pub fn serve(mut setup: Setup, listen: Option<String>, database: Option<String>) -> Result<()> {
    // A reader that stalls loses lines, and does not hold the scheduler up.
    let (writer, _flushes) = NonBlockingBuilder::default().buffered_lines_limit(16_384).finish(io::stderr());
    let log = tracing_subscriber::fmt().with_writer(writer).with_target(false).with_max_level(tracing::Level::INFO);
    if io::stderr().is_terminal() {
        log.init()
    } else {
        log.json().flatten_event(true).init()
    }
    if database.as_ref().is_some_and(|url| without_password(url) != *url) {
        tracing::warn!("every account here can read the password in --database; set SOUSA_DATABASE instead");
    }
    setup.set("listen", listen)?;
    setup.set("database", database)?;
    let shown = setup.shown();
    Ok(sousa_server::serve(setup.home, setup.settings, shown)?)
}
