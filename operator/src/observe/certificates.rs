//! Reads the Secrets with a job's certificates, and makes or renews the operator's own.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use kube::Api;

use super::SECRET_RECHECK;
use crate::certificate::Certificate;
use crate::context::Reconcile;
use crate::error::Error;
use crate::memory::TlsSecret;

/// A Secret that is missing or unfit is read this often: cert-manager may be about to write it.
const FLAW_RECHECK: Duration = Duration::from_secs(2);

impl Reconcile<'_> {
    pub(super) async fn read_certificates(&mut self, is_dormant: bool, now: Timestamp) -> Result<(), Error> {
        let deployed = self.job.status.as_ref().and_then(|it| it.revision.as_ref()?.tls_secret.clone());
        let names: Vec<_> = self.names.tls_secret(&self.job.spec).into_iter().chain(deployed).collect();
        self.notes.tls_secrets.retain(|name, _| names.contains(name));
        for name in &names {
            let is_fresh = self.notes.tls_secrets.get(name).is_some_and(|known| {
                is_dormant
                    || known.seen.elapsed() < known.flaw.as_ref().map_or(SECRET_RECHECK, |_| FLAW_RECHECK)
            });
            if !is_fresh {
                self.read_certificate(name).await?;
            }
        }

        let Some(own) = self.notes.tls_secrets.get(&self.names.certificate()) else {
            self.notes.certificate = None;
            return Ok(());
        };
        // A deleted Secret comes back as it was remembered, so that new pods can join those that run.
        let is_good = |it: &&Certificate| !it.is_due(now);
        let (stored, remembered) = (own.stored.as_ref(), self.notes.certificate.as_ref());
        let good = stored.filter(|_| own.flaw.is_none()).filter(is_good);
        self.notes.certificate =
            Some(match good.or(remembered.filter(|_| stored.is_none()).filter(is_good)) {
                Some(good) => good.clone(),
                None => Certificate::issue(&self.names.tls_name(), stored.or(remembered), now)?,
            });
        Ok(())
    }

    /// Why the user's Secret that the edited spec names cannot be used.
    pub(super) fn tls_flaw(&self) -> Option<String> {
        let name = self.names.tls_secret(&self.job.spec).filter(|name| *name != self.names.certificate())?;
        let flaw = self.notes.tls_secrets.get(&name)?.flaw.as_ref()?;
        Some(format!("spec.tls.secretName: Secret {name} cannot be used: {flaw}"))
    }

    async fn read_certificate(&mut self, name: &str) -> Result<(), Error> {
        let api = Api::<Secret>::namespaced(self.context.client.clone(), &self.names.namespace);
        let secret = api.get_opt(name).await.map_err(Error::during(format!("read Secret {name}")))?;
        let is_the_job_s =
            |secret: &Secret| name != self.names.certificate() || self.names.owns(&secret.metadata);
        let stored = secret.filter(is_the_job_s).map(|secret| Certificate(secret.data.unwrap_or_default()));
        let checked = match &stored {
            Some(stored) => stored.check(&self.names.tls_name()),
            None => Err(format!("it does not exist in namespace {}", self.names.namespace)),
        };
        let earlier = self.notes.tls_secrets.remove(name).and_then(|known| known.pem);
        let (flaw, pem) = (checked.clone().err(), checked.ok().or(earlier));
        self.notes.tls_secrets.insert(name.to_owned(), TlsSecret { seen: Instant::now(), stored, flaw, pem });
        Ok(())
    }
}
