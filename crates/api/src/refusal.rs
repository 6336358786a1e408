use serde::{Deserialize, Serialize};
use sousa_model::Problem;
use utoipa::ToSchema;

/// The body of every error.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Refusal {
    pub code: Code,
    /// What is wrong, and what to do about it.
    pub message: String,
    /// The part of the request that is at fault, if one is.
    pub field: Option<String>,
    /// The mistakes in workflow files.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub problems: Vec<Problem>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    Invalid,
    InvalidWorkflow,
    Unauthenticated,
    Forbidden,
    /// The project has no tenant, so only an administrator may start or change its work.
    TenantRequired,
    NotFound,
    MethodNotAllowed,
    /// It cannot be done as things are now.
    Conflict,
    /// The idempotency key came with another request before.
    KeyReused,
    TooLarge,
    TooManyAttempts,
    /// The database or another service cannot be used. A change may or may not have been made.
    Unavailable,
    Internal,
}

impl Code {
    pub fn status(self) -> u16 {
        match self {
            Code::Invalid | Code::InvalidWorkflow => 400,
            Code::Unauthenticated => 401,
            Code::Forbidden | Code::TenantRequired => 403,
            Code::NotFound => 404,
            Code::MethodNotAllowed => 405,
            Code::Conflict | Code::KeyReused => 409,
            Code::TooLarge => 413,
            Code::TooManyAttempts => 429,
            Code::Internal => 500,
            Code::Unavailable => 503,
        }
    }

    pub fn because(self, message: impl Into<String>) -> Refusal {
        Refusal { code: self, message: message.into(), field: None, problems: Vec::new() }
    }
}

impl Refusal {
    pub fn invalid(field: &str, message: impl Into<String>) -> Refusal {
        Code::Invalid.because(message).at(field)
    }

    pub fn at(self, field: &str) -> Refusal {
        Refusal { field: Some(field.to_owned()), ..self }
    }
}

impl std::fmt::Display for Refusal {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Refusal {}
