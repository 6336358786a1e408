//! A project's files. A `path` is one segment of the URL, with its slashes written as %2F.

use std::collections::HashMap;

use axum::Json;
use axum::extract::Request;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use sousa_api::{
    Applied, Apply, Code, Content, FileContent, FileInfo, FolderQuery, Page, Paging, Stamp, UploadQuery, VersionQuery,
};
use sousa_control::{apply, invalid};
use sousa_model::ProjectId;
use sousa_scheduler::Catalog;
use sousa_store::{FileVersion, Upload};
use tokio_util::io::ReaderStream;
use utoipa_axum::routes;

use super::workflows::edit;
use super::{Routes, by_name, by_number};
use crate::access::{Access, Edit, View};
use crate::app::{Answer, State, blocking};
use crate::extract::{self, Last, Query};
use crate::not_found;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_files))
        .routes(routes!(get_file, put_file, remove_file))
        .routes(routes!(list_file_versions))
        .routes(routes!(put_content))
        .routes(routes!(get_content))
}

/// The workflows that have each file, with their sub-workflows.
fn uses(catalog: &Catalog, project: ProjectId) -> HashMap<String, Vec<String>> {
    let mut uses: HashMap<String, Vec<String>> = HashMap::new();
    for listed in catalog.projects.get(&project).into_iter().flat_map(|project| project.workflows.values()) {
        for file in listed.definition.sources.iter().flat_map(|source| source.files.values()).flatten() {
            let users = uses.entry(file.path.clone()).or_default();
            if users.last().is_none_or(|last| last != listed.name()) {
                users.push(listed.name().into());
            }
        }
    }
    uses
}

fn info(file: FileVersion, uses: &HashMap<String, Vec<String>>) -> FileInfo {
    let used_by = uses.get(&file.path).filter(|_| file.is_current).cloned().unwrap_or_default();
    FileInfo {
        path: file.path,
        version: file.version,
        digest: file.digest,
        size: file.size,
        executable: file.executable,
        author: file.author,
        created: Stamp::utc(file.created),
        used_by,
    }
}

/// List a project's files.
#[utoipa::path(get, path = "/projects/{project}/files", tag = "files", params(FolderQuery),
    responses((status = 200, body = Page<FileInfo>)))]
async fn list_files(
    app: State,
    access: Access<View>,
    Query(FolderQuery { folder, after, limit }): Query<FolderQuery>,
) -> Answer<Json<Page<FileInfo>>> {
    let (uses, folder) = (uses(&app.service.catalog(), access.project), folder.unwrap_or_default());
    let all = app.with_store(move |store, _| Ok(store.files(access.project)?)).await?;
    by_name(
        all.into_iter().filter(|file| std::path::Path::new(&file.path).starts_with(folder.trim_matches('/'))),
        &Paging { after, limit },
        |file| &file.path,
        |file| info(file, &uses),
    )
}

/// List a file's versions, newest first, also after it was removed.
#[utoipa::path(get, path = "/projects/{project}/files/{path}/versions", tag = "files", params(Paging),
    responses((status = 200, body = Page<FileInfo>)))]
async fn list_file_versions(
    app: State,
    access: Access<View>,
    Last(path): Last,
    Query(paging): Query<Paging>,
) -> Answer<Json<Page<FileInfo>>> {
    let uses = uses(&app.service.catalog(), access.project);
    by_number(
        &app,
        &paging,
        move |store, below, limit| {
            let versions = Some(store.file_versions(access.project, &path)?)
                .filter(|versions| !versions.is_empty())
                .ok_or_else(|| not_found("file", &path))?;
            Ok(versions
                .into_iter()
                .filter(|file| i64::from(file.version) < below)
                .take(limit)
                .map(|file| info(file, &uses))
                .collect())
        },
        |file: &FileInfo| file.version.into(),
    )
    .await
}

