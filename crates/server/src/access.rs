//! Who is asking, and what they may do. A handler states what it needs by the type of its argument.

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use sousa_api::{Code, Refusal};
use sousa_control::{Asker, Result};
use sousa_model::catalog::{Member, Project, Role, Token, User};
use sousa_model::{ProjectId, RunId, Time, shorten};
use sousa_scheduler::Catalog;
use sousa_store::{Audited, GLOBAL, LOCAL, Store};

use crate::app::{Answer, App, Failure};
use crate::extract::path_parts;
use crate::listen::Peer;

/// Anyone who is signed in.
#[derive(Clone, PartialEq)]
pub struct Caller {
    pub user: String,
    pub admin: bool,
    pub roles: BTreeMap<ProjectId, Role>,
    pub peer: Peer,
    /// The digest of the token that came with the request.
    pub token: Option<String>,
    /// When that expires, unless it is a sign-in.
    pub expires: Option<Time>,
}

pub struct Admin(pub Caller);

/// A caller who has right `R` in the project that the path names, or in that of the run that it names.
pub struct Access<R> {
    pub caller: Caller,
    pub project: ProjectId,
    pub project_name: String,
    right: PhantomData<R>,
}

pub trait Right: Send + 'static {
    const ROLE: Role;
    /// Whether it can bring code to run, which without a tenant would be as the server's own account.
    const RUNS_CODE: bool;
}

macro_rules! rights {
    ($($name:ident: $role:ident, $runs_code:literal;)*) => {$(
        pub struct $name;

        impl Right for $name {
            const ROLE: Role = Role::$role;
            const RUNS_CODE: bool = $runs_code;
        }
    )*};
}

rights! {
    View: Viewer, false;
    Halt: Operator, false;
    Start: Operator, true;
    Edit: Editor, true;
    Own: Owner, false;
}

impl Caller {
    pub fn identify(store: &Store, peer: Peer, token: Option<String>) -> Result<Caller> {
        if peer == Peer::Home {
            return Ok(Caller {
                user: crate::ADMIN.into(),
                admin: true,
                roles: BTreeMap::new(),
                peer,
                token: None,
                expires: None,
            });
        }
        let refuse = |message| Code::Unauthenticated.because(message).at("authorization");
        let digest = token
            .as_ref()
            .ok_or_else(|| refuse("this needs a token; run `sousa login`, or send `Authorization: Bearer …`"))?;
        let known = store
            .entry::<Token>(GLOBAL, digest)?
            .map(|entry| entry.value)
            .filter(|token| token.expires.is_none_or(|expires| expires > Time::now()));
        let expires = known.as_ref().filter(|token| !token.is_session).and_then(|token| token.expires);
        let user = known
            .map(|token| store.entry::<User>(GLOBAL, &token.user))
            .transpose()?
            .flatten()
            .filter(|user| !user.value.disabled);
        let user =
            user.ok_or_else(|| refuse("the token is unknown, has expired or was revoked; run `sousa login` again"))?;
        let members = if user.value.admin { Vec::new() } else { store.namesakes::<Member>(&user.name)? };
        Ok(Caller {
            user: user.name,
            admin: user.value.admin,
            roles: members.into_iter().map(|member| (member.project, member.value.role)).collect(),
            peer,
            token,
            expires,
        })
    }

    pub fn role(&self, project: ProjectId) -> Option<Role> {
        if self.admin { Some(Role::Owner) } else { self.roles.get(&project).copied() }
    }

    /// `what` is the project, or the run, as the caller has named it.
    pub fn check<R: Right>(
        &self,
        catalog: &Catalog,
        project: ProjectId,
        what: &str,
    ) -> std::result::Result<(), Refusal> {
        let has_tenant = catalog.projects.get(&project).is_some_and(|project| project.settings.tenant.is_some());
        match self.role(project) {
            None => Err(Code::Forbidden.because(format!(
                "there is no {what} that you may see; check that, or ask an owner of the project to make you a member"
            ))),
            Some(role) if role < R::ROLE => Err(Code::Forbidden
                .because(format!("this needs the role {}, and yours is {role}; ask an owner of the project", R::ROLE))),
            Some(_) if R::RUNS_CODE && !self.admin && !has_tenant => Err(Code::TenantRequired.because(
                "the project has no tenant, so its jobs run as the server's own account; \
    ask an administrator to run `sousa project set NAME --tenant TENANT`",
            )),
            Some(_) => Ok(()),
        }
    }

