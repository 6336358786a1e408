//! Workflow files on this machine's disk, and how their problems are shown.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use anyhow::{Result, anyhow};
use sousa_model::{Problem, Settings, Severity, Time, Values, nearest, units};
use sousa_workflow::{Definition, Files, Given, Loaded, Outline};

const ENDINGS: [&str; 3] = ["yaml", "yml", "json"];

/// Reads at most `limit` bytes of UTF-8. The error says what to do.
pub fn read_text(path: &Path, limit: usize) -> Result<String, String> {
    let (name, mut bytes) = (path.display(), Vec::new());
    File::open(path).and_then(|file| file.take((limit as u64).saturating_add(1)).read_to_end(&mut bytes)).map_err(
        |error| match error.kind() {
            io::ErrorKind::NotFound => format!("there is no file {name}; check the path"),
            io::ErrorKind::IsADirectory => format!("{name} is a folder; name a file in it"),
            _ => format!("cannot read {name}: {error}; check its permissions"),
        },
    )?;
    if bytes.len() > limit {
        return Err(format!(
            "{name} is larger than {}; split it, or raise the setting limits.workflow_size",
            units::size(limit as u64)
        ));
    }
    String::from_utf8(bytes).map_err(|error| {
        let line =
            1 + error.as_bytes()[..error.utf8_error().valid_up_to()].iter().filter(|&&byte| byte == b'\n').count();
        format!("{name} is not UTF-8 text, from line {line}; save it as UTF-8")
    })
}

/// A file's path from the root. Only its folder is resolved, so that a link's tasks start where the link is.
pub fn locate(path: &Path) -> Result<String, String> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let whole =
        folder.canonicalize().map_err(|error| format!("cannot reach {}: {error}; check the path", folder.display()))?;
    let whole = whole.join(path.file_name().unwrap_or_default());
    whole.to_str().map(String::from).ok_or_else(|| format!("the path {} is not UTF-8; rename it", whole.display()))
}

pub fn load(path: &Path, params: &Values, is_complete: bool, settings: &Settings) -> Result<Loaded> {
    let text = read_text(path, settings.max_workflow_size).map_err(|error| anyhow!(error))?;
    let given = Given { params, is_complete, is_called: false, time: Time::now() };
    Ok(Definition::load(&locate(path).map_err(|error| anyhow!(error))?, &text, &Disk(settings), &given, settings))
}

/// Loads a workflow that is to be used. Its problems are printed, and an error among them ends the program.
pub fn load_sound(path: &Path, params: &Values, is_complete: bool, settings: &Settings) -> Result<Definition> {
    let Loaded { definition, problems } = load(path, params, is_complete, settings)?;
    print_problems(&problems);
    definition.ok_or(crate::Exit(crate::BAD_INPUT).into())
}

/// A parameter that no file mentions is most likely misspelt, and the run would go ahead on the default.
pub fn warn_of_unused(params: &Values, definition: &Definition) {
    let declared = || {
        let tasks = definition.workflows.iter().flat_map(|workflow| &workflow.tasks).map(|task| &task.params);
        definition.workflows.iter().map(|workflow| &workflow.params).chain(tasks).flat_map(Values::keys)
    };
    for name in
        params.keys().take(100).filter(|name| !definition.sources.iter().any(|source| source.text.contains(*name)))
    {
        let near = nearest(name, declared()).map_or(String::new(), |near| format!("; did you mean `{near}`?"));
        crate::text::warn(&format!("the workflow does not mention the parameter `{name}`{near}"));
    }
}

pub fn is_workflow_file(path: &Path) -> bool {
    path.extension().is_some_and(|own| ENDINGS.iter().any(|ending| own.eq_ignore_ascii_case(ending)))
}

pub struct Disk<'a>(pub &'a Settings);

impl Files for Disk<'_> {
    /// A path from the caller's folder or else, in that folder, the workflow with that name.
    fn find(&self, from: &str, reference: &str) -> Result<String, String> {
        let folder = Path::new(from).parent().unwrap_or(Path::new("/"));

        if is_workflow_file(Path::new(reference)) && folder.join(reference).is_file() {
            return locate(&folder.join(reference));
        }
        let named = ENDINGS.iter().map(|ending| folder.join(format!("{reference}.{ending}")));
        let mut found: Vec<PathBuf> = named.filter(|path| path.is_file()).collect();
        let mut known = Vec::new();
        if found.is_empty() {
            let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
            for path in entries.map(|entry| entry.path()).filter(|path| is_workflow_file(path) && path.is_file()) {
                let name = read_text(&path, self.0.max_workflow_size)
                    .ok()
                    .map(|text| Outline::of(&path.to_string_lossy(), &text, self.0));
                let name = name.filter(|outline| outline.is_workflow).map(|outline| outline.name);
                found.extend((name.as_deref() == Some(reference)).then(|| path.clone()));
                known.extend(name.into_iter().chain(path.file_name().map(|name| name.to_string_lossy().into_owned())));
            }
        }
        found.sort();
        known.sort();
        match (&found[..], nearest(reference, &known)) {
            ([only], _) => locate(only),
            ([one, other, ..], _) => {
                Err(format!("`{reference}` is both {} and {}; name the file", shown(one), shown(other)))
            }
            ([], Some(near)) => Err(format!("there is no workflow `{reference}`; did you mean `{near}`?")),
            ([], None) => Err(format!(
                "there is no workflow `{reference}` in {}; give its file's path from there",
                folder.display()
            )),
        }
    }

    fn read(&self, path: &str) -> Result<String, String> {
        read_text(Path::new(path), self.0.max_workflow_size)
    }
}

/// A path as short as it can be from here.
pub fn shown(path: impl AsRef<Path>) -> String {
    let here = std::env::current_dir().unwrap_or_default();
    path.as_ref().strip_prefix(here).unwrap_or(path.as_ref()).display().to_string()
}

pub fn print_problems(problems: &[Problem]) {
    let renderer = if console::colors_enabled_stderr() { Renderer::styled() } else { Renderer::plain() };
    for Problem { severity, file, line, column, message, fix, excerpt: text, span } in problems {
        let level = if *severity == Severity::Error { Level::ERROR } else { Level::WARNING };
        // The place is in the title, where editors find it: of a long line, the snippet holds only a part.
        let title = format!("{}:{line}:{column}: {message}", shown(file));
        let span = text.floor_char_boundary(span.start)..text.floor_char_boundary(span.end.max(span.start));
        let snippet = Snippet::source(text).line_start(*line).annotation(AnnotationKind::Primary.span(span));
        let report = [level.primary_title(title).element(snippet).element(Level::HELP.message(fix))];
        let _ = writeln!(io::stderr(), "{}\n", renderer.render(&report));
    }
}
