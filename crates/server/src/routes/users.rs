//! Signing in, tokens and users.

use std::time::Duration;

use axum::Extension;
use axum::Json;
use axum::extract::Request;
use axum::http::StatusCode;
use sousa_api::{
    Code, Identity, Named, Page, Paging, PasswordChange, Refusal, SignIn, Stamp, TokenInfo, TokenRequest, UserChange,
    UserInfo,
};
use sousa_control::{Result, invalid};
use sousa_model::catalog::{Member, Token, User};
use sousa_model::{Time, check_name, units};
use sousa_store::{Entry, GLOBAL, Transaction};
use utoipa_axum::routes;

use super::{Routes, by_name, by_number, newest};
use crate::access::{Admin, Caller, deed};
use crate::app::{Answer, State};
use crate::extract::{self, Body, Last, Query};
use crate::listen::Peer;
use crate::not_found;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(sign_in, sign_out))
        .routes(routes!(me))
        .routes(routes!(change_password))
        .routes(routes!(list_tokens, create_token))
        .routes(routes!(revoke_token))
        .routes(routes!(list_users))
        .routes(routes!(set_user, remove_user))
}

fn token_info(entry: Entry<Token>) -> TokenInfo {
    let Token { user, label, created, expires, .. } = entry.value;
    TokenInfo { id: entry.id, user, label, created: Stamp::utc(created), expires: expires.map(Stamp::utc), token: None }
}

fn issue(
    transaction: &Transaction,
    user: String,
    label: String,
    lasts: Option<Duration>,
    is_session: bool,
) -> Result<TokenInfo> {
    let (text, now) = (format!("sousa_{}", sousa_store::random_text()), Time::now());
    revoke(transaction, |token| token.value.expires.is_some_and(|expires| expires < now))?;
    let entry = transaction.put(
        GLOBAL,
        &sousa_store::digest(&text),
        Token { user, label, is_session, created: now, expires: lasts.map(|lasts| now + lasts) },
    )?;
    Ok(TokenInfo { token: Some(text), ..token_info(entry) })
}

/// Gives their number.
fn revoke(transaction: &Transaction, which: impl Fn(&Entry<Token>) -> bool) -> Result<usize> {
    let tokens: Vec<_> = transaction.entries(GLOBAL)?.into_iter().filter(which).collect();
    tokens.iter().try_for_each(|token| transaction.remove::<Token>(GLOBAL, &token.name))?;
    Ok(tokens.len())
}

async fn verify(app: &State, user: &str, peer: Peer, password: String) -> Answer<bool> {
    let name = user.to_owned();
    let known = app.with_store(move |store, _| Ok(store.entry::<User>(GLOBAL, &name)?)).await?;
    let is_right = app
        .gate
        .verify(
            user,
            peer,
            password,
            known.as_ref().filter(|user| !user.value.disabled).and_then(|user| user.value.password_hash.clone()),
        )
        .await?;
    // What was typed for an unknown user may be a password.
    if !is_right {
        app.write(deed(if known.is_some() { user } else { "(unknown)" }, peer, "fail to sign in", ""), |_, _| Ok(()))
            .await?;
    }
    Ok(is_right)
}

/// Sign in with a password, for a token.
#[utoipa::path(post, path = "/session", tag = "open", request_body = SignIn,
    responses((status = 201, body = TokenInfo)))]
async fn sign_in(
    app: State,
    Extension(peer): Extension<Peer>,
    request: Request,
) -> Answer<(StatusCode, Json<TokenInfo>)> {
    let SignIn { user, password } = extract::json(request, 16 * 1024, "").await?;
    if !verify(&app, &user, peer, password).await? {
        return Err(Code::Unauthenticated
            .because("the user or the password is wrong; check both")
            .at("password")
            .into());
    }
    let token = app.write(deed(&user, peer, "sign in", ""), |transaction, app| {
        issue(transaction, user, "sign-in".into(), Some(app.service.settings.session), true)
    });
    Ok((StatusCode::CREATED, Json(token.await?)))
}

