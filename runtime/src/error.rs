//! The error that jobs and the engine return.

use std::error::Error as StdError;
use std::fmt;

/// A result whose error is an [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a job could not be built, or why a task failed.
///
/// Any standard error and any string converts into it. `{}` prints the outermost message, and `{:#}` adds
/// the causes. `?` converts it to and from `anyhow::Error`, and to `Box<dyn Error>`.
///
/// ```
/// fn port(text: &str) -> riffle::Result<u16> {
///     Ok(text.parse()?)
/// }
/// let error = port("http").unwrap_err().context("cannot read the port");
/// assert_eq!(format!("{error:#}"), "cannot read the port: invalid digit found in string");
/// ```
pub struct Error(Box<Inner>);

struct Inner {
    cause: Box<dyn StdError + Send + Sync>,
    /// Innermost first.
    context: Vec<String>,
    names_operator: bool,
    /// Where in the stream it happened, such as the key.
    trace: Vec<String>,
    kind: ErrorKind,
}

/// What the engine does when a task fails with an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// Another attempt may succeed, so the task's region restarts. Errors are of this kind unless they say otherwise.
    Retryable,
    /// Only a change to the job can help, so the job is FAILED at once. It keeps its checkpoints.
    Fatal,
}

impl Error {
    /// An error that is only a message.
    pub fn msg(message: impl fmt::Display) -> Self {
        message.to_string().into()
    }

    /// Says what was being done, with this error as the cause.
    #[must_use]
    pub fn context(mut self, message: impl fmt::Display) -> Self {
        self.0.context.push(message.to_string());
        self
    }

    /// Makes it [`ErrorKind::Fatal`]. A conversion to another error type does not keep that.
    ///
    /// ```
    /// let error = riffle::Error::msg("the table `orders` does not exist").fatal();
    /// assert_eq!(error.context("cannot look up the order").kind(), riffle::ErrorKind::Fatal);
    /// ```
    #[must_use]
    pub fn fatal(mut self) -> Self {
        self.0.kind = ErrorKind::Fatal;
        self
    }

    /// Whether a restart is worth trying.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The error that this one was made from, below all its context.
    ///
    /// ```
    /// let error = riffle::Error::from(std::fs::read("/no/such/file").unwrap_err()).context("cannot load the rules");
    /// assert!(error.source().is::<std::io::Error>());
    /// ```
    pub fn source(&self) -> &(dyn StdError + Send + Sync + 'static) {
        &*self.0.cause
    }

    /// An error with the same messages and kind.
    pub(crate) fn duplicate(&self) -> Self {
        let mut copy = Self::msg(format_args!("{self:#}"));
        (copy.0.kind, copy.0.names_operator) = (self.0.kind, self.0.names_operator);
        copy.0.trace.clone_from(&self.0.trace);
        copy
    }

    /// Names the operator that failed. An error travels up through its chain, so only the first name counts.
    pub(crate) fn in_operator(mut self, name: &str, uid: &str) -> Self {
        if std::mem::replace(&mut self.0.names_operator, true) {
            return self;
        }
        self.0.trace.insert(0, format!("uid `{uid}`"));
        self.context(format_args!("operator `{name}` failed"))
    }

    /// Adds what an operator knows of its own failure. It is not asked about that of one further down its chain.
    pub(crate) fn traced<I: IntoIterator<Item = String>>(mut self, trace: impl FnOnce() -> I) -> Self {
        if !self.0.names_operator {
            self.0.trace.extend(trace());
        }
        self
    }

    pub(crate) fn trace(&self) -> &[String] {
        &self.0.trace
    }
}

impl<E: Into<Box<dyn StdError + Send + Sync>>> From<E> for Error {
    fn from(cause: E) -> Self {
        Self(Box::new(Inner {
            cause: cause.into(),
            context: Vec::new(),
            names_operator: false,
            trace: Vec::new(),
            kind: ErrorKind::Retryable,
        }))
    }
}

/// ```
/// fn load() -> riffle::Result<u16> {
///     Err(riffle::Error::msg("no such port").context("cannot load"))
/// }
/// fn with_anyhow() -> anyhow::Result<u16> {
///     Ok(load()?)
/// }
/// fn and_back() -> riffle::Result<u16> {
///     Ok(with_anyhow()?)
/// }
/// assert_eq!(with_anyhow().unwrap_err().chain().count(), 2);
/// assert_eq!(format!("{:#}", and_back().unwrap_err()), "cannot load: no such port");
/// ```
impl From<Error> for anyhow::Error {
    fn from(error: Error) -> Self {
        error.0.context.into_iter().fold(Self::from_boxed(error.0.cause), Self::context)
    }
}

impl From<Error> for Box<dyn StdError> {
    fn from(error: Error) -> Self {
        anyhow::Error::from(error).into()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let context = self.0.context.iter().rev();
        let mut messages = context.cloned().chain([with_causes(&*self.0.cause, f.alternate())]);
        f.write_str(&messages.next().unwrap_or_default())?;
        if f.alternate() {
            messages.try_for_each(|message| write!(f, ": {message}"))?;
        }
        Ok(())
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self:#}")
    }
}

/// An error's message and, if asked, those of its causes that it does not already quote.
pub(crate) fn with_causes(error: &(dyn StdError + 'static), causes: bool) -> String {
    let mut text = error.to_string();
    let sources = std::iter::successors(error.source().filter(|_| causes), |&cause| cause.source());
    for message in sources.map(ToString::to_string) {
        if !text.contains(&message) {
            text = format!("{text}: {message}");
        }
    }
    text
}
