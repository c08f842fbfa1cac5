//! HTTP requests from inside a namespace.

use std::time::Duration;

use ureq::Agent;

use crate::Namespace;

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub body: String,
}

impl Namespace {
    /// Any status is a reply; the error says why none came.
    pub fn get(&self, url: &str) -> Result<Reply, String> {
        self.get_with(url, &[])
    }

    /// Like [`Self::get`], with query parameters that still need encoding.
    pub fn get_with(&self, url: &str, query: &[(&str, &str)]) -> Result<Reply, String> {
        let config = Agent::config_builder()
            .proxy(None)
            .http_status_as_error(false)
            .timeout_global(Some(Duration::from_secs(60)));
        let request = Agent::from(config.build()).get(url);
        let request = request.query_pairs(query.iter().copied());
        self.enter(|| {
            let mut response = request.call()?;
            Ok(Reply {
                status: response.status().as_u16(),
                body: response.body_mut().with_config().read_to_string()?,
            })
        })
        .map_err(|error: ureq::Error| format!("GET {url}: {error}"))
    }

    /// The body of a reply with status 200.
    pub fn get_ok(&self, url: &str) -> Result<String, String> {
        match self.get(url)? {
            Reply { status: 200, body } => Ok(body),
            other => Err(format!("GET {url}: {other:?}")),
        }
    }
}
