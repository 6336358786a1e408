//! `login`, `logout` and `context`.

use std::io::{self, Write};

use anyhow::{Context as _, Result, ensure};
use reqwest::Method;
use sousa_api::{Identity, SignIn, TokenInfo};
use sousa_model::{check_name, listed};

use crate::client::Client;
use crate::contexts::{Context, Contexts, LOCAL};
use crate::setup::{Setup, variable};
use crate::text;

pub fn login(setup: &Setup, url: &str, user: Option<String>) -> Result<()> {
    let (mut contexts, url) = (Contexts::read(&setup.home)?, Client::new(url, None)?.url);
    let known = contexts.all.iter().find(|(_, context)| context.url == url).map(|(name, _)| name.clone());
    let name = setup.context.clone().or(known).unwrap_or_else(|| {
        url.split('/').nth(2).unwrap_or_default().replace([':', '[', ']'], "-").trim_matches('-').into()
    });
    check_name(&name).map_err(anyhow::Error::msg)?;
    ensure!(name != LOCAL, "`{LOCAL}` stands for this SOUSA_HOME; choose another name");
    let token = match user {
        Some(user) => {
            Client::new(&url, None)?
                .call::<TokenInfo>(
                    Method::POST,
                    "/session",
                    &SignIn { user, password: text::read_hidden("The password", true)? },
                )?
                .token
        }
        None => {
            Some(variable("SOUSA_TOKEN").context("there is no one to sign in as; give --user, or set SOUSA_TOKEN")?)
        }
    };
    let me: Identity = Client::new(&url, token.clone())?.get("/me", &())?;
    // Whoever is in just one project means that one.
    let only = me
        .roles
        .keys()
        .next()
        .filter(|only| me.roles.len() == 1 && !me.admin && *only != sousa_model::catalog::DEFAULT_PROJECT)
        .cloned();
    let project = setup
        .project
        .clone()
        .or(contexts
            .all
            .get(&name)
            .filter(|old| old.url == url && old.user == me.user)
            .and_then(|old| old.project.clone()))
        .or(only);
    if let Some(project) = project.as_ref().filter(|project| !me.roles.contains_key(*project)) {
        text::warn(&format!("{} may see no project `{project}`, but only: {}", me.user, listed(me.roles.keys())));
    }
    let within = project.as_ref().map_or(String::new(), |project| format!(", in project {project}"));
    writeln!(io::stdout(), "Signed in to {url} as {}{within}. Commands now use this context, {name}.", me.user)?;
    if let Some(old) = contexts
        .all
        .insert(name.clone(), Context { url, user: me.user, token: token.clone(), project })
        .filter(|old| old.token != token)
    {
        let _ = end(&old);
    }
    contexts.current = Some(name);
    contexts.write(&setup.home)
}

fn end(context: &Context) -> Result<()> {
    Client::new(&context.url, context.token.clone())?.call(Method::DELETE, "/session", &())
}

pub fn logout(setup: &Setup) -> Result<()> {
    let mut contexts = Contexts::read(&setup.home)?;
    let (name, context) = setup
        .remote()?
        .and_then(|(name, context)| Some((name?, context)))
        .context("no sign-in is current; `sousa context` lists them, and --context names one")?;
    if let Err(error) = end(&context) {
        text::warn(&format!("the server has not ended it: {error}"));
    }
    contexts.all.remove(&name);
    contexts.current.take_if(|current| *current == name);
    contexts.write(&setup.home)?;
    Ok(writeln!(io::stdout(), "Signed out of {name} ({})", context.url)?)
}

pub fn context(setup: &Setup, name: Option<String>) -> Result<()> {
    let mut contexts = Contexts::read(&setup.home)?;
    if let Some(name) = name {
        contexts.current = contexts.find(&name)?.map(|_| name);
        contexts.write(&setup.home)?;
    }
    let mark =
        |name: &str| format!("{} {name}", if contexts.current.as_deref().unwrap_or(LOCAL) == name { '*' } else { ' ' });
    let first = [
        text::heading(["  CONTEXT", "SERVER", "USER", "PROJECT"]),
        vec![mark(LOCAL), setup.home.path().display().to_string()],
    ];
    let rows = contexts.all.iter().map(|(name, context)| {
        vec![mark(name), context.url.clone(), context.user.clone(), context.project.clone().unwrap_or_default()]
    });
    ["SOUSA_SERVER", "SOUSA_CONTEXT"]
        .into_iter()
        .filter(|name| variable(name).is_some())
        .for_each(|name| text::warn(&format!("{name} is set, and wins over the current context")));
    Ok(text::table(&mut io::stdout(), &first.into_iter().chain(rows).collect::<Vec<_>>())?)
}
