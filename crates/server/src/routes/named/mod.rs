//! What is simply listed, set and removed by name: members, parameters, secrets, environments, calendars, pools,
//! tenants, channels and datasources.

mod kinds;

use axum::Json;
use axum::http::StatusCode;
use sousa_api::{
    ChannelInfo, ChannelRequest, Code, DatasourceInfo, DatasourceRequest, Named, Page, Paging, SecretInfo, SecretValue,
    Stamp,
};
use sousa_control::{Result, conflict, invalid};
use sousa_model::catalog::{Channel, Datasource, Environment, Kept, Member, Param, Pool, Secret, Tenant};
use sousa_model::{Calendar, ProjectId, check_name, listed, units};
use sousa_store::{Audited, Entry, GLOBAL, Transaction};
use utoipa_axum::routes;

use super::{Routes, by_name};
use crate::access::{Access, Admin, Caller, Edit, Own, View};
use crate::app::{Answer, App, State};
use crate::extract::{Body, Last, Query};
use crate::not_found;

/// They are read whole whenever anything is set up.
const LARGEST: usize = 1 << 20;

/// Where an entry is, and the transaction that changes it.
struct Place<'a> {
    transaction: &'a Transaction<'a>,
    app: &'a App,
    project: ProjectId,
    name: &'a str,
}

trait Scoped {
    fn owner(&self) -> ProjectId {
        GLOBAL
    }

    fn audited(&self, action: &str, target: &str) -> Audited;
}

impl Scoped for Caller {
    fn audited(&self, action: &str, target: &str) -> Audited {
        self.deed(action, target)
    }
}

impl Scoped for Admin {
    fn audited(&self, action: &str, target: &str) -> Audited {
        self.0.deed(action, target)
    }
}

impl<R> Scoped for Access<R> {
    fn owner(&self) -> ProjectId {
        self.project
    }

    fn audited(&self, action: &str, target: &str) -> Audited {
        self.deed(action, target)
    }
}

/// A kind of entry: how a request becomes one, and what of it is shown.
trait Kind: Kept + Sized {
    type Request: Send + 'static;
    type Shown: Send + 'static;

    fn make(request: Self::Request, place: &Place) -> Result<Self>;

    fn show(self) -> Self::Shown;

    fn check_name(name: &str) -> std::result::Result<(), String> {
        check_name(name)
    }

    /// What the audit log says of a request besides the name.
    fn audited(_: &Self::Request) -> String {
        String::new()
    }

    /// Who would miss it.
    fn users(_: &Place) -> Result<Vec<String>> {
        Ok(Vec::new())
    }
}

fn shown<T: Kind>(entry: Entry<T>) -> Named<T::Shown> {
    Named { name: entry.name, updated: Stamp::utc(entry.updated), value: entry.value.show() }
}

async fn list<T: Kind>(app: State, project: ProjectId, paging: Paging) -> Answer<Json<Page<Named<T::Shown>>>> {
    by_name(
        app.with_store(move |store, _| Ok(store.entries::<T>(project)?)).await?,
        &paging,
        |entry| &entry.name,
        shown,
    )
}

async fn set<T: Kind>(
    app: State,
    scope: impl Scoped,
    name: String,
    request: T::Request,
) -> Answer<Json<Named<T::Shown>>> {
    T::check_name(&name).map_err(invalid("name"))?;
    let (project, deed) =
        (scope.owner(), scope.audited(&format!("set {}", T::KIND), format!("{name} {}", T::audited(&request)).trim()));
    app.change(deed, move |transaction, app| {
        let value = T::make(request, &Place { transaction, app, project, name: &name })?;
        if serde_json::json!(value).to_string().len() > LARGEST {
            return Err(Code::TooLarge
                .because(format!("a {} has up to {}; put it in a file", T::KIND, units::size(LARGEST as u64)))
                .at("body")
                .into());
        }
        Ok(Json(shown(transaction.put(project, &name, value)?)))
    })
    .await
}

