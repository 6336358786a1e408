//! Runs a shell or Python script.

use std::ffi::OsString;
use std::io::{self, PipeReader, PipeWriter};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};

use rustix::fs::{OFlags, fcntl_setfl};
use sousa_model::{End, EnvPart, Language, Launch, Outcome, Script, Time, Values, Variable, Work};

use super::log::{Log, note};
use super::outputs::Outputs;
use super::processes::Identity;
use super::spool::{Record, Start};
use super::tree::{Cause, Watch};
use super::{Ending, Supervisor, ending, not_started, stage, stopped, timed_out};
use crate::Assignment;

/// How much of the variables is also exported. The kernel refuses to start a program whose environment is much larger.
const EXPORTED_BYTES: usize = 100 * 1024;

/// A script's files. None of it goes into the argument list, where `ps` would show it and `pkill -f` would match it.
struct Files {
    script: PathBuf,
    variables: Option<PathBuf>,
    setup: Option<PathBuf>,
    output: PathBuf,
}

impl Files {
    fn of(assignment: &Assignment, script: &Script) -> Files {
        let beside = |ending| {
            assignment.stage().map_or(&*assignment.record, |stage| Path::new(&stage.folder)).with_extension(ending)
        };
        let variables = (!script.variables.is_empty()).then(|| beside("variables"));
        Files {
            script: beside(if script.language == Language::Shell { "sh" } else { "py" }),
            variables,
            setup: script.setup.as_ref().map(|_| beside("setup")),
            output: beside("output"),
        }
    }

    fn write(&self, script: &Script) -> io::Result<()> {
        if let Some((path, setup)) = self.setup.as_ref().zip(script.setup.as_ref()) {
            // What it sources must not take the task's command for its own arguments.
            std::fs::write(
                path,
                format!("sousa_command=(\"$@\"); set --; set -ae; {setup}\n\nexec \"${{sousa_command[@]}}\"\n"),
            )?;
        }
        let Some(path) = &self.variables else { return std::fs::write(&self.script, &script.text) };
        std::fs::write(path, assignments(&script.variables))?;
        // On the script's first line, so that the shell's line numbers stay the author's.
        std::fs::write(&self.script, format!(". {}; {}", quote(&path.to_string_lossy()), script.text))
    }
}

pub fn remove_files(assignment: &Assignment) {
    if let Some(Ok(Launch { work: Work::Script(script), .. })) = &assignment.launch {
        let Files { script, variables, setup, output } = Files::of(assignment, script);
        // Whatever is left goes with the run's whole spool.
        [Some(script), variables, setup, Some(output)]
            .into_iter()
            .flatten()
            .for_each(|path| _ = std::fs::remove_file(path));
    }
}

impl Supervisor {
    pub(super) fn run_script(
        &mut self,
        script: &Script,
        &Launch { timeout, ref secrets, .. }: &Launch,
        assignment: &Assignment,
        (record, start): (&mut Record, Start),
        (pipe, writer): (PipeReader, PipeWriter),
        mut log: Log,
    ) -> io::Result<Ending> {
        let files = Files::of(assignment, script);
        if let Err(reason) = stage::prepare(assignment, script, &mut self.handles, &mut self.spare) {
            return Ok(ending(Outcome::Failed, reason));
        }
        if let Err(error) = files.write(script) {
            return Ok(not_started(&error));
        }
        let mut command = match command(script, &files, &start, self.environment.as_deref()) {
            Ok(command) => command,
            Err(reason) => return Ok(ending(Outcome::Refused, reason)),
        };
        fcntl_setfl(&pipe, OFlags::NONBLOCK)?;
        // In a group of its own, so that a script's `kill 0` does not reach its supervisor.
        let main =
            match command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer).process_group(0).spawn() {
                Ok(child) => child.id(),
                Err(error) => return Ok(ending(Outcome::Failed, spawn_failure(script, &error))),
            };

        // It may drop its tag and its pipe. Without this line it is still found unless it does.
        let _ = record.start(&Start { main: Identity::of(main).ok(), ..start });

        let mut outputs = Outputs::new(&self.settings, &script.quoted_markers);
        let watch = Watch {
            main,
            timeout,
            grace: self.settings.stop_grace,
            pipe,
            buffer: &mut self.buffer,
            inbox: &mut self.inbox,
        };
        let watched = watch.run(&mut |bytes| {
            log.write(bytes);
            outputs.scan(bytes);
        })?;
        // It holds the pipe's writing end open.
        drop(command);

