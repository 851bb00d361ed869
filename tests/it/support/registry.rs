//! A fake schema registry: an HTTP server that serves configured responses and can fail on demand.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::{Value, json};

use super::server::spawn_server;

pub(crate) struct FakeRegistry {
    pub(crate) url: String,
    state: Arc<Mutex<FakeRegistryState>>,
}

#[derive(Default)]
pub(crate) struct FakeRegistryState {
    /// Response bodies by path. An entry with a query string takes precedence over one without.
    pub(crate) responses: HashMap<String, Value>,
    /// An injected status code and body that replace every response.
    pub(crate) fault: Option<(u16, String)>,
    /// Each request whose target starts with one of these gets HTTP 403.
    pub(crate) forbidden_prefixes: Vec<String>,
    /// Injected status codes by path, without the query string.
    pub(crate) statuses: HashMap<String, u16>,
    /// The head and body of every request so far.
    pub(crate) requests: Vec<String>,
}

impl FakeRegistry {
    pub(crate) fn start() -> Self {
        let (address, state) = spawn_server(serve_connection);
        let url = format!("http://{address}");
        Self { url, state }
    }

    /// The registry does not respond while the returned guard is held.
    pub(crate) fn lock_state(&self) -> MutexGuard<'_, FakeRegistryState> {
        self.state.lock().unwrap()
    }

    pub(crate) fn set_response(&self, path: &str, body: Value) {
        self.lock_state().responses.insert(path.into(), body);
    }

    /// Registers `schema` with `id`, as version 1 of each of `subjects`.
    pub(crate) fn register_schema(&self, id: u32, schema: &str, subjects: &[&str]) {
        self.set_response(&format!("/schemas/ids/{id}"), json!({ "schema": schema }));
        let versions = subjects
            .iter()
            .map(|subject| json!({ "subject": subject, "version": 1 }));
        self.set_response(&format!("/schemas/ids/{id}/versions"), versions.collect());
    }

    /// Sets the response for one version of `subject`, and makes it the latest.
    pub(crate) fn register_version(&self, subject: &str, version: u32, id: u32, schema: &str) {
        let document =
            json!({ "subject": subject, "version": version, "id": id, "schema": schema });
        let versions_path = format!("/subjects/{subject}/versions");
        self.set_response(&format!("/schemas/ids/{id}/versions"), json!([document]));
        self.set_response(&format!("/schemas/ids/{id}"), document.clone());
        self.set_response(&format!("{versions_path}/{version}"), document.clone());
        self.set_response(&format!("{versions_path}/latest"), document);
        self.set_response(&versions_path, (1..=version).collect());
    }

    pub(crate) fn set_http_status(&self, path: &str, status: u16) {
        self.lock_state().statuses.insert(path.into(), status);
    }

    /// The number of requests whose target starts with `prefix`.
    pub(crate) fn count_requests_to(&self, prefix: &str) -> usize {
        let (state, start) = (self.lock_state(), format!("GET {prefix}"));
        state
            .requests
            .iter()
            .filter(|request| request.starts_with(&start))
            .count()
    }

    pub(crate) fn start_outage(&self) {
        self.lock_state().fault = Some((503, String::new()));
    }

    pub(crate) fn end_outage(&self) {
        self.lock_state().fault = None;
    }

    pub(crate) fn count_requests(&self) -> usize {
        self.lock_state().requests.len()
    }
}

fn serve_connection(mut stream: TcpStream, state: &Mutex<FakeRegistryState>) -> Option<()> {
    let mut reader = BufReader::new(&stream);
    let mut request = String::new();
    while reader.read_line(&mut request).ok()? > 2 {}
    let content_length = request
        .lines()
        .find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    reader
        .take(content_length.unwrap_or(0))
        .read_to_string(&mut request)
        .ok()?;
    let target = request.split(' ').nth(1)?.to_owned();
    let mut state = state.lock().ok()?;
    state.requests.push(request);
    let response = state
        .responses
        .get(&target)
        .or(state.responses.get(target.split('?').next()?));
    let path_status = state.statuses.get(target.split('?').next()?);
    let path_fault = path_status.map(|&status| (status, String::new()));
    let (status, body) = match (state.fault.clone().or(path_fault), response) {
        (Some(fault), _) => fault,
        _ if (state.forbidden_prefixes.iter()).any(|prefix| target.starts_with(prefix)) => {
            (403, String::new())
        }
        (None, Some(response)) => (200, response.to_string()),
        (None, None) => (404, json!({ "error_code": 40403 }).to_string()),
    };
    let len = body.len();
    write!(
        stream,
        "HTTP/1.1 {status} -\r\nConnection: close\r\nContent-Length: {len}\r\n\r\n{body}"
    )
    .ok()
}