/// End the sign-in that this request comes with. A token of any other kind stays.
#[utoipa::path(delete, path = "/session", tag = "users", responses((status = 204)))]
async fn sign_out(app: State, caller: Caller) -> Answer<StatusCode> {
    app.write(caller.deed("sign out", ""), move |transaction, _| {
        revoke(transaction, |token| token.value.is_session && Some(&token.name) == caller.token.as_ref())
    })
    .await
    .map(|_| StatusCode::NO_CONTENT)
}

/// Tell who the caller is.
#[utoipa::path(get, path = "/me", tag = "users", responses((status = 200, body = Identity)))]
async fn me(app: State, caller: Caller) -> Json<Identity> {
    let roles = app
        .service
        .catalog()
        .projects
        .iter()
        .filter_map(|(&id, project)| Some((project.site.project.clone(), caller.role(id)?)))
        .collect();
    Json(Identity { user: caller.user, admin: caller.admin, roles })
}

/// Change the caller's password, which ends their other sign-ins.
#[utoipa::path(put, path = "/me/password", tag = "users", request_body = PasswordChange, responses((status = 204)))]
async fn change_password(app: State, caller: Caller, Body(change): Body<PasswordChange>) -> Answer<StatusCode> {
    let hash = app.gate.hash("new", change.new).await?;
    if !verify(&app, &caller.user, caller.peer, change.current).await? {
        return Err(
            Refusal::invalid("current", "the current password is wrong; an administrator can set a new one").into()
        );
    }
    app.write(caller.deed("change password", &caller.user), move |transaction, _| {
        let user = transaction.entry::<User>(GLOBAL, &caller.user)?.ok_or_else(|| not_found("user", &caller.user))?;
        transaction.put(GLOBAL, &user.name, User { password_hash: Some(hash), ..user.value })?;
        revoke(transaction, |token| {
            token.value.is_session && token.value.user == caller.user && Some(&token.name) != caller.token.as_ref()
        })
    })
    .await
    .map(|_| StatusCode::NO_CONTENT)
}

/// List the caller's tokens, or for an administrator everyone's.
#[utoipa::path(get, path = "/tokens", tag = "users", params(Paging), responses((status = 200, body = Page<TokenInfo>)))]
async fn list_tokens(app: State, caller: Caller, Query(paging): Query<Paging>) -> Answer<Json<Page<TokenInfo>>> {
    by_number(
        &app,
        &paging,
        move |store, below, limit| {
            let own = store
                .entries::<Token>(GLOBAL)?
                .into_iter()
                .filter(|token| caller.admin || token.value.user == caller.user);
            Ok(newest(own.collect(), below, limit).map(token_info).collect())
        },
        |token| token.id,
    )
    .await
}

/// Make a token, which has all the rights of its user.
#[utoipa::path(post, path = "/tokens", tag = "users", request_body = TokenRequest,
    responses((status = 201, body = TokenInfo)))]
async fn create_token(
    app: State,
    caller: Caller,
    Body(request): Body<TokenRequest>,
) -> Answer<(StatusCode, Json<TokenInfo>)> {
    let user = request.user.unwrap_or(caller.user.clone());
    if user != caller.user {
        caller.as_admin()?;
    }
    let lasts = request.expires.as_deref().map(units::parse_duration).transpose().map_err(invalid("expires"))?;
    // A token gives no more time than it has.
    let lasts = lasts.into_iter().chain(caller.expires.map(|expires| expires.since(Time::now()))).min();
    let token = app.write(caller.deed("create token", &user), move |transaction, _| {
        transaction.entry::<User>(GLOBAL, &user)?.ok_or_else(|| not_found("user", &user))?;
        issue(transaction, user, sousa_model::shorten(&request.label).into(), lasts, false)
    });
    Ok((StatusCode::CREATED, Json(token.await?)))
}

