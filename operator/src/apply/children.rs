//! Creates, repairs and deletes a job's children.

use std::time::Instant;

use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use kube::api::{DeleteParams, DynamicObject, ObjectMeta, Patch, PatchParams, PostParams, Preconditions};
use serde_json::json;

use crate::children::{Child, Kind, TOKEN_KEY};
use crate::context::Reconcile;
use crate::error::Error;
use crate::names::{self, OPERATOR};
use crate::observation::Observation;

impl Reconcile<'_> {
    /// Asks the API server whether it would take the Deployments, before a revision that runs is given up.
    /// Returns why not.
    pub(super) async fn dry_run(&self, children: &[Child]) -> Result<Option<String>, Error> {
        for child in children.iter().filter(|child| child.kind == Kind::Deployment) {
            // What stands in the way of a valid spec, such as a quota or a name in use, may pass.
            let outcome = match self.find(child.kind, &child.name).await {
                Ok(Some(found)) if !self.names.owns(&found) => Ok(()),
                Ok(_) => self.patch(child, PatchParams::apply(OPERATOR).force().dry_run()).await.map(drop),
                Err(error) => Err(error),
            };
            match outcome {
                Err(error) if error.is_invalid_object() => {
                    return Ok(Some(format!("check the pod templates and resources: {error}")));
                }
                Err(error) if !error.is_refusal() => return Err(error),
                _ => {}
            }
        }
        Ok(None)
    }

    /// Applies each child that is missing, should change, or was changed by someone else.
    pub(super) async fn apply_children(
        &mut self,
        seen: &Observation,
        children: &[Child],
    ) -> Result<(), Error> {
        self.notes.applied.retain(|(_, name), _| children.iter().any(|child| child.name == *name));
        for child in children {
            let is_child = |(kind, found): &&(Kind, ObjectMeta)| {
                *kind == child.kind && found.name.as_ref() == Some(&child.name)
            };
            let cached = seen.children.iter().find(is_child).map(|(_, found)| found);
            let (key, hash) = ((child.kind, child.name.clone()), names::hash(&child.manifest.to_string()));
            if child.kind == Kind::Certificate {
                self.store_certificate(child).await?;
                continue;
            }
            let is_in_place = match (child.kind, cached) {
                (Kind::Secret, _) if child.name != self.names.secret() => {
                    let exists = self.notes.pod_secret_seen.as_ref() == Some(&child.name)
                        || self.check_owner(child).await?;
                    self.notes.pod_secret_seen = exists.then(|| child.name.clone());
                    exists
                }
                (Kind::Secret, _) if self.notes.secret_seen.is_some() => true,
                (Kind::Secret, _) if self.check_owner(child).await? => {
                    return Err(Error::NoToken(child.name.clone()));
                }
                (Kind::Secret, _) => false,
                (kind, None) => self.check_owner(child).await? && kind.is_made_once(),
                (kind, Some(found)) => {
                    kind.is_made_once()
                        || self.notes.applied.get(&key) == Some(&(hash.clone(), version(found)))
                }
            };
            if is_in_place {
                continue;
            }
            let applied = match child.kind.is_made_once() {
                true => create(&self.api(child.kind), child).await?,
                false => self.patch(child, PatchParams::apply(OPERATOR).force()).await?,
            };
            tracing::debug!(kind = ?child.kind, name = child.name, "applied");
            self.notes.applied.insert(key, (hash, version(&applied.metadata)));
            if child.kind == Kind::Secret && child.name == self.names.secret() {
                self.notes.secret_seen = Some(Instant::now());
            }
        }
        Ok(())
    }

    /// A Secret that was not seen is created, so that no authority in use is overwritten.
    async fn store_certificate(&mut self, child: &Child) -> Result<(), Error> {
        let stored = self.notes.tls_secrets.get(&child.name).and_then(|known| known.stored.as_ref());
        if stored == self.notes.certificate.as_ref() {
            return Ok(());
        } else if stored.is_some() {
            self.patch(child, PatchParams::apply(OPERATOR).force()).await?;
            tracing::info!("renewed the certificate in Secret {}", child.name);
        } else if !self.check_owner(child).await? {
            create(&self.api(child.kind), child).await?;
        }
        self.notes.tls_secrets.remove(&child.name);
        Ok(())
    }

    pub(super) async fn delete_children(&self, obsolete: &[(Kind, ObjectMeta)]) -> Result<(), Error> {
        for (kind, child) in obsolete {
            // The version too: a later revision may have taken the child over since the cache saw it.
            let version = child.resource_version.clone().filter(|_| self.names.owns(child));
            delete(&self.api(*kind), child, version).await?;
        }
        Ok(())
    }

    /// Whether the child exists. Applying over someone else's object would take it from them, so only what an
    /// earlier FlinkJob of this name has left behind makes way.
    async fn check_owner(&self, child: &Child) -> Result<bool, Error> {
        let Some(found) = self.find(child.kind, &child.name).await? else { return Ok(false) };
        let (kind, name) = (child.kind.resource().kind, child.name.clone());
        if self.names.owns(&found) {
            Ok(true)
        } else if !self.names.is_of_earlier_job(&found) {
            Err(Error::NameTaken { kind, name })
        } else if !self.names.is_leftover(&found) {
            Err(Error::NameNotFreeYet { kind, name })
        } else if child.kind == Kind::Claim {
            self.adopt(child, &found).await.map(|()| true)
        } else {
            if child.kind == Kind::Secret {
                self.delete_leftover_pod_secret().await?;
            }
            delete(&self.api(child.kind), &found, None).await.map(|()| false)
        }
    }

    /// A claim holds the state to go on from, so it changes its owner instead of being replaced.
    async fn adopt(&self, child: &Child, found: &ObjectMeta) -> Result<(), Error> {
        let mut metadata = child.manifest["metadata"].clone();
        metadata["uid"] = found.uid.clone().into();
        let (api, patch) = (self.api(child.kind), Patch::Merge(json!({"metadata": metadata})));
        let adopted = api.patch(&child.name, &PatchParams::default(), &patch).await;
        adopted.map(drop).map_err(Error::during(format!("adopt PersistentVolumeClaim {}", child.name)))
    }

    /// Secrets cannot be listed, so only the leftover token tells the name of its copy.
    async fn delete_leftover_pod_secret(&self) -> Result<(), Error> {
        let (name, client) = (self.names.secret(), self.context.client.clone());
        let secret = Api::<Secret>::namespaced(client, &self.names.namespace).get_opt(&name).await;
        let secret = secret.map_err(Error::during(format!("read Secret {name}")))?;
        let Some(token) = secret.and_then(|secret| secret.data?.remove(TOKEN_KEY)) else { return Ok(()) };
        match self.find(Kind::Secret, &self.names.pod_secret(&String::from_utf8_lossy(&token.0))).await? {
            Some(copy) if self.names.is_leftover(&copy) => delete(&self.api(Kind::Secret), &copy, None).await,
            _ => Ok(()),
        }
    }

    async fn find(&self, kind: Kind, name: &str) -> Result<Option<ObjectMeta>, Error> {
        let found = self.api(kind).get_metadata_opt(name).await;
        let found = found.map_err(Error::during(format!("read {} {name}", kind.resource().kind)))?;
        Ok(found.map(|found| found.metadata))
    }

    async fn patch(&self, child: &Child, params: PatchParams) -> Result<DynamicObject, Error> {
        let applied = self.api(child.kind).patch(&child.name, &params, &Patch::Apply(&child.manifest)).await;
        applied.map_err(Error::during(format!("apply {} {}", child.kind.resource().kind, child.name)))
    }

    fn api(&self, kind: Kind) -> Api<DynamicObject> {
        Api::namespaced_with(self.context.client.clone(), &self.names.namespace, &kind.resource())
    }
}

