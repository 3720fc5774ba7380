//! A client of Confluent's schema registry.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::RwLock;
use reqwest::StatusCode;
use serde::Deserialize;
use url::Url;

use super::codec::Codec;
use crate::error::with_causes;
use crate::state::Host;
use crate::task::TaskIo;
use crate::{Error, Result};

const MEDIA_TYPE: &str = "application/vnd.schemaregistry.v1+json";
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
const FIRST_DELAY: Duration = Duration::from_millis(100);
const LONGEST_DELAY: Duration = Duration::from_secs(5);
const SCHEMA_NOT_FOUND: u32 = 40403;
/// A new schema may take this long to reach all of the registry's nodes.
const SPREADING_TIME: Duration = Duration::from_secs(1);
/// For so long it is not asked again for an id that it did not know, or each bad message would cost that time.
const UNKNOWN_FOR: Duration = Duration::from_secs(60);
const MAX_UNKNOWN_IDS: usize = 10_000;
const MAX_REFERENCES: usize = 1000;

/// Confluent's schema registry, or one with its API. Each process asks it once for each schema.
///
/// While it is down, a task that needs a schema waits, and its status says so. If it refuses a request, the task fails. Neither
/// makes a bad record of a message, whatever the job does with the error: only an id that the registry does not know does.
///
/// ```
/// # use riffle::connectors::avro::SchemaRegistry;
/// let registry = SchemaRegistry::new("https://one:8081,https://two:8081")?.ca_file("/etc/registry/ca.pem");
/// # riffle::Result::<()>::Ok(())
/// ```
#[derive(Clone)]
pub struct SchemaRegistry {
    urls: Vec<Url>,
    login: Option<Login>,
    ca_file: Option<PathBuf>,
    identity_file: Option<PathBuf>,
    registers: bool,
    known: Arc<RwLock<HashMap<u32, Known>>>,
}

#[derive(Clone)]
enum Login {
    Basic(String, String),
    Bearer(String),
}

/// A schema, or why there is none, and since when.
type Known = Result<&'static Codec, (String, Instant)>;

/// All that is read of any of its replies.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Reply {
    id: Option<u32>,
    schema: Option<String>,
    #[serde(rename = "schemaType")]
    schema_type: Option<String>,
    references: Option<Vec<Reference>>,
    error_code: Option<u32>,
    message: String,
}

#[derive(Clone, PartialEq, Deserialize)]
struct Reference {
    subject: String,
    version: i32,
}

enum Failure {
    /// Asking again may help.
    Down(String),
    Refused(Error),
}

impl SchemaRegistry {
    /// `urls` has one, or several with commas between them, which are tried in turn.
    pub fn new(urls: &str) -> Result<Self> {
        let parse =
            |text: &str| Url::parse(text.trim()).ok().filter(|it| ["http", "https"].contains(&it.scheme()));
        let urls = urls.split(',').map(parse).collect::<Option<_>>();
        let urls = urls.ok_or("a schema registry needs a URL such as `https://registry:8081`")?;
        Ok(Self {
            urls,
            login: None,
            ca_file: None,
            identity_file: None,
            registers: true,
            known: Arc::default(),
        })
    }

    /// Logs in with a user and a password, or with an API key and its secret.
    #[must_use]
    pub fn basic_auth(self, user: impl Into<String>, password: impl Into<String>) -> Self {
        Self { login: Some(Login::Basic(user.into(), password.into())), ..self }
    }

    /// Logs in with a token.
    #[must_use]
    pub fn bearer_token(self, token: impl Into<String>) -> Self {
        Self { login: Some(Login::Bearer(token.into())), ..self }
    }

    /// Trusts the certificates in this PEM file, instead of the system's.
    #[must_use]
    pub fn ca_file(self, path: impl Into<PathBuf>) -> Self {
        Self { ca_file: Some(path.into()), ..self }
    }

