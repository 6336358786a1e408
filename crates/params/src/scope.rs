//! Which value a name has.

use std::borrow::Cow;
use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;

use jiff::ZonedDateTime;
use sousa_model::{SECRET_PREFIX, Values, check_param_name, nearest, shorten, units};

use crate::{Error, ErrorKind, Result, Secrets};

/// Parameters may refer to each other this many levels deep.
const MAX_DEPTH: usize = 100;

/// Where a value comes from, strongest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Origin {
    Item,
    Run,
    Task,
    Upstream,
    Parent,
    Workflow,
    Project,
    BuiltIn,
}

impl Origin {
    /// Only what an author wrote in a definition is expanded. Whatever arrives at run time stays text.
    fn is_template(self) -> bool {
        matches!(self, Origin::Task | Origin::Workflow | Origin::Project)
    }
}

/// The values of one origin.
pub trait Layer {
    fn get(&self, name: &str) -> Option<Cow<'_, str>>;
    fn names(&self) -> Vec<String>;

    /// The names to suggest from. Every task may ask, so a very large layer gives only some.
    fn some_names(&self) -> Vec<String> {
        self.names()
    }
}

impl Layer for Values {
    fn get(&self, name: &str) -> Option<Cow<'_, str>> {
        Values::get(self, name).map(Cow::from)
    }

    fn names(&self) -> Vec<String> {
        self.keys().cloned().collect()
    }

    fn some_names(&self) -> Vec<String> {
        self.keys().take(200).cloned().collect()
    }
}

/// All that one task can see. A parameter is worked out when it is first used, and once.
pub struct Scope<'a> {
    pub(crate) time: &'a ZonedDateTime,
    layers: Vec<(Origin, &'a dyn Layer)>,
    limit: usize,
    pub(crate) preview: bool,
    produced: Cell<usize>,
    /// The parameters being worked out, outermost first, each with its layer.
    open: RefCell<Vec<(usize, String)>>,
    known: RefCell<HashMap<(usize, String), Rc<str>>>,
    warnings: RefCell<Vec<Error>>,
    markers: RefCell<Vec<String>>,
    pub(crate) secrets: Secrets<'a>,
    pub(crate) used_secrets: RefCell<Values>,
}