/// Creates the child. Unlike an apply, that cannot overwrite anything, such as a token that pods already use.
pub async fn create(api: &Api<DynamicObject>, child: &Child) -> Result<DynamicObject, Error> {
    let params = PostParams { field_manager: Some(OPERATOR.to_owned()), ..PostParams::default() };
    let created = match serde_json::from_value(child.manifest.clone()) {
        Ok(object) => api.create(&params, &object).await,
        Err(error) => Err(kube::Error::SerdeError(error)),
    };
    created.map_err(Error::during(format!("create {} {}", child.kind.resource().kind, child.name)))
}

/// Deletes the object with this uid, unless it is gone or its `resourceVersion` is no longer `version`.
pub async fn delete(
    api: &Api<DynamicObject>,
    object: &ObjectMeta,
    version: Option<String>,
) -> Result<(), Error> {
    let name = object.name.as_deref().unwrap_or_default();
    let observed = Preconditions { uid: object.uid.clone(), resource_version: version };
    let deletion = api.delete(name, &DeleteParams::background().preconditions(observed)).await;
    match deletion.map_err(Error::during(format!("delete {}/{name}", api.resource_url()))) {
        Err(error) if !error.is_stale() => Err(error),
        _ => Ok(()),
    }
}

/// Changes when someone edits the object, but not, where the kind allows, with its status.
fn version(object: &ObjectMeta) -> String {
    let count =
        object.generation.map(|generation| generation.to_string()).or(object.resource_version.clone());
    format!("{}/{}", object.uid.as_deref().unwrap_or_default(), count.unwrap_or_default())
}
