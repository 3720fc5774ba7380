//! Where a server is, and how to log in.

use std::fmt;
use std::time::Duration;

use openssl::ssl::{SslConnector, SslFiletype, SslMethod, SslVerifyMode};
use openssl::x509::store::X509StoreBuilder;
use postgres_openssl::MakeTlsConnector;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode, TargetSessionAttrs};

use crate::{Error, Result};

const FORM: &str = "`postgres://USER@HOST:PORT/DATABASE` or `jdbc:postgresql://HOST:PORT/DATABASE`";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A server that has vanished is noticed after about this long.
const SILENCE: Duration = Duration::from_secs(30);
/// They tune Java's driver, and change no result here.
const OF_JAVA: [&str; 5] =
    ["defaultRowFetchSize", "prepareThreshold", "reWriteBatchedInserts", "stringtype", "tcpKeepAlive"];

/// A database on a PostgreSQL server. It connects only when a job uses it, and shows its password nowhere.
///
/// The URL is libpq's or JDBC's, and may have several hosts. Its parameters are `user`, `password`, `sslmode`, `sslrootcert`,
/// `sslcert`, `sslkey`, `ssl`, `currentSchema`, `options`, and under either's name the application's name, the timeout for
/// connecting, and whether a primary is needed. TLS is as in libpq: by default it is used if the server offers it, and only
/// `sslmode=verify-ca` and `verify-full`, or a `sslrootcert`, check the server's certificate.
///
/// ```
/// # use riffle::connectors::postgres::Postgres;
/// let url = "jdbc:postgresql://db:5432/shop?sslmode=verify-full&sslrootcert=/etc/db/ca.crt";
/// let shop = Postgres::new(url)?.user("riffle").password("secret");
/// assert_eq!(format!("{shop:?}"), "PostgreSQL at db:5432");
/// # riffle::Result::<()>::Ok(())
/// ```
#[derive(Clone)]
pub struct Postgres {
    pub(super) config: Config,
    /// For a table whose name has none.
    pub(super) schema: Option<String>,
    pub(super) retries: u32,
    check: Check,
    ca_file: Option<String>,
    certificate_file: Option<String>,
    key_file: Option<String>,
}

/// What is checked of the server's certificate.
#[derive(Clone, Copy, PartialEq)]
enum Check {
    Nothing,
    Issuer,
    IssuerAndName,
}

impl Postgres {
    /// Reads a URL.
    pub fn new(url: &str) -> Result<Self> {
        let url = url.trim().strip_prefix("jdbc:").unwrap_or(url.trim());
        let (base, query) = url.split_once('?').unwrap_or((url, ""));
        let config = base
            .parse::<Config>()
            .ok()
            .filter(|it| base.starts_with("postgres") && !it.get_hosts().is_empty());
        let mut config = config.ok_or_else(|| format!("a URL of PostgreSQL must be as in {FORM}"))?;
        config.application_name("riffle").connect_timeout(CONNECT_TIMEOUT);
        config.keepalives_idle(SILENCE / 3).keepalives_interval(SILENCE / 6).keepalives_retries(4);
        let (check, ca_file, certificate_file, key_file) = (Check::Nothing, None, None, None);
        let mut this = Self { config, schema: None, retries: 3, check, ca_file, certificate_file, key_file };
        let mut parameters = Vec::from_iter(url::form_urlencoded::parse(query.as_bytes()));
        // `sslmode` goes over `ssl`.
        parameters.sort_by_key(|(name, _)| name != "ssl");
        parameters.iter().try_for_each(|(name, value)| this.set(name, value))?;
        Ok(this)
    }