    pub fn may<R: Right>(&self, catalog: &Catalog, project: ProjectId) -> bool {
        self.check::<R>(catalog, project, "").is_ok()
    }

    pub fn asker(&self, catalog: &Catalog) -> Asker {
        let with = |may: fn(&Caller, &Catalog, ProjectId) -> bool| {
            catalog.projects.keys().copied().filter(|&project| may(self, catalog, project)).collect()
        };
        Asker { user: self.user.clone(), runs_in: with(Caller::may::<Start>), edits_in: with(Caller::may::<Edit>) }
    }

    /// A project by its name, if the caller has this right in it.
    pub fn project<R: Right>(&self, catalog: &Catalog, name: &str) -> std::result::Result<ProjectId, Refusal> {
        let found = catalog.projects.iter().find(|(_, project)| project.site.project == name).map(|(&id, _)| id);
        self.check::<R>(catalog, found.unwrap_or(LOCAL), &format!("project `{}`", shorten(name)))
            .map_err(|refusal| refusal.at("project"))?;
        found.ok_or_else(|| crate::not_found(<Project as sousa_model::catalog::Kept>::KIND, name))
    }

    /// The project of a run, if the caller has this right in it.
    pub fn project_of<R: Right>(&self, store: &Store, catalog: &Catalog, run: RunId) -> Result<ProjectId> {
        let project = store.run(run)?.and_then(|run| run.project).unwrap_or(LOCAL);
        self.check::<R>(catalog, project, &format!("run {run}")).map_err(|refusal| refusal.at("run"))?;
        Ok(project)
    }

    /// A line for the audit log.
    pub fn deed(&self, action: &str, target: impl std::fmt::Display) -> Audited {
        deed(&self.user, self.peer, action, target)
    }
}

pub fn deed(user: &str, peer: Peer, action: &str, target: impl std::fmt::Display) -> Audited {
    let address = match peer {
        Peer::Home => "home".into(),
        Peer::Network(address) => address.to_string(),
    };
    let target = target.to_string().replace(char::is_control, " ");
    Audited {
        at: Time::now(),
        user: shorten(user).into(),
        address,
        project: None,
        action: action.into(),
        target: target[..target.floor_char_boundary(500)].into(),
    }
}

impl<R> Access<R> {
    pub fn deed(&self, action: &str, target: impl std::fmt::Display) -> Audited {
        Audited { project: Some(self.project_name.clone()), ..self.caller.deed(action, target) }
    }
}

/// Identifies the caller and does `then`, in one trip to the store.
async fn admit<T: Send + 'static>(
    parts: &Parts,
    app: &Arc<App>,
    then: impl FnOnce(Caller, &Store, &Catalog) -> Result<T> + Send + 'static,
) -> Answer<T> {
    let peer = *parts.extensions.get::<Peer>().expect("every connection has one");
    let header = parts.headers.get(AUTHORIZATION).and_then(|header| header.to_str().ok()?.split_once(' '));
    let token = header
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        .map(|(_, token)| sousa_store::digest(token.trim()));
    app.with_store(move |store, app| then(Caller::identify(store, peer, token)?, store, &app.service.catalog())).await
}

impl FromRequestParts<Arc<App>> for Caller {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Answer<Caller> {
        admit(parts, app, |caller, _, _| Ok(caller)).await
    }
}

impl Caller {
    pub fn as_admin(&self) -> std::result::Result<(), Refusal> {
        self.admin.then_some(()).ok_or_else(|| Code::Forbidden.because("only an administrator may do this; ask one"))
    }
}

impl FromRequestParts<Arc<App>> for Admin {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Answer<Admin> {
        admit(parts, app, |caller, _, _| Ok(caller.as_admin().map(|()| Admin(caller))?)).await
    }
}

impl<R: Right> FromRequestParts<Arc<App>> for Access<R> {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Answer<Access<R>> {
        let first = path_parts(parts).await.map(|mut parts| parts.remove(0));
        admit(parts, app, move |caller, store, catalog| {
            let project = match first? {
                (key, run) if key == "run" => {
                    caller.project_of::<R>(store, catalog, RunId(crate::extract::parse(&key, &run)?))?
                }
                (_, name) => caller.project::<R>(catalog, &name)?,
            };
            let project_name =
                catalog.projects.get(&project).map(|project| project.site.project.clone()).unwrap_or_default();
            Ok(Access { caller, project, project_name, right: PhantomData })
        })
        .await
    }
}