    /// Shows the registry the certificate in this PEM file, which holds its key too.
    #[must_use]
    pub fn identity_file(self, path: impl Into<PathBuf>) -> Self {
        Self { identity_file: Some(path.into()), ..self }
    }

    /// Writes only with schemas that their subjects have already: Confluent's `auto.register.schemas=false`.
    #[must_use]
    pub fn without_registering(self) -> Self {
        Self { registers: false, ..self }
    }

    pub(super) fn schema_of(&self, id: u32) -> Result<&'static Codec> {
        match self.known.read().get(&id) {
            Some(Ok(codec)) => return Ok(codec),
            Some(Err((why, since))) if since.elapsed() < UNKNOWN_FOR => return Err(why.as_str().into()),
            _ => {}
        }
        let found = patiently(&format!("fetch schema {id}"), || self.fetch(id))?;
        let mut known = self.known.write();
        if known.len() > MAX_UNKNOWN_IDS {
            known.retain(|_, it| it.is_ok());
        }
        known.insert(id, found.clone().map_err(|why| (why, Instant::now())));
        Ok(found?)
    }

    pub(super) fn id_of(&self, subject: &str, schema: &str) -> Result<u32> {
        let path = &["subjects", subject, "versions"][..if self.registers { 3 } else { 2 }];
        let verb = if self.registers { "register" } else { "find" };
        patiently(&format!("{verb} the schema of subject `{subject}`"), || async {
            let reply = self.ask(path, Some(schema)).await?;
            reply.id.ok_or_else(|| Failure::Refused("the registry does not have it".into()))
        })
    }

    /// The inner error is the fault of the message that names `id`.
    async fn fetch(&self, id: u32) -> Result<Result<&'static Codec, String>, Failure> {
        let path = ["schemas", "ids", &id.to_string()];
        let mut reply = self.ask(&path, None).await?;
        if reply.schema.is_none() {
            tokio::time::sleep(SPREADING_TIME).await;
            reply = self.ask(&path, None).await?;
        }
        let Some(text) = reply.schema else {
            return Ok(Err(format!("the registry has no schema with its id, {id}")));
        };
        if let Some(other) = reply.schema_type.filter(|it| it != "AVRO") {
            return Ok(Err(format!("its schema, {id}, is of {other} and not of Avro")));
        }
        let mut named = Vec::new();
        self.gather(reply.references, &mut Vec::new(), &mut named).await?;
        Codec::parse(&text, &named).map(Ok).map_err(Failure::Refused)
    }

    /// Appends each schema that is referred to, after those that it refers to itself.
    async fn gather(
        &self,
        references: Option<Vec<Reference>>,
        seen: &mut Vec<Reference>,
        texts: &mut Vec<String>,
    ) -> Result<(), Failure> {
        for reference in references.into_iter().flatten() {
            if seen.len() == MAX_REFERENCES {
                return Err(Failure::Refused(
                    format!("it refers to more than {MAX_REFERENCES} others").into(),
                ));
            }
            if !seen.contains(&reference) {
                seen.push(reference.clone());
                let path = ["subjects", &reference.subject, "versions", &reference.version.to_string()];
                let reply = self.ask(&path, None).await?;
                Box::pin(self.gather(reply.references, seen, texts)).await?;
                texts.extend(reply.schema);
            }
        }
        Ok(())
    }

    /// Posts `schema`, or gets. That there is no such schema is an empty reply.
    async fn ask(&self, path: &[&str], schema: Option<&str>) -> Result<Reply, Failure> {
        let (client, mut trouble) = (self.client().map_err(Failure::Refused)?, String::new());
        for base in &self.urls {
            // A URL may hold a password.
            let (mut url, server) = (base.clone(), base.origin().ascii_serialization());
            _ = url.path_segments_mut().map(|mut segments| _ = segments.pop_if_empty().extend(path));
            let request = match schema {
                Some(schema) => {
                    let body = serde_json::json!({"schema": schema}).to_string();
                    client.post(url).header("Content-Type", MEDIA_TYPE).body(body)
                }
                None => client.get(url),
            };
            let request = match &self.login {
                Some(Login::Basic(user, password)) => request.basic_auth(user, Some(password)),
                Some(Login::Bearer(token)) => request.bearer_auth(token),
                None => request,
            };
            let answer = async {
                let response = request.header("Accept", MEDIA_TYPE).send().await?;
                Ok::<_, reqwest::Error>((response.status(), response.bytes().await?))
            };
            let (status, body) = match answer.await {
                Ok(answer) => answer,
                Err(cause) => {
                    trouble = format!("{server}: {}", with_causes(&cause.without_url(), true));
                    continue;
                }
            };
            let reply: Reply = serde_json::from_slice(&body).unwrap_or_default();
            let has_content = reply.id.is_some() || reply.schema.is_some();
            if (status.is_success() && has_content) || reply.error_code == Some(SCHEMA_NOT_FOUND) {
                return Ok(reply);
            }
            trouble = format!("{server} answered {status}, with `{:.500}`", reply.message);
            let is_busy = [StatusCode::REQUEST_TIMEOUT, StatusCode::TOO_MANY_REQUESTS].contains(&status);
            if !status.is_server_error() && !is_busy {
                return Err(Failure::Refused(trouble.into()));
            }
        }
        Err(Failure::Down(trouble))
    }

    /// Requests are rare, so each reads the files anew, and finds a certificate that was renewed.
    fn client(&self) -> Result<reqwest::Client> {
        let read = |path: &PathBuf| {
            std::fs::read(path)
                .map_err(|it| Error::from(it).context(format_args!("cannot read {}", path.display())))
        };
        let mut client = reqwest::Client::builder().timeout(REQUEST_TIMEOUT);
        if let Some(path) = &self.ca_file {
            let certificates = reqwest::Certificate::from_pem_bundle(&read(path)?)?;
            if certificates.is_empty() {
                return Err(format!(
                    "{} has no certificate in PEM; convert a Java trust store",
                    path.display()
                )
                .into());
            }
            client = client.tls_certs_only(certificates);
        }
        if let Some(path) = &self.identity_file {
            let unfit =
                |_| format!("{} must hold a certificate and its unencrypted key, in PEM", path.display());
            client = client.identity(reqwest::Identity::from_pem(&read(path)?).map_err(unfit)?);
        }
        Ok(client.build()?)
    }
}