        let (mut end, outputs) = match watched.cause {
            Cause::Stopped => stopped(),
            Cause::TimedOut(limit) => timed_out(limit),
            Cause::Exited(status) => exited(status, || {
                let outputs = outputs.finish(&files.output, secrets)?;
                stage::keep_artifacts(assignment, script, secrets, &self.handles).map(|()| outputs)
            }),
        };
        end.usage = Some(watched.usage);
        if watched.left_processes {
            note(&mut end, "left processes running, which were ended");
        }
        log.close(&mut end);
        Ok((end, outputs))
    }
}

fn command(
    script: &Script,
    files: &Files,
    start: &Start,
    environment: Option<&[(String, String)]>,
) -> Result<Command, String> {
    let (program, options) = script.command.split_first().ok_or("has no interpreter")?;
    let folder = Path::new(&script.folder);
    let program = if program.contains('/') { folder.join(program) } else { program.into() };
    let mut command = Command::new(files.setup.as_ref().map_or(&*program, |_| Path::new("bash")));
    command.args(files.setup.iter().flat_map(|setup| [setup, &program]));
    if let Some(environment) = environment {
        command.env_clear().envs(environment.iter().cloned());
    }
    let inherited = |name: &str| match environment {
        Some(environment) => environment.iter().find(|(own, _)| own == name).map(|(_, value)| value.into()),
        None => std::env::var_os(name),
    };
    command.args(options).arg(&files.script).current_dir(folder);
    command.env("PWD", folder).env("SOUSA_OUTPUT", &files.output).env("SOUSA_ATTEMPT", &start.tag);
    let mut python_path = inherited("PYTHONPATH");
    for (name, parts) in &script.env {
        let part = |part: &EnvPart| match part {
            EnvPart::Text(text) => Ok(OsString::from(text)),
            EnvPart::Inherited(other) => inherited(other).or((other == name).then(OsString::new)).ok_or_else(|| {
                format!(
                    "has `${{{other}}}` under `env`, which is neither a parameter nor an environment \
                    variable; set one of them"
                )
            }),
        };
        let value: OsString = parts.iter().map(part).collect::<Result<_, _>>()?;
        command.env(name, &value);
        if name == "PYTHONPATH" {
            python_path = Some(value);
        }
    }
    if script.language == Language::Python {
        // As if the script lay beside the workflow file, whose neighbours it can then import.
        let parts = [Some(folder.as_os_str()), python_path.as_deref()];
        command.env("PYTHONPATH", parts.into_iter().flatten().collect::<Vec<_>>().join(":".as_ref()));
    }
    Ok(command)
}

fn spawn_failure(script: &Script, error: &io::Error) -> String {
    let (program, folder) = (&script.command[0], &script.folder);
    match error.kind() {
        io::ErrorKind::NotFound if !Path::new(folder).is_dir() => {
            format!("could not start, as its folder {folder} is gone; put it back")
        }
        io::ErrorKind::NotFound if script.env.iter().any(|(name, _)| name == "PATH") => {
            format!("could not start, as there is no `{program}` on the PATH of its `env`; end that with `:${{PATH}}`")
        }
        io::ErrorKind::NotFound => {
            format!("could not start, as there is no `{program}`; install it, or name another `interpreter`")
        }
        io::ErrorKind::ArgumentListTooLong => {
            "could not start, as its `env` is too large; read the value as a parameter".into()
        }
        _ => format!("could not start `{program}`: {error}"),
    }
}

fn exited(status: ExitStatus, outputs: impl FnOnce() -> Result<Values, String>) -> Ending {
    let (end, outputs) = match (status.code(), status.signal()) {
        (Some(0), _) => match outputs() {
            Ok(outputs) => (End::new(Time::now(), Outcome::Succeeded, None), outputs),
            Err(reason) => ending(Outcome::Failed, reason),
        },
        (Some(141), _) => ending(
            Outcome::Failed,
            "exited with code 141, as when `head` cuts a pipe short; end that line with `|| true`",
        ),
        (Some(code), _) => ending(Outcome::Failed, format!("exited with code {code}")),
        (None, signal) => {
            let name = signal.and_then(signal_hook::low_level::signal_name);
            ending(Outcome::Failed, format!("was killed by {}", name.unwrap_or("a signal")))
        }
    };
    (End { exit_code: status.code(), ..end }, outputs)
}

fn assignments(variables: &[Variable]) -> String {
    let mut room = EXPORTED_BYTES;
    let assign = |Variable { name, value }: &Variable| {
        let left = room.checked_sub(name.len() + value.len());
        room = left.unwrap_or(room);
        format!("{}{name}={}\n", if left.is_some() { "export " } else { "" }, quote(value))
    };
    variables.iter().map(assign).collect()
}

/// Between single quotes every shell takes each character as it is.
fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}
