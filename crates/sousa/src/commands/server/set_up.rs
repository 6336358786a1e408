//! The commands that list, set and remove what a server keeps by name.

use std::io::{self, Write};

use anyhow::{Context, Result};
use reqwest::Method;
use serde::Serialize;
use serde::de::IgnoredAny;
use sousa_api::{
    ChannelRequest, Code, NewProject, PasswordChange, ProjectChange, ProjectInfo, SecretValue, TokenInfo, TokenRequest,
    UserChange,
};
use sousa_model::catalog::{Environment, Medium, Member, Param, Pool, Tenant};
use sousa_model::{Calendar, shorten};

use super::listing::Listing;
use crate::arguments::{
    CalendarCommand, ChannelCommand, EnvironmentCommand, Format, MemberCommand, ParamCommand, PoolCommand,
    ProjectCommand, SecretCommand, SetUpCommand as SetUp, TenantCommand, TokenCommand, UserCommand,
};
use crate::client::{Client, has_code, segment};
use crate::setup::Setup;
use crate::{dates, text};

/// One kind of thing on one server.
struct Kind<'a> {
    client: &'a Client,
    noun: &'static str,
    is_of_project: bool,
    columns: &'static [&'static str],
}

impl Kind<'_> {
    fn route(&self, name: Option<&str>) -> String {
        let path = format!("/{}s{}", self.noun, name.map_or(String::new(), |name| format!("/{}", segment(name))));
        if self.is_of_project { self.client.in_project(&path) } else { path }
    }

    fn list(&self, format: Format) -> Result<()> {
        Listing::new(self.route(None), self.columns).print(self.client, format)
    }

    fn call(&self, method: Method, name: &str, action: &str, body: &impl Serialize, done: &str) -> Result<()> {
        self.client.announce(self.is_of_project.then(|| self.client.project()));
        self.client.call::<IgnoredAny>(method, &(self.route(Some(name)) + action), body)?;
        Ok(writeln!(io::stdout(), "The {} {name} {done}", self.noun)?)
    }

    fn set(&self, name: &str, body: &impl Serialize) -> Result<()> {
        self.call(Method::PUT, name, "", body, "is set")
    }

    fn remove(&self, name: &str) -> Result<()> {
        self.call(Method::DELETE, name, "", &(), "is removed")
    }
}