/// Asks until the registry answers or the task must stop. Outside of a task, as in a job's unit test, it asks once.
fn patiently<T: Send, F: Future<Output = Result<T, Failure>>>(
    what: &str,
    ask: impl Fn() -> F + Sync,
) -> Result<T> {
    let failed = |cause: Error| cause.context(format_args!("cannot {what} at the schema registry"));
    let Some(io) = TaskIo::current() else {
        let once =
            || match tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(ask()) {
                Ok(answer) => Ok(answer),
                Err(Failure::Down(why)) => Err(failed(why.into())),
                Err(Failure::Refused(cause)) => Err(failed(cause)),
            };
        // This thread may belong to a runtime.
        return std::thread::scope(|scope| scope.spawn(once).join()).map_err(|_| "the request panicked")?;
    };
    let (mut activity, mut delay) = (format!("waiting for the schema registry, to {what}"), Duration::ZERO);
    loop {
        let asked = async {
            tokio::time::sleep(delay).await;
            Result::<_>::Ok(ask().await)
        };
        match io.wait(activity, asked)? {
            Ok(answer) => return Ok(answer),
            Err(Failure::Down(why)) => {
                activity = format!("waiting for the schema registry, to {what}: {why}");
                delay = (delay * 2).clamp(FIRST_DELAY, LONGEST_DELAY);
                tracing::warn!("The task is {activity}");
            }
            Err(Failure::Refused(cause)) => {
                // The job might take the error for a bad record, and go on.
                let error = failed(cause);
                io.fail(error.duplicate());
                return Err(error);
            }
        }
    }
}