impl<'a> Scope<'a> {
    /// A scope with no values, in which expansion may produce `limit` bytes.
    pub fn new(time: &'a ZonedDateTime, limit: usize) -> Scope<'a> {
        Scope {
            time,
            layers: Vec::new(),
            limit,
            preview: false,
            produced: Cell::new(0),
            open: RefCell::default(),
            known: RefCell::default(),
            warnings: RefCell::default(),
            markers: RefCell::default(),
            secrets: Secrets::Refused,
            used_secrets: RefCell::default(),
        }
    }

    pub fn with(mut self, origin: Origin, layer: &'a dyn Layer) -> Scope<'a> {
        let at = self.layers.partition_point(|(other, _)| *other <= origin);
        self.layers.insert(at, (origin, layer));
        self
    }

    pub fn with_secrets(mut self, secrets: Secrets<'a>) -> Scope<'a> {
        self.secrets = secrets;
        self
    }

    /// For looking ahead of a run: an unknown name, which may yet come from upstream, stays as `${name}`.
    pub fn preview(mut self) -> Scope<'a> {
        self.preview = true;
        self
    }

    pub fn is_preview(&self) -> bool {
        self.preview
    }

    /// Whether this text still holds a name that a real run would have filled in.
    pub fn is_unfinished(&self, text: &str) -> bool {
        self.preview && text.contains("${")
    }

    pub fn get(&self, name: &str) -> Result<Option<Rc<str>>> {
        if name.strip_prefix(SECRET_PREFIX).is_some_and(|rest| check_param_name(&format!("_{rest}")).is_ok()) {
            return self.secret(name).map(Some);
        }
        // `day: ${day}` on a task means the `day` of the layers below it.
        let own = self.open.borrow().last().filter(|(_, open)| open == name).map(|(layer, _)| *layer);
        let found = own.and_then(|own| self.find(name, own + 1)).or_else(|| self.find(name, 0));
        let Some((layer, text)) = found else { return Ok(None) };
        let origin = self.layers[layer].0;
        if !origin.is_template()
            && text.contains("{setValue(")
            && !self.markers.borrow().iter().any(|known| *known == text)
        {
            self.markers.borrow_mut().push(text.to_string());
        }
        if !origin.is_template() || !text.contains(['$', '!']) {
            return self.plain_value(name, &text, origin).map(Some);
        }

        let key = (layer, name.to_owned());
        if let Some(value) = self.known.borrow().get(&key) {
            return Ok(Some(value.clone()));
        }
        self.check_depth(&key)?;
        self.open.borrow_mut().push(key.clone());
        let value = self
            .plain_value(name, &text, origin)
            .and_then(|text| self.expand(&text))
            .map_err(|error| self.located(error));
        self.open.borrow_mut().pop();
        let value: Rc<str> = value?.into();
        self.known.borrow_mut().insert(key, value.clone());
        Ok(Some(value))
    }

    pub fn origin(&self, name: &str) -> Option<Origin> {
        self.find(name, 0).map(|(layer, _)| self.layers[layer].0)
    }

    /// Every name that has a value, built-ins aside.
    pub fn names(&self) -> Vec<String> {
        let own = self.layers.iter().filter(|(origin, _)| *origin != Origin::BuiltIn);
        let mut names: Vec<String> = own.flat_map(|(_, layer)| layer.names()).collect();
        names.sort();
        names.dedup();
        names
    }

    /// The bytes that expansion has produced so far.
    pub fn produced(&self) -> usize {
        self.produced.get()
    }

    /// Counts text that expansion produces, which is what stops a parameter bomb.
    pub fn charge(&self, bytes: usize, fragment: &str) -> Result<()> {
        self.produced.set(self.produced.get().saturating_add(bytes));
        if self.produced.get() <= self.limit {
            return Ok(());
        }
        Err(Error::new(
            ErrorKind::TooLarge,
            fragment,
            format!("parameters expand to more than {}", units::size(self.limit as u64)),
            "repeat them less, or raise the setting limits.workflow_size",
        ))
    }

    pub fn warn(&self, warning: Error) {
        self.warnings.borrow_mut().push(self.located(warning));
    }

    pub fn take_warnings(&self) -> Vec<Error> {
        self.warnings.take()
    }

    /// Deals with a name that must have a value and has none: an error or, in a preview, a warning.
    pub fn missing(&self, name: &str) -> Result<()> {
        let fix = match self.suggest(name) {
            Some(near) => format!("did you mean `${{{near}}}`?"),
            None => "declare it under `params`, pass it with -p, or write `$${…}` for those very characters".into(),
        };
        let fragment = format!("${{{name}}}");
        let error = Error::new(ErrorKind::Unknown, &fragment, format!("`{}` has no value", shorten(&fragment)), fix);
        if !self.preview {
            return Err(error);
        }
        self.warn(error);
        Ok(())
    }

    /// In a preview, doubts a name that is left as text although it is very like a parameter's.
    pub(crate) fn doubt_unexpanded(&self, name: &str) {
        if !self.preview {
            return;
        }
        let fragment = format!("${{{name}}}");
        let stem = name.split([':', '%', '#', '/', '^', ',']).next().unwrap_or(name);
        let fix = match self.suggest(name) {
            _ if self.origin(stem).is_some() => {
                format!("only `${{{stem}}}` itself expands here, so assign it first, or write `${fragment}`")
            }
            Some(near) if near.len().abs_diff(name.len()) <= 1 && !near.eq_ignore_ascii_case(name) => {
                format!("did you mean `${{{near}}}`?")
            }
            _ => return,
        };
        self.warn(Error::new(
            ErrorKind::Unexpanded,
            &fragment,
            format!("`{}` stays as it is written", shorten(&fragment)),
            fix,
        ));
    }

    /// The values used so far that came in at run time and hold a `setValue` marker.
    pub fn take_markers(&self) -> Vec<String> {
        self.markers.take()
    }

    fn suggest(&self, name: &str) -> Option<String> {
        nearest(name, self.layers.iter().flat_map(|(_, layer)| layer.some_names()))
    }

    fn find(&self, name: &str, from: usize) -> Option<(usize, Cow<'a, str>)> {
        self.layers.iter().enumerate().skip(from).find_map(|(at, &(_, layer))| Some((at, layer.get(name)?)))
    }

    fn located(&self, mut error: Error) -> Error {
        if let (None, Some((layer, name))) = (&error.within, self.open.borrow().last()) {
            error.within = Some((self.layers[*layer].0, name.clone()));
        }
        error
    }

    fn check_depth(&self, key: &(usize, String)) -> Result<()> {
        let open = self.open.borrow();
        let fragment = format!("${{{}}}", key.1);
        if let Some(start) = open.iter().position(|open| open == key) {
            let path: Vec<&str> = open[start..].iter().chain([key]).map(|(_, name)| name.as_str()).collect();
            let message = format!("the parameters form a cycle: {}", path.join(" → "));
            return Err(Error::new(ErrorKind::Malformed, &fragment, message, "give one of them a value of its own"));
        }
        if open.len() >= MAX_DEPTH {
            let message = format!("parameters refer to each other more than {MAX_DEPTH} levels deep");
            return Err(Error::new(ErrorKind::Malformed, &fragment, message, "shorten the chain"));
        }
        Ok(())
    }
}
