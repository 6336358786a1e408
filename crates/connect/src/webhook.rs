//! Posts a notice to a webhook, in the form that each chat service takes.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use reqwest::Url;
use serde_json::{Value, json};
use sha2::Sha256;
use sousa_model::catalog::Medium;
use sousa_model::{Notice, Time};

use crate::Undelivered;
use crate::http::cause;

/// WeCom takes 2048 bytes of text, and the others more.
const LONGEST_CAUSE: usize = 1200;

pub fn check_url(url: &str) -> Result<Url, String> {
    Url::parse(url.trim())
        .ok()
        .filter(|url| ["http", "https"].contains(&url.scheme()))
        .ok_or("that is not a webhook's address; give the whole of it, from https://".into())
}

pub fn text(notice: &Notice) -> String {
    format!("{}\n{}\n{}", notice.title, &notice.cause[..notice.cause.floor_char_boundary(LONGEST_CAUSE)], notice.link)
}

/// No error holds the address, which is as good as a password.
pub async fn post(
    medium: Medium,
    url: &str,
    secret: Option<&str>,
    id: &str,
    notice: &Notice,
) -> Result<(), Undelivered> {
    let (mut url, text, now) = (check_url(url)?, text(notice), Time::now().timestamp());
    let body = match medium {
        Medium::Mail | Medium::Webhook => {
            let mut body = json!(notice);
            body["id"] = id.into();
            body
        }
        // A name must not become a mention or a link.
        Medium::Slack => {
            json!({"text": text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"), "mrkdwn": false})
        }
        Medium::WeCom => json!({"msgtype": "text", "text": {"content": text.replace('<', "＜")}}),
        Medium::DingTalk => {
            if let Some(secret) = secret {
                let time = now.as_millisecond().to_string();
                url.query_pairs_mut()
                    .append_pair("timestamp", &time)
                    .append_pair("sign", &sign(secret, &format!("{time}\n{secret}")));
            }
            json!({"msgtype": "text", "text": {"content": text}})
        }
        Medium::Feishu => {
            let mut body = json!({"msg_type": "text", "content": {"text": text.replace('<', "＜")}});
            if let Some(secret) = secret {
                body["timestamp"] = now.as_second().to_string().into();
                body["sign"] = sign(&format!("{}\n{secret}", now.as_second()), "").into();
            }
            body
        }
    };
    let tls = crate::tls::config().map_err(|error| error.to_string())?;
    let client = reqwest::Client::builder()
        .tls_backend_preconfigured(tls)
        .redirect(reqwest::redirect::Policy::none())
        .timeout(Duration::from_secs(20))
        .build();
    let no_reply = |error| format!("the webhook did not answer: {}", cause(&error));
    let mut reply = client
        .map_err(no_reply)?
        .post(url)
        .header("content-type", "application/json")
        .body(body.to_string())
        .send()
        .await
        .map_err(no_reply)?;
    if !reply.status().is_success() {
        return Err(format!("the webhook answered {}", reply.status()).into());
    }
    // Three of them refuse a message with the status 200.
    let (code, message) = match medium {
        Medium::DingTalk | Medium::WeCom => ("errcode", "errmsg"),
        Medium::Feishu => ("code", "msg"),
        _ => return Ok(()),
    };
    let mut bytes = Vec::new();
    while let Some(chunk) = reply.chunk().await.map_err(no_reply)?.filter(|_| bytes.len() < 16 * 1024) {
        bytes.extend(chunk);
    }
    let said: Value = serde_json::from_slice(&bytes).unwrap_or_default();
    match said[code].as_i64() {
        None | Some(0) => Ok(()),
        Some(code) => {
            Err(format!("{medium} refused it with the code {code}: {}", said[message].as_str().unwrap_or_default())
                .into())
        }
    }
}

fn sign(key: &str, message: &str) -> String {
    let mac = Hmac::<Sha256>::new_from_slice(key.as_bytes()).expect("a key may have any length");
    BASE64_STANDARD.encode(mac.chain_update(message).finalize().into_bytes())
}
