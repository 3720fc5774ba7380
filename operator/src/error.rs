//! Why a reconcile did not finish.

/// A failed reconcile. It is tried again.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A request to the API server failed.
    #[error("cannot {action}: {}", describe(.source))]
    Api { action: String, source: Box<kube::Error> },
    /// An object that is not the job's has the name of one of its children.
    #[error("{kind} {name} exists and does not belong to this FlinkJob: delete it, or rename the FlinkJob")]
    NameTaken { kind: String, name: String },
    /// A child of a deleted FlinkJob of the same name is still there.
    #[error("{kind} {name} of an earlier FlinkJob of this name has yet to go; this job starts once it has")]
    NameNotFreeYet { kind: String, name: String },
    /// The job's Secret was replaced by one with no token.
    #[error("Secret {0} holds no token: delete it, and the operator makes a new one")]
    NoToken(String),
    /// The operating system gave no random bytes.
    #[error("cannot make a token: the system's random number generator failed")]
    NoRandomness,
    /// The same, or a name that no certificate can have.
    #[error("cannot make a certificate: {0}")]
    NoCertificate(#[from] rcgen::Error),
    /// The job's certificate cannot be used, so its JobManager cannot be reached.
    #[error("{0}")]
    NoClient(String),
    /// The API server is slow or away.
    #[error("the API server did not answer in time")]
    Timeout,
}

impl Error {
    /// For `map_err`: says what the request was for.
    pub fn during(action: impl Into<String>) -> impl FnOnce(kube::Error) -> Self {
        move |source| Self::Api { action: action.into(), source: Box::new(source) }
    }

    fn status(&self) -> Option<&kube::core::Status> {
        match self {
            Self::Api { source, .. } => match source.as_ref() {
                kube::Error::Api(status) => Some(status),
                _ => None,
            },
            _ => None,
        }
    }

    /// Whether the object changed or vanished since it was observed.
    pub fn is_stale(&self) -> bool {
        self.status().is_some_and(|status| matches!(status.code, 404 | 409))
    }

    /// Whether someone else wrote the object first.
    pub fn is_conflict(&self) -> bool {
        self.status().is_some_and(|status| status.code == 409)
    }

    /// Whether nothing can be created, because the namespace is being deleted.
    pub fn is_namespace_terminating(&self) -> bool {
        let details = self.status().and_then(|status| status.details.as_ref());
        details
            .is_some_and(|details| details.causes.iter().any(|cause| cause.reason == "NamespaceTerminating"))
    }

    /// Whether the API server will never take this object.
    pub fn is_invalid_object(&self) -> bool {
        // Server-side apply answers an unknown or mistyped field with a 500.
        self.status().is_some_and(|status| {
            matches!(status.code, 400 | 422) || status.message.contains("failed to create typed patch object")
        })
    }

    /// Whether a person has to act, as on a quota, so that status must say so.
    pub fn is_refusal(&self) -> bool {
        matches!(self, Self::NameTaken { .. } | Self::NameNotFreeYet { .. } | Self::NoToken(_))
            || self.is_invalid_object()
            || self.status().is_some_and(|status| status.code == 403)
    }
}

fn describe(error: &kube::Error) -> String {
    match error {
        kube::Error::Api(status) => status.message.clone(),
        other => other.to_string(),
    }
}
