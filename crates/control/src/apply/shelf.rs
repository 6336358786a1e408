//! A project's workflows and files as they would be after a change, from which definitions are built.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::Path;
use std::sync::Arc;

use sousa_api::{Code, FileContent, Refusal, WorkflowText};
use sousa_model::{Problem, Settings, Severity, Source, StagedFile, Time, Values, counted, nearest, shorten};
use sousa_workflow::{Definition, Files, Given, Named, Outline, stored_path};

/// In a server's definitions a file is called by its workflow's name and this, wherever it was applied from.
const ENDING: &str = ".yaml";

pub fn name_of(source: &Source) -> &str {
    source.path.strip_suffix(ENDING).unwrap_or(&source.path)
}

pub struct Draft {
    pub path: String,
    pub text: Arc<str>,
    /// The workflow that each of its calls means.
    pub links: BTreeMap<String, String>,
    /// Whether it comes with the change.
    pub is_new: bool,
}

pub type Check<'a> = &'a dyn Fn(Named) -> Result<(), (Severity, String)>;

pub struct Shelf<'a> {
    pub drafts: BTreeMap<String, Draft>,
    /// By path. Absent in a rehearsal, which needs none.
    pub files: Option<BTreeMap<String, FileContent>>,
    pub check: Check<'a>,
    pub settings: &'a Settings,
}

/// Built definitions by their workflows' names, and the warnings about the new ones.
pub type Built = (BTreeMap<String, Definition>, Vec<Problem>);

impl Shelf<'_> {
    /// Puts a stored workflow there, unless a new one has its name.
    pub fn keep(&mut self, definition: &Definition) {
        let source = &definition.sources[0];
        let links = source
            .links
            .iter()
            .map(|(reference, &file)| (reference.clone(), name_of(&definition.sources[file]).to_owned()))
            .collect();
        self.drafts.entry(name_of(source).to_owned()).or_insert(Draft {
            path: source.path.clone(),
            text: source.text.clone(),
            links,
            is_new: false,
        });
    }

    /// Gives their names, in their order.
    pub fn add(&mut self, texts: &[WorkflowText]) -> Result<Vec<String>, Refusal> {
        let mut names = Vec::new();
        for WorkflowText { path, text, links, .. } in texts {
            let outline = Outline::of(path, text, self.settings);
            let mut links = links.clone();
            outline.calls.into_iter().for_each(|call| _ = links.entry(call.clone()).or_insert(call));
            if let Some(other) = self.drafts.insert(
                outline.name.clone(),
                Draft { path: path.clone(), text: text.as_str().into(), links, is_new: true },
            ) {
                let sentence = format!(
                    "{} is called `{}` too; give one of them another `name`",
                    other.path,
                    shorten(&outline.name)
                );
                return Err(refusal(vec![Problem::of_file(path, &sentence)]));
            }
            names.push(outline.name);
        }
        Ok(names)
    }

    /// Builds the definitions of these workflows, or reports every mistake in any of them.
    pub fn build(&self, names: impl IntoIterator<Item = String>, params: &Values) -> Result<Built, Refusal> {
        let called: BTreeSet<&String> = self.drafts.values().flat_map(|draft| draft.links.values()).collect();
        let (mut definitions, mut problems, mut seen) = (BTreeMap::new(), Vec::new(), HashSet::new());
        for name in names {
            let given = Given {
                params,
                is_complete: false,
                is_called: called.contains(&name) || !self.drafts[&name].is_new,
                time: Time::now(),
            };
            let loaded =
                Definition::load(&format!("{name}{ENDING}"), &self.drafts[&name].text, self, &given, self.settings);
            for problem in loaded.problems.into_iter().filter(|problem| seen.insert(problem.clone())) {
                let draft = self.draft(&problem.file).filter(|draft| draft.is_new || problem.is_error());
                problems.extend(draft.map(|draft| Problem {
                    file: if draft.is_new { draft.path.clone() } else { format!("{} (on the server)", draft.path) },
                    ..problem
                }));
            }
            match loaded.definition {
                Some(definition) if definition.workflows[0].name != name => problems.push(Problem::of_file(
                    &self.drafts[&name].path,
                    "its name cannot be told from its file; give it a `name`",
                )),
                definition => definitions.extend(definition.map(|definition| (name, definition))),
            }
        }
        if problems.iter().any(Problem::is_error) {
            return Err(refusal(problems));
        }
        Ok((definitions, problems))
    }

    fn draft(&self, path: &str) -> Option<&Draft> {
        self.drafts.get(path.strip_suffix(ENDING)?)
    }
}

fn refusal(problems: Vec<Problem>) -> Refusal {
    let errors = problems.iter().filter(|problem| problem.is_error());
    let first = errors
        .clone()
        .next()
        .map(|first| format!("{}:{}: {}", first.file, first.line, first.message))
        .unwrap_or_default();
    let message = format!("nothing was changed, because of {}, first at {first}", counted(errors.count(), "error"));
    Refusal { problems, ..Code::InvalidWorkflow.because(message).at("workflows") }
}

impl Files for Shelf<'_> {
    fn find(&self, from: &str, reference: &str) -> Result<String, String> {
        let linked = self.draft(from).and_then(|draft| draft.links.get(reference)).map_or(reference, String::as_str);
        let stem = Path::new(linked)
            .extension()
            .filter(|ending| ["yaml", "yml", "json"].iter().any(|known| ending.eq_ignore_ascii_case(known)))
            .and(Path::new(linked).file_stem())
            .and_then(|stem| stem.to_str());
        match [Some(linked), stem].into_iter().flatten().find(|name| self.drafts.contains_key(*name)) {
            Some(name) => Ok(format!("{name}{ENDING}")),
            None => {
                let fix = nearest(linked, self.drafts.keys())
                    .map_or("apply it too, or take this call out".into(), |near| format!("did you mean `{near}`?"));
                Err(format!("the project would have no workflow `{}`; {fix}", shorten(linked)))
            }
        }
    }

    fn read(&self, path: &str) -> Result<String, String> {
        Ok(self.draft(path).map(|draft| draft.text.to_string()).unwrap_or_default())
    }

    fn check(&self, from: &str, name: Named) -> Result<(), (Severity, String)> {
        if self.draft(from).is_some_and(|draft| draft.is_new) { (self.check)(name) } else { Ok(()) }
    }

    /// From the workflow's own folder, or else from the top of the project.
    fn stage(&self, from: &str, name: &str) -> Result<Vec<StagedFile>, String> {
        let Some(files) = &self.files else { return Ok(Vec::new()) };
        let own = stored_path(from.strip_suffix(ENDING).unwrap_or(from), name);
        for path in [&*own, name].into_iter().filter(|path| !path.is_empty()) {
            let below = files.range(format!("{path}/")..format!("{path}0")).map(|(_, file)| file);
            let staged = |file: &FileContent| StagedFile {
                name: format!("{name}{}", &file.path[path.len()..]),
                path: file.path.clone(),
                digest: file.digest.clone(),
                executable: file.executable,
            };
            let found: Vec<StagedFile> = files.get(path).into_iter().chain(below).map(staged).collect();
            if !found.is_empty() {
                return Ok(found);
            }
        }
        Err(format!(
            "there would be no file `{}` beside the workflow or in the project; put it there, \
                or take it out of `files`",
            shorten(name)
        ))
    }
}
