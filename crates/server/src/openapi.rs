//! What every operation has in common, added to the document that the handlers give.

use serde_json::{Value, json};
use sousa_api::{IDEMPOTENCY_KEY, Refusal};
use sousa_model::RunState;
use utoipa::OpenApi;

/// The operations with this tag need no token.
pub const OPEN: &str = "open";
/// Those with this one take an idempotency key.
pub const STARTS: &str = "work";

const KEY: &str = "The same request under the same key, within a day, gets the first reply and starts nothing.";

#[derive(OpenApi)]
#[openapi(info(title = "sousa", description = "Runs a data team's jobs."), components(schemas(Refusal, RunState)))]
pub struct Base;

pub fn complete(document: utoipa::openapi::OpenApi) -> String {
    let mut document = json!(document);
    document["components"]["securitySchemes"] = json!({"token": {"type": "http", "scheme": "bearer"}});
    let content = json!({"application/json": {"schema": {"$ref": "#/components/schemas/Refusal"}}});
    let refusal = |description| json!({"description": description, "content": content});
    for (path, item) in document["paths"].as_object_mut().into_iter().flatten() {
        let variable = |name: &str| {
            let schema = match name {
                "run" | "backfill" | "token" | "version" => json!({"type": "integer", "minimum": 1}),
                _ => json!({"type": "string", "minLength": 1}),
            };
            json!({"name": name, "in": "path", "required": true, "schema": schema})
        };
        let variables: Vec<Value> =
            path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}')).map(variable).collect();
        for operation in item.as_object_mut().into_iter().flat_map(|item| item.values_mut()) {
            let has = |tag: &str| operation["tags"].as_array().is_some_and(|tags| tags.contains(&tag.into()));
            let header =
                json!({"name": IDEMPOTENCY_KEY, "in": "header", "schema": {"type": "string"}, "description": KEY});
            let key = has(STARTS).then_some(header);
            let own = operation["parameters"]
                .as_array()
                .into_iter()
                .flatten()
                .filter(|parameter| parameter["in"] == "query")
                .cloned();
            let (parameters, is_open): (Value, _) =
                (variables.iter().cloned().chain(own).chain(key).collect(), has(OPEN));
            operation["parameters"] = parameters;
            operation["security"] = if is_open { json!([]) } else { json!([{"token": []}]) };
            operation["responses"]["4XX"] = refusal("It is refused.");
            operation["responses"]["503"] = refusal("The database or another service cannot be used.");
        }
    }
    open_up(&mut document);
    document.to_string()
}

/// A part of an `allOf` must allow the fields of the other parts.
fn open_up(schema: &mut Value) {
    for part in
        schema.get_mut("allOf").and_then(Value::as_array_mut).into_iter().flatten().filter_map(Value::as_object_mut)
    {
        part.remove("additionalProperties");
    }
    match schema {
        Value::Object(fields) => fields.values_mut().for_each(open_up),
        Value::Array(items) => items.iter_mut().for_each(open_up),
        _ => {}
    }
}
