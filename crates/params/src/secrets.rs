//! `${secret.name}`. A secret's value exists only while a launch is made, so nothing that is stored can hold it.

use std::rc::Rc;

use sousa_model::sql::datasource_key;
use sousa_model::{SECRET_PREFIX, Values, nearest, secret_variable, shorten};

use crate::{Error, ErrorKind, Origin, Result, Scope};

/// Masking a shorter one would give it away, and blot out much else.
pub const SHORTEST_SECRET: usize = 4;
/// Stands on both sides of a secret's name in a value that is stored for a sub-workflow.
const MARK: char = '\0';

/// What a scope does with a secret.
#[derive(Clone, Copy)]
pub enum Secrets<'a> {
    /// The result would be stored or shown, as that of `when` or `for_each` is.
    Refused,
    /// It is left as a mark, for the sub-workflow's own launches to fill in.
    Deferred,
    /// The values, by the variables that [`secret_variable`] names.
    Given(&'a Values),
    /// The same, from a server's project.
    Stored(&'a Values),
}

impl Scope<'_> {
    pub(crate) fn secret(&self, name: &str) -> Result<Rc<str>> {
        let written = format!("${{{name}}}");
        let refuse = |message: &str, fix: String| {
            Err(Error::new(ErrorKind::NoSecret, &written, format!("`{written}` {message}"), fix))
        };
        let variable = secret_variable(&name[SECRET_PREFIX.len()..]);
        let value = match self.secrets {
            Secrets::Refused => {
                return refuse(
                    "cannot be used here, where it would be stored",
                    "use it in a script or a request".into(),
                );
            }
            _ if self.preview => &written,
            Secrets::Deferred => return Ok(format!("{MARK}{name}{MARK}").into()),
            Secrets::Given(values) | Secrets::Stored(values) => match values.get(&variable) {
                Some(value) if value.trim().len() >= SHORTEST_SECRET => value,
                Some(_) => {
                    return refuse(
                        "is too short to be masked",
                        format!("give {variable} at least {SHORTEST_SECRET} characters"),
                    );
                }
                None if matches!(self.secrets, Secrets::Stored(_)) => {
                    return refuse("is not set", format!("run `sousa secret set {}`", &name[SECRET_PREFIX.len()..]));
                }
                None => return refuse("is not set", format!("set the environment variable {variable}")),
            },
        };
        self.used_secrets.borrow_mut().insert(variable, value.clone());
        Ok(value.as_str().into())
    }

    /// The URL of a named datasource, which only a real launch is given.
    pub fn datasource(&self, name: &str) -> Result<Option<&str>> {
        let (Secrets::Given(values) | Secrets::Stored(values)) = self.secrets else { return Ok(None) };
        let known = values.keys().filter_map(|key| key.strip_prefix(&datasource_key("")));
        let missing = || no_datasource(name, known, matches!(self.secrets, Secrets::Stored(_)));
        values.get(&datasource_key(name)).map(|url| Some(url.as_str())).ok_or_else(missing)
    }

    /// A value that is not expanded, with the secrets that a caller deferred filled in.
    pub(crate) fn plain_value(&self, name: &str, text: &str, origin: Origin) -> Result<Rc<str>> {
        match (origin, self.secrets) {
            _ if !text.contains(MARK) => Ok(text.into()),
            (Origin::Parent, _) => {
                let part = |(at, part): (usize, &str)| {
                    if at % 2 == 1 && part.starts_with(SECRET_PREFIX) { self.secret(part) } else { Ok(part.into()) }
                };
                Ok(text.split(MARK).enumerate().map(part).collect::<Result<Vec<Rc<str>>>>()?.concat().into())
            }
            // It could pass for a mark.
            (_, Secrets::Deferred) => Err(Error::new(
                ErrorKind::Refused,
                name,
                format!("the value of `{name}` holds a NUL character"),
                "pass it in a file",
            )),
            _ => Ok(text.into()),
        }
    }

    /// The secrets used so far, by their variables.
    pub fn used_secrets(&self) -> Values {
        self.used_secrets.borrow().clone()
    }
}

pub fn no_datasource<'a>(name: &str, known: impl Iterator<Item = &'a str>, is_on_server: bool) -> Error {
    let (whose, add) = match is_on_server {
        true => ("the project has", "an administrator can `sousa datasource add` or `grant` it"),
        false => ("there is", "add it with `sousa datasource add`, or give its URL"),
    };
    let fix = nearest(name, known).map_or(add.into(), |near| format!("did you mean `{near}`?"));
    Error::new(ErrorKind::NoSecret, name, format!("{whose} no datasource `{}`", shorten(name)), fix)
}