async fn remove<T: Kind>(app: State, scope: impl Scoped, name: String) -> Answer<StatusCode> {
    let (project, deed) = (scope.owner(), scope.audited(&format!("remove {}", T::KIND), &name));
    app.change(deed, move |transaction, app| {
        transaction.entry::<T>(project, &name)?.ok_or_else(|| not_found(T::KIND, &name))?;
        let users = listed(T::users(&Place { transaction, app, project, name: &name })?);
        if !users.is_empty() {
            return Err(conflict(format!("the {} `{name}` is in use by {users}; change that first", T::KIND)));
        }
        Ok(transaction.remove::<T>(project, &name).map(|()| StatusCode::NO_CONTENT)?)
    })
    .await
}

macro_rules! named {
    ($($kind:ident($list:ident, $set:ident, $remove:ident) at $all:literal, $one:literal:
        $request:ident => $shown:ident, for $reader:ty, by $writer:ty, $what:literal;)*) => {
        pub fn routes() -> Routes {
            Routes::new()$(.routes(routes!($list)).routes(routes!($set, $remove)))*
        }

        $(
            #[utoipa::path(get, path = $all, tag = "set-up", summary = concat!("List each ", $what, "."), params(Paging),
                responses((status = 200, body = Page<Named<$shown>>)))]
            async fn $list(app: State, scope: $reader, paging: Query<Paging>) -> Answer<Json<Page<Named<$shown>>>> {
                list::<$kind>(app, scope.owner(), paging.0).await
            }

            #[utoipa::path(put, path = $one, tag = "set-up", summary = concat!("Add or replace one ", $what, "."),
                request_body = $request, responses((status = 200, body = Named<$shown>)))]
            async fn $set(app: State, scope: $writer, name: Last, body: Body<$request>) -> Answer<Json<Named<$shown>>> {
                set::<$kind>(app, scope, name.0, body.0).await
            }

            #[utoipa::path(delete, path = $one, tag = "set-up", summary = concat!("Remove one ", $what, "."),
                responses((status = 204)))]
            async fn $remove(app: State, scope: $writer, name: Last) -> Answer<StatusCode> {
                remove::<$kind>(app, scope, name.0).await
            }
        )*
    };
}

named! {
    Member(list_members, set_member, remove_member)
        at "/projects/{project}/members", "/projects/{project}/members/{name}":
        Member => Member, for Access<View>, by Access<Own>, "member of a project";
    Param(list_params, set_param, remove_param)
        at "/projects/{project}/params", "/projects/{project}/params/{name}":
        Param => Param, for Access<View>, by Access<Edit>, "parameter of a project";
    Secret(list_secrets, set_secret, remove_secret)
        at "/projects/{project}/secrets", "/projects/{project}/secrets/{name}":
        SecretValue => SecretInfo, for Access<View>, by Access<Edit>, "secret of a project";
    Environment(list_environments, set_environment, remove_environment)
        at "/projects/{project}/environments", "/projects/{project}/environments/{name}":
        Environment => Environment, for Access<View>, by Access<Edit>, "environment of a project";
    Calendar(list_calendars, set_calendar, remove_calendar) at "/calendars", "/calendars/{name}":
        Calendar => Calendar, for Caller, by Admin, "business calendar";
    Pool(list_pools, set_pool, remove_pool) at "/pools", "/pools/{name}":
        Pool => Pool, for Caller, by Admin, "pool";
    Tenant(list_tenants, set_tenant, remove_tenant) at "/tenants", "/tenants/{name}":
        Tenant => Tenant, for Admin, by Admin, "tenant";
    Channel(list_channels, set_channel, remove_channel) at "/channels", "/channels/{name}":
        ChannelRequest => ChannelInfo, for Caller, by Admin, "alert channel";
    Datasource(list_datasources, set_datasource, remove_datasource) at "/datasources", "/datasources/{name}":
        DatasourceRequest => DatasourceInfo, for Caller, by Admin, "datasource";
}