/// Revoke one of the caller's tokens, or as an administrator anyone's.
#[utoipa::path(delete, path = "/tokens/{token}", tag = "users", responses((status = 204)))]
async fn revoke_token(app: State, caller: Caller, Last(id): Last<i64>) -> Answer<StatusCode> {
    app.write(caller.deed("revoke token", id), move |transaction, _| {
        match revoke(transaction, |token| token.id == id && (caller.admin || token.value.user == caller.user))? {
            0 => Err(not_found("token", &id.to_string()).into()),
            _ => Ok(StatusCode::NO_CONTENT),
        }
    })
    .await
}

fn user_info(Entry { name, updated, value, .. }: Entry<User>) -> Named<UserInfo> {
    Named {
        name,
        updated: Stamp::utc(updated),
        value: UserInfo { admin: value.admin, disabled: value.disabled, has_password: value.password_hash.is_some() },
    }
}

/// List the users.
#[utoipa::path(get, path = "/users", tag = "users", params(Paging),
    responses((status = 200, body = Page<Named<UserInfo>>)))]
async fn list_users(app: State, _: Admin, Query(paging): Query<Paging>) -> Answer<Json<Page<Named<UserInfo>>>> {
    by_name(app.with_store(|store, _| Ok(store.entries(GLOBAL)?)).await?, &paging, |user| &user.name, user_info)
}

/// Add or change a user.
#[utoipa::path(put, path = "/users/{name}", tag = "users", request_body = UserChange,
    responses((status = 200, body = Named<UserInfo>)))]
async fn set_user(
    app: State,
    Admin(caller): Admin,
    Last(name): Last,
    Body(change): Body<UserChange>,
) -> Answer<Json<Named<UserInfo>>> {
    check_name(&name).map_err(invalid("name"))?;
    let facts = [
        change.password.as_ref().map(|_| "password".into()),
        change.admin.map(|admin| format!("admin={admin}")),
        change.disabled.map(|disabled| format!("disabled={disabled}")),
    ];
    let deed =
        caller.deed("set user", [Some(name.clone())].into_iter().chain(facts).flatten().collect::<Vec<_>>().join(" "));
    let hash = match change.password {
        Some(password) => Some(app.gate.hash("password", password).await?),
        None => None,
    };
    app.write(deed, move |transaction, _| {
        let old = transaction.entry::<User>(GLOBAL, &name)?.map(|user| user.value).unwrap_or_default();
        if hash.is_some() {
            revoke(transaction, |token| token.value.is_session && token.value.user == name)?;
        }
        let user = transaction.put(
            GLOBAL,
            &name,
            User {
                password_hash: hash.or(old.password_hash),
                admin: change.admin.unwrap_or(old.admin),
                disabled: change.disabled.unwrap_or(old.disabled),
            },
        )?;
        keep_an_admin(transaction).map(|()| Json(user_info(user)))
    })
    .await
}

/// Remove a user, with their tokens and roles.
#[utoipa::path(delete, path = "/users/{name}", tag = "users", responses((status = 204)))]
async fn remove_user(app: State, Admin(caller): Admin, Last(name): Last) -> Answer<StatusCode> {
    if name == crate::ADMIN {
        return Err(sousa_control::conflict(format!(
            "commands on the server's own home act as `{name}`; shut it out with --disabled instead"
        ))
        .into());
    }
    app.write(caller.deed("remove user", &name), move |transaction, _| {
        transaction.entry::<User>(GLOBAL, &name)?.ok_or_else(|| not_found("user", &name))?;
        transaction.remove::<User>(GLOBAL, &name)?;
        transaction
            .namesakes::<Member>(&name)?
            .iter()
            .try_for_each(|member| transaction.remove::<Member>(member.project, &name))?;
        revoke(transaction, |token| token.value.user == name)?;
        keep_an_admin(transaction).map(|()| StatusCode::NO_CONTENT)
    })
    .await
}

fn keep_an_admin(transaction: &Transaction) -> Result<()> {
    let is_left = transaction.entries::<User>(GLOBAL)?.iter().any(|user| user.value.admin && !user.value.disabled);
    is_left.then_some(()).ok_or_else(|| sousa_control::conflict("no administrator would be left; make another first"))
}