async fn download(app: &State, project: ProjectId, digest: &str) -> Answer<Response> {
    let missing = || Code::NotFound.because("the project has no such content; upload it").at("digest");
    let file =
        tokio::fs::File::open(app.home.content(project, digest).ok_or_else(missing)?).await.map_err(|_| missing())?;
    let headers = [
        (header::CONTENT_TYPE, "application/octet-stream".to_owned()),
        (header::CONTENT_LENGTH, file.metadata().await?.len().to_string()),
    ];
    Ok((headers, axum::body::Body::from_stream(ReaderStream::with_capacity(file, 256 * 1024))).into_response())
}

async fn upload(app: &State, project: ProjectId, request: Request) -> Answer<String> {
    let (mut body, home) =
        (extract::reader(request, app.service.settings.max_upload, "limits.upload"), app.home.clone());
    blocking(move || {
        let mut upload = Upload::new(&home)?;
        std::io::copy(&mut std::io::BufReader::with_capacity(256 * 1024, &mut body), &mut upload)
            .map_err(extract::body_failure)?;
        Ok(upload.finish(&home, project)?)
    })
    .await
}

/// Download a file.
#[utoipa::path(get, path = "/projects/{project}/files/{path}", tag = "files", params(VersionQuery),
    responses((status = 200, content_type = "application/octet-stream")))]
async fn get_file(
    app: State,
    access: Access<View>,
    Last(path): Last,
    Query(VersionQuery { version }): Query<VersionQuery>,
) -> Answer<Response> {
    let project = access.project;
    let file = app
        .with_store(move |store, _| {
            let found = store
                .file_versions(project, &path)?
                .into_iter()
                .find(|file| version.map_or(file.is_current, |version| version == file.version));
            Ok(found.ok_or_else(|| {
                not_found("file", &version.map_or(path.clone(), |version| format!("{path}, version {version}")))
            })?)
        })
        .await?;
    download(&app, project, &file.digest).await
}

/// Upload a file. Each workflow that has it gets a new version.
#[utoipa::path(put, path = "/projects/{project}/files/{path}", tag = "files", params(UploadQuery),
    request_body(content = String, content_type = "application/octet-stream"),
    responses((status = 200, body = Applied)))]
async fn put_file(
    app: State,
    access: Access<Edit>,
    Last(path): Last,
    Query(query): Query<UploadQuery>,
    request: Request,
) -> Answer<Json<Applied>> {
    apply::check_path(&path).map_err(invalid("path"))?;
    let (project, digest) = (access.project, upload(&app, access.project, request).await?);
    edit(&app, access, "put file", move |store, _| {
        let before = store.file_versions(project, &path)?.into_iter().find(|file| file.is_current);
        apply::check_base(&path, query.base_version, before.as_ref().map_or(0, |file| file.version))?;
        let executable = query.executable.unwrap_or(before.is_some_and(|file| file.executable));
        Ok(apply::Edit {
            apply: Apply { files: vec![FileContent { path, digest, executable }], ..Apply::default() },
            ..Default::default()
        })
    })
    .await
}

/// Remove a file or a folder, unless a workflow needs it. Its versions stay.
#[utoipa::path(delete, path = "/projects/{project}/files/{path}", tag = "files",
    responses((status = 200, body = Applied)))]
async fn remove_file(app: State, access: Access<Edit>, Last(path): Last) -> Answer<Json<Applied>> {
    let removed = Some(path.trim_end_matches('/').to_owned());
    let report =
        edit(&app, access, "remove file", |_, _| Ok(apply::Edit { remove_file: removed, ..Default::default() }))
            .await?;
    if report.files.is_empty() { Err(not_found("file", &path).into()) } else { Ok(report) }
}

/// Upload a content, for an `apply` to name.
#[utoipa::path(post, path = "/projects/{project}/contents", tag = "files",
    request_body(content = String, content_type = "application/octet-stream"),
    responses((status = 200, body = Content)))]
async fn put_content(app: State, access: Access<Edit>, request: Request) -> Answer<Json<Content>> {
    Ok(Json(Content { digest: upload(&app, access.project, request).await? }))
}

/// Download a content.
#[utoipa::path(get, path = "/projects/{project}/contents/{digest}", tag = "files",
    responses((status = 200, content_type = "application/octet-stream")))]
async fn get_content(app: State, access: Access<View>, Last(digest): Last) -> Answer<Response> {
    download(&app, access.project, &digest).await
}