    fn set(&mut self, name: &str, value: &str) -> Result<()> {
        let config = &mut self.config;
        match (name, value) {
            ("user", _) => _ = config.user(value),
            ("password", _) => _ = config.password(value),
            ("options", _) => _ = config.options(value),
            ("application_name" | "ApplicationName", _) => _ = config.application_name(value),
            ("connect_timeout" | "connectTimeout", _) if let Ok(seconds @ 1..) = value.parse() => {
                config.connect_timeout(Duration::from_secs(seconds));
            }
            ("targetServerType", "primary" | "master")
            | ("target_session_attrs", "read-write" | "primary") => {
                config.target_session_attrs(TargetSessionAttrs::ReadWrite);
            }
            ("currentSchema", _) if !value.contains(',') => self.schema = Some(value.into()),
            ("sslrootcert", _) => self.ca_file = Some(value.into()),
            ("sslcert", _) => self.certificate_file = Some(value.into()),
            ("sslkey", _) => self.key_file = Some(value.into()),
            ("ssl", "false") => {}
            ("sslmode", "disable") => self.set_tls(SslMode::Disable, Check::Nothing),
            ("sslmode", "allow" | "prefer") => self.set_tls(SslMode::Prefer, Check::Nothing),
            ("sslmode", "require") => self.set_tls(SslMode::Require, Check::Nothing),
            ("sslmode", "verify-ca") => self.set_tls(SslMode::Require, Check::Issuer),
            ("sslmode", "verify-full") | ("ssl", "true" | "") => {
                self.set_tls(SslMode::Require, Check::IssuerAndName)
            }
            _ if OF_JAVA.contains(&name) => {}
            // A password with a `&` in it would put its rest here, so only a plain word is quoted.
            _ if !value.is_empty() && name.bytes().all(|it| it.is_ascii_alphabetic() || it == b'_') => {
                return Err(
                    format!("the URL's parameter `{name}` is not supported, or not with that value").into()
                );
            }
            _ => {
                return Err(
                    "the URL has a parameter that is not supported; percent-encode a password in it".into()
                );
            }
        }
        Ok(())
    }

    fn set_tls(&mut self, mode: SslMode, check: Check) {
        self.config.ssl_mode(mode);
        self.check = check;
    }

    /// Sets the role to log in as.
    #[must_use]
    pub fn user(mut self, user: impl Into<String>) -> Self {
        self.config.user(user);
        self
    }

    /// Sets its password.
    #[must_use]
    pub fn password(mut self, password: impl Into<String>) -> Self {
        self.config.password(password.into());
        self
    }

    /// Sets how often a commit or a lookup is tried again after an outage or a deadlock, before the task fails and its region
    /// restarts. The default is 3, after one, two and three seconds.
    #[must_use]
    pub fn max_retries(self, retries: u32) -> Self {
        Self { retries, ..self }
    }

    #[doc(hidden)]
    #[must_use]
    pub fn connect_timeout(mut self, timeout: Duration) -> Self {
        self.config.connect_timeout(timeout);
        self
    }

    /// Each connection reads the files anew, and so finds a certificate that was renewed.
    pub(super) fn tls(&self) -> Result<MakeTlsConnector> {
        let unfit = |path: &str| {
            let path = path.to_owned();
            move |cause| Error::from(cause).context(format_args!("cannot use {path} for TLS"))
        };
        let mut tls = SslConnector::builder(SslMethod::tls_client())?;
        if let Some(path) = self.ca_file.as_deref().filter(|it| *it != "system") {
            tls.set_cert_store(X509StoreBuilder::new()?.build());
            tls.set_ca_file(path).map_err(unfit(path))?;
        }
        if self.check == Check::Nothing && self.ca_file.is_none() {
            tls.set_verify(SslVerifyMode::NONE);
        }
        if let Some(path) = &self.certificate_file {
            tls.set_certificate_chain_file(path).map_err(unfit(path))?;
        }
        if let Some(path) = &self.key_file {
            // Java's driver takes keys in DER.
            let form = if path.ends_with(".pk8") { SslFiletype::ASN1 } else { SslFiletype::PEM };
            tls.set_private_key_file(path, form).map_err(unfit(path))?;
        }
        let mut connector = MakeTlsConnector::new(tls.build());
        let checks_name = self.check == Check::IssuerAndName || self.ca_file.as_deref() == Some("system");
        connector.set_callback(move |connection, _| {
            connection.set_verify_hostname(checks_name);
            Ok(())
        });
        Ok(connector)
    }
}

impl fmt::Debug for Postgres {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let port = self.config.get_ports().first().unwrap_or(&5432);
        match self.config.get_hosts().first() {
            Some(Host::Tcp(host)) => write!(f, "PostgreSQL at {host}:{port}"),
            _ => f.write_str("PostgreSQL"),
        }
    }
}
