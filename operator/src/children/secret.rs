//! The Secrets with the token and the certificate that a job's processes, and the operator, show to each other.

use std::fmt;

use k8s_openapi::api::core::v1::Secret;

use super::{Child, ChildBuilder, Kind};
use crate::certificate::Certificate;
use crate::names::{Names, string_map};

/// The token's key in the Secret.
pub const TOKEN_KEY: &str = "token";

/// A job's token.
#[derive(Clone, PartialEq)]
pub struct Token(pub String);

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Token(..)")
    }
}

/// The Secret that people and the operator read. It is not immutable, because a kubelet stops watching such a Secret,
/// and would give its token to the pods of a later job of the same name.
pub fn build(ChildBuilder { names, token, .. }: &ChildBuilder) -> Child {
    Child::new(names, Kind::Secret, names.secret(), holding(token))
}

/// The Secret that pods read, unless their revision is from before there was such a copy.
pub fn build_for_pods(ChildBuilder { names, token, revision, .. }: &ChildBuilder) -> Option<Child> {
    let secret = Secret { immutable: Some(true), ..holding(token) };
    revision.pod_defaults.map(|_| Child::new(names, Kind::Secret, names.pod_secret(&token.0), secret))
}

pub fn certificate(names: &Names, certificate: &Certificate) -> Child {
    let secret = Secret { data: Some(certificate.0.clone()), ..Default::default() };
    Child::new(names, Kind::Certificate, names.certificate(), secret)
}

fn holding(token: &Token) -> Secret {
    Secret { string_data: Some(string_map([(TOKEN_KEY, &token.0)])), ..Default::default() }
}
