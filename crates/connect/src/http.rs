//! Makes the request of an `http` task, and judges the reply.

use std::error::Error;
use std::time::Duration;

use memchr::memmem::Finder;
use reqwest::redirect::Policy;
use sousa_model::{Check, Request, Values};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(60);
/// How much of a reply's body goes into the log.
const LOGGED: usize = 64 * 1024;

/// Keeps connections warm from one request to the next.
#[derive(Clone)]
pub struct Client {
    for_reading: reqwest::Client,
    /// After a 301 or 302 the request would go on as a GET with no body, and its 200 would pass for success.
    for_writing: reqwest::Client,
    /// For a task that expects a redirect.
    staying: reqwest::Client,
}

impl Client {
    pub fn new() -> Result<Client, String> {
        let tls = crate::tls::config().map_err(|error| format!("could not set up TLS: {error}"))?;
        let build = |policy| {
            let builder = reqwest::Client::builder().user_agent(concat!("sousa/", env!("CARGO_PKG_VERSION")));
            // A request is sent once: whether it is safe to repeat is for the task's `retries` to say.
            let builder = builder.connect_timeout(CONNECT_TIMEOUT).retry(reqwest::retry::never()).redirect(policy);
            let builder = builder.referer(false).tls_backend_preconfigured(tls.clone());
            builder.build().map_err(|error| format!("could not set up HTTP: {}", cause(&error)))
        };
        let keeping_method = Policy::custom(|redirect| match redirect.status().as_u16() {
            301 | 302 => redirect.stop(),
            _ => Policy::default().redirect(redirect),
        });
        Ok(Client {
            for_reading: build(Policy::default())?,
            for_writing: build(keeping_method)?,
            staying: build(Policy::none())?,
        })
    }

    /// Gives the outputs of a reply that passes, or else the reason. A body of any size streams through the checks;
    /// it becomes an output if it is text of at most `keep` bytes.
    pub async fn send(
        &self,
        request: Request,
        keep: usize,
        log: &mut (dyn FnMut(&[u8]) + Send),
    ) -> Result<Values, String> {
        let Request { method, url, headers, body, check, name } = request;
        let expects_redirect = check.status.iter().any(|range| *range.start() >= 300 && *range.end() < 400);
        let client = match method.as_str() {
            _ if expects_redirect => &self.staying,
            "GET" | "HEAD" => &self.for_reading,
            _ => &self.for_writing,
        };
        let mut builder = client.request(method.parse().map_err(|_| format!("has no such method as {method}"))?, &url);
        for (name, value) in headers {
            builder = builder.header(name, value.into_bytes());
        }
        // Some servers refuse a POST or PUT that has no length.
        match body {
            Some(body) if !body.is_empty() => builder = builder.body(body),
            _ if method.starts_with('P') => builder = builder.header("content-length", "0"),
            _ => {}
        }
        let request = builder.build().map_err(|error| format!("could not make its request: {}", cause(&error)))?;
        // A query often holds a token, so it stays out of the log.
        let place = format!("{}{}", request.url().origin().ascii_serialization(), request.url().path());
        log(format!("{method} {place}\n").as_bytes());

        let mut reply =
            client.execute(request).await.map_err(|error| format!("got no reply from {place}: {}", cause(&error)))?;
        let status = reply.status();
        log(format!("{:?} {status}\n", reply.version()).as_bytes());
        let [mut wanted, mut unwanted] = [&check.contains, &check.lacks].map(|text| text.as_deref().map(Search::new));
        let (mut kept, mut length) = (Vec::new(), 0);
        while let Some(chunk) =
            reply.chunk().await.map_err(|error| format!("got only part of its reply: {}", cause(&error)))?
        {
            log(&chunk[..chunk.len().min(LOGGED.saturating_sub(length))]);
            length += chunk.len();
            if length <= keep {
                kept.extend(&chunk);
            }
            wanted.iter_mut().chain(&mut unwanted).for_each(|search| search.feed(&chunk));
        }
        if length > LOGGED {
            log(format!("\n[{} more bytes]\n", length - LOGGED).as_bytes());
        }

        judge(&check, status, wanted, unwanted)?;
        let mut outputs = Values::from([(format!("{name}.status"), status.as_u16().to_string())]);
        outputs.extend(
            String::from_utf8(kept).ok().filter(|_| length <= keep).map(|body| (format!("{name}.response"), body)),
        );
        Ok(outputs)
    }
}

fn judge(
    check: &Check,
    status: reqwest::StatusCode,
    wanted: Option<Search>,
    unwanted: Option<Search>,
) -> Result<(), String> {
    if !check.status.iter().any(|range| range.contains(&status.as_u16())) {
        let show = |range: &std::ops::RangeInclusive<u16>| match range.start() == range.end() {
            true => range.start().to_string(),
            false => format!("{}xx", range.start() / 100),
        };
        return Err(format!(
            "got the status {status}, not {}",
            check.status.iter().map(show).collect::<Vec<_>>().join(" or ")
        ));
    }
    // The text is given whole, since a secret that was cut short could not be masked.
    match (wanted, unwanted) {
        (Some(search), _) if !search.found => Err(format!("got a reply that lacks `{}`", search.text)),
        (_, Some(search)) if search.found => Err(format!("got a reply that contains `{}`", search.text)),
        _ => Ok(()),
    }
}

/// Looks for text in a stream, also across its chunks.
struct Search<'a> {
    text: &'a str,
    finder: Finder<'a>,
    window: Vec<u8>,
    found: bool,
}

impl<'a> Search<'a> {
    fn new(text: &'a str) -> Search<'a> {
        Search { text, finder: Finder::new(text), window: Vec::new(), found: text.is_empty() }
    }

    fn feed(&mut self, chunk: &[u8]) {
        if !self.found {
            self.window.extend(chunk);
            self.found = self.finder.find(&self.window).is_some();
            self.window.drain(..self.window.len().saturating_sub(self.text.len()));
        }
    }
}

/// The innermost error, which says what happened without the URL.
pub fn cause(error: &reqwest::Error) -> String {
    let innermost = std::iter::successors(error.source(), |&error| error.source()).last();
    innermost.map_or_else(|| "the request failed".into(), |error| error.to_string())
}

#[cfg(test)]
mod tests {
    use super::Search;

    #[test]
    fn text_is_found_across_chunks() {
        let body = "状态: all done.".as_bytes();
        for size in 1..body.len() {
            let [mut present, mut absent] = ["态: all d", "all  done"].map(Search::new);
            body.chunks(size)
                .for_each(|chunk| [&mut present, &mut absent].into_iter().for_each(|search| search.feed(chunk)));
            assert!(present.found && !absent.found, "chunks of {size}");
        }
    }
}