pub fn dispatch(setup: &Setup, command: SetUp) -> Result<()> {
    let client = &Client::require(setup)?;
    let (noun, is_of_project, columns): (_, _, &[&str]) = match &command {
        SetUp::Project(_) => ("project", false, &["name", "role", "tenant", "slots", "held", "alerts", "description"]),
        SetUp::Member(_) => ("member", true, &["name", "role"]),
        SetUp::Param(_) => ("param", true, &["name", "value"]),
        SetUp::Secret(_) => ("secret", true, &["name", "updated"]),
        SetUp::Environment(_) => ("environment", true, &["name", "variables", "setup"]),
        SetUp::File(_) => ("file", true, &[]),
        SetUp::Calendar(_) => ("calendar", false, &["name", "holidays", "working_days"]),
        SetUp::Pool(_) => ("pool", false, &["name", "slots"]),
        SetUp::Channel(_) => ("channel", false, &["name", "medium", "to"]),
        SetUp::User(_) => ("user", false, &["name", "admin", "disabled", "has_password"]),
        SetUp::Token(_) => ("token", false, &["id:token", "user", "label", "created", "expires"]),
        SetUp::Tenant(_) => ("tenant", false, &["name", "account"]),
    };
    let kind = Kind { client, noun, is_of_project, columns };
    match command {
        SetUp::Project(ProjectCommand::List(format))
        | SetUp::Member(MemberCommand::List(format))
        | SetUp::Param(ParamCommand::List(format))
        | SetUp::Secret(SecretCommand::List(format))
        | SetUp::Environment(EnvironmentCommand::List(format))
        | SetUp::Calendar(CalendarCommand::List(format))
        | SetUp::Pool(PoolCommand::List(format))
        | SetUp::Channel(ChannelCommand::List(format))
        | SetUp::User(UserCommand::List(format))
        | SetUp::Token(TokenCommand::List(format))
        | SetUp::Tenant(TenantCommand::List(format)) => kind.list(format),
        SetUp::Project(ProjectCommand::Remove { name })
        | SetUp::Member(MemberCommand::Remove { name })
        | SetUp::Param(ParamCommand::Remove { name })
        | SetUp::Secret(SecretCommand::Remove { name })
        | SetUp::Environment(EnvironmentCommand::Remove { name })
        | SetUp::Calendar(CalendarCommand::Remove { name })
        | SetUp::Pool(PoolCommand::Remove { name })
        | SetUp::Channel(ChannelCommand::Remove { name })
        | SetUp::User(UserCommand::Remove { name })
        | SetUp::Tenant(TenantCommand::Remove { name }) => kind.remove(&name),
        SetUp::Project(ProjectCommand::Set { name, description, tenant, slots, alerts }) => {
            let unless_none = |text: String| Some(text).filter(|text| !text.eq_ignore_ascii_case("none"));
            let slots = slots
                .map(|slots| unless_none(slots).map(|slots| slots.parse()).transpose())
                .transpose()
                .ok()
                .context("--slots is not a number above 0; give one, or `none`")?;
            let alerts = alerts.map(|alerts| {
                alerts.into_iter().filter_map(|recipient| unless_none(recipient.trim().into())).collect()
            });
            set_project(&kind, name, &ProjectChange { description, alerts, tenant: tenant.map(unless_none), slots })
        }
        SetUp::Member(MemberCommand::Set { user, role }) => kind.set(&user, &Member { role }),
        SetUp::Param(ParamCommand::Set { name, value }) => kind.set(&name, &Param { value }),
        SetUp::Secret(SecretCommand::Set { name }) => {
            kind.set(&name, &SecretValue { value: text::read_hidden("The value", false)? })
        }
        SetUp::Environment(EnvironmentCommand::Set { name, variables, setup }) => {
            let pair = |text: &String| {
                text.split_once('=')
                    .map(|(name, value)| (name.into(), value.into()))
                    .with_context(|| format!("`{}` has no value; write NAME=value", shorten(text)))
            };
            kind.set(&name, &Environment { variables: variables.iter().map(pair).collect::<Result<_>>()?, setup })
        }
        SetUp::File(command) => super::files::dispatch(client, command),
        SetUp::Calendar(CalendarCommand::Set { name, holidays, working_days }) => {
            let calendar = Calendar { holidays: dates::read(&holidays)?, working_days: dates::read(&working_days)? };
            let done = format!(
                "is set, with {} and {}",
                sousa_model::counted(calendar.holidays.len(), "holiday"),
                sousa_model::counted(calendar.working_days.len(), "extra working day")
            );
            kind.call(Method::PUT, &name, "", &calendar, &done)
        }
        SetUp::Pool(PoolCommand::Set { name, slots }) => kind.set(&name, &Pool { slots }),
        SetUp::Channel(ChannelCommand::Set { name, medium, to, url, secret }) => {
            let url = if url.is_none() && medium != Medium::Mail && to.is_empty() {
                Some(text::read_hidden("The URL", true)?)
            } else {
                url
            };
            kind.set(
                &name,
                &ChannelRequest { medium, to: to.iter().map(|address| address.trim().into()).collect(), url, secret },
            )
        }
        SetUp::Channel(ChannelCommand::Test { name }) => {
            kind.call(Method::POST, &name, "/test", &(), "has taken a message")
        }
        SetUp::User(UserCommand::Set { name, password, admin, disabled }) => kind.set(
            &name,
            &UserChange {
                password: password.then(|| text::read_hidden("The password", true)).transpose()?,
                admin,
                disabled,
            },
        ),
        SetUp::User(UserCommand::Password) => {
            client.announce(None);
            client.call::<()>(
                Method::PUT,
                "/me/password",
                &PasswordChange {
                    current: text::read_hidden("The current password", true)?,
                    new: text::read_hidden("The new password", true)?,
                },
            )?;
            Ok(writeln!(io::stdout(), "Your password is changed")?)
        }
        SetUp::Token(TokenCommand::Create { label, expires, user }) => {
            client.announce(None);
            let made: TokenInfo = client.call(
                Method::POST,
                "/tokens",
                &TokenRequest { label: label.unwrap_or_default(), expires, user },
            )?;
            text::say(&format!("Token {} of {}, which is shown only now:", made.id, made.user));
            Ok(writeln!(io::stdout(), "{}", made.token.unwrap_or_default())?)
        }
        SetUp::Token(TokenCommand::Revoke { number }) => {
            kind.call(Method::DELETE, &number.to_string(), "", &(), "is revoked")
        }
        SetUp::Tenant(TenantCommand::Set { name, account }) => {
            kind.set(&name, &Tenant { account: account.unwrap_or(name.clone()) })
        }
    }
}

/// A new project whose settings are refused is taken back.
fn set_project(kind: &Kind, name: String, change: &ProjectChange) -> Result<()> {
    let (client, route) = (kind.client, kind.route(Some(&name)));
    let before = client.get::<ProjectInfo>(&route, &());
    let is_new = before.as_ref().is_err_and(|error| has_code(error, Code::NotFound));
    if is_new {
        client.call::<IgnoredAny>(Method::POST, "/projects", &NewProject { name: name.clone() })?;
    }
    let done = match before.is_ok_and(|before| before.settings.tenant.is_some()) && change.tenant == Some(None) {
        true => {
            "is set. Its workflows would now run as the server's own account, \
    so its schedules are held until `sousa schedule on --all`"
        }
        false if is_new => "is added",
        false => "is set",
    };
    kind.call(Method::PATCH, &name, "", change, done)
        .inspect_err(|_| _ = is_new.then(|| client.call::<()>(Method::DELETE, &route, &())))
}
