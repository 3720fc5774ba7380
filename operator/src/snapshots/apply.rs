//! Carries decisions out. Every step may be repeated, and may be the operator's last.

use std::fmt::Debug;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{DeleteParams, DynamicObject, Patch, PatchParams, PostParams, Preconditions};
use kube::core::NamespaceResourceScope;
use kube::runtime::reflector::ObjectRef;
use kube::{Api, Resource, ResourceExt};
use riffle_crds::{FlinkJob, FlinkStateSnapshot};
use serde::de::DeserializeOwned;
use serde_json::json;

use super::decision::{PolicyDecision, SnapshotDecision};
use super::metadata::{DISPOSAL_FINALIZER, ManagedMetadata, has_finalizer};
use super::observation::{PolicyObservation, SnapshotObservation};
use super::operation::Operation;
use super::referenced_job::ReferencedJob;
use super::requester::Requester;
use super::shared::Shared;
use crate::apply::{create, delete, send_event};
use crate::certificate::Certificate;
use crate::children::{Kind, TOKEN_KEY, Token};
use crate::error::Error;
use crate::follower::http_client;
use crate::job_manager::{Target, TargetTls};
use crate::names::{self, Names, OPERATOR};
use crate::notice::Notice;

impl Shared {
    /// Returns when to look at the snapshot again.
    pub(super) async fn apply_to_snapshot(
        &self,
        seen: &SnapshotObservation,
        decision: SnapshotDecision,
    ) -> Result<Option<Duration>, Error> {
        let mut snapshot = seen.snapshot.clone();
        let api = self.api_beside::<FlinkStateSnapshot>(&snapshot);
        if snapshot.status.as_ref() != Some(&decision.status) {
            // The object carries its resourceVersion, so the write fails if the decision was made from a stale one.
            snapshot.status = Some(decision.status);
            let written = api.replace_status(&snapshot.name_any(), &post_params(), &snapshot).await;
            snapshot = written.map_err(Error::during("write status"))?;
        }
        // The finalizer is in place before the request that makes the files.
        let patched = set_metadata(&api, &snapshot, &decision.metadata).await;
        if let Some(notice) = decision.notice {
            self.publish(&snapshot, notice).await;
        }
        patched?;
        self.dispatch(&snapshot, seen.referenced.as_ref(), decision.operation).await?;
        for (kind, child) in &decision.obsolete {
            delete(&self.children_beside(&snapshot, *kind), child, None).await?;
        }
        for child in &decision.missing {
            match create(&self.children_beside(&snapshot, child.kind), child).await {
                Err(error) if !error.is_stale() => {
                    return Err(self.report_error(&snapshot, error, seen.now).await);
                }
                _ => {}
            }
        }
        Ok(decision.recheck)
    }

    /// Returns when to look at the job again.
    pub(super) async fn apply_policy(
        &self,
        seen: &PolicyObservation,
        decision: PolicyDecision,
    ) -> Result<Option<Duration>, Error> {
        let job = seen.referenced.job.as_ref();
        let api = self.api_beside::<FlinkJob>(job);
        set_metadata(&api, job, &decision.metadata).await?;
        if let Some(status) = decision.status {
            let job = FlinkJob { status: Some(status), ..job.clone() };
            api.replace_status(&job.name_any(), &post_params(), &job)
                .await
                .map_err(Error::during("write status"))?;
        }
        if let Some(notice) = decision.notice {
            self.publish(job, notice).await;
        }
        // Before the new one, which a quota may refuse until these are gone.
        for snapshot in &decision.expired {
            self.expire(snapshot).await?;
        }
        if let Some(snapshot) = decision.new_snapshot {
            let created = self.api_beside(job).create(&post_params(), &snapshot).await;
            match created.map_err(Error::during(format!("create FlinkStateSnapshot {}", snapshot.name_any())))
            {
                // No savepoint can come, and the namespace must not wait for one.
                Err(error) if error.is_namespace_terminating() && seen.referenced.is_being_deleted() => {
                    tracing::warn!("FlinkJob {} is deleted without a savepoint: {error}", job.name_any());
                    set_metadata(&api, job, &ManagedMetadata { holds_finalizer: false, ..decision.metadata })
                        .await?;
                }
                Err(error) if !error.is_stale() => return Err(self.report_error(job, error, seen.now).await),
                _ => {}
            }
        }
        Ok(decision.recheck)
    }

    /// Publishes why a savepoint cannot be started, and hands the error back.
    async fn report_error(
        &self,
        about: &impl Resource<DynamicType = ()>,
        error: Error,
        time: Timestamp,
    ) -> Error {
        let (reason, message) = ("SavepointError".to_owned(), error.to_string());
        self.publish(about, Notice { key: reason.clone(), reason, message, is_warning: true, time }).await;
        error
    }

    fn children_beside(&self, snapshot: &FlinkStateSnapshot, kind: Kind) -> Api<DynamicObject> {
        Api::namespaced_with(
            self.context.client.clone(),
            &snapshot.namespace().unwrap_or_default(),
            &kind.resource(),
        )
    }

    /// Asks for disposal and deletes the object. The snapshot's own controller does the rest.
    async fn expire(&self, snapshot: &FlinkStateSnapshot) -> Result<(), Error> {
        let (api, name) = (self.api_beside::<FlinkStateSnapshot>(snapshot), snapshot.name_any());
        if snapshot.status.as_ref().is_some_and(|status| status.path.is_some()) {
            let mut finalizers = snapshot.finalizers().to_vec();
            finalizers
                .extend((!has_finalizer(snapshot, DISPOSAL_FINALIZER)).then(|| DISPOSAL_FINALIZER.into()));
            let patch = json!({
                "metadata": {"resourceVersion": snapshot.resource_version(), "finalizers": finalizers},
                "spec": {"savepoint": {"disposeOnDelete": true}},
            });
            let patched = api.patch(&name, &PatchParams::default(), &Patch::Merge(patch)).await;
            patched.map_err(Error::during(format!("expire FlinkStateSnapshot {name}")))?;
        }
        let this_one = Preconditions { uid: snapshot.uid(), resource_version: None };
        let deleted = api.delete(&name, &DeleteParams::default().preconditions(this_one)).await;
        deleted.map(drop).map_err(Error::during(format!("delete FlinkStateSnapshot {name}")))
    }

    /// Starts, keeps or stops the task that runs the snapshot's operation.
    async fn dispatch(
        &self,
        snapshot: &FlinkStateSnapshot,
        referenced: Option<&ReferencedJob>,
        operation: Option<Operation>,
    ) -> Result<(), Error> {
        let uid = snapshot.uid().unwrap_or_default();
        let (Some(operation), Some(ReferencedJob { names, job_manager: Some(target), .. })) =
            (operation, referenced)
        else {
            self.requesters().remove(&uid);
            return Ok(());
        };
        if self.requesters().get(&uid).is_some_and(|it| it.operation == operation && it.target == *target) {
            return Ok(());
        }
        let token = self.token(names).await?;
        let (wake_ups, this) =
            (self.wake_ups.clone(), ObjectRef::new(&snapshot.name_any()).within(&names.namespace));
        // The queue closes only when the operator stops.
        let changed = move || drop(wake_ups.unbounded_send(this.clone()));
        let requester = Requester::start(
            self.http_client(names, target).await?,
            target.clone(),
            token,
            operation,
            changed,
        );
        self.requesters().insert(uid, requester);
        // The snapshot may have gone meanwhile.
        self.stop_orphaned_requesters();
        Ok(())
    }

    async fn http_client(&self, job: &Names, target: &Target) -> Result<reqwest::Client, Error> {
        let mut pem = None;
        if let Some(TargetTls { secret, name }) = &target.tls {
            let api = Api::<Secret>::namespaced(self.context.client.clone(), &job.namespace);
            let found = api.get_opt(secret).await.map_err(Error::during(format!("read Secret {secret}")))?;
            pem = found.and_then(|found| Certificate(found.data?).check(name).ok());
        }
        http_client(target, pem.as_ref()).map_err(Error::NoClient)
    }

    async fn token(&self, job: &Names) -> Result<Token, Error> {
        let (api, name) =
            (Api::<Secret>::namespaced(self.context.client.clone(), &job.namespace), job.secret());
        let secret = api.get(&name).await.map_err(Error::during(format!("read Secret {name}")))?;
        let token =
            secret.data.filter(|_| job.owns(&secret.metadata)).and_then(|mut data| data.remove(TOKEN_KEY));
        token.and_then(|token| String::from_utf8(token.0).ok()).map(Token).ok_or(Error::NoToken(name))
    }

    /// Comes after the writes that end a deletion, and never fails: a namespace that is being deleted refuses Events.
    async fn publish(&self, about: &impl Resource<DynamicType = ()>, notice: Notice) {
        let key = names::hash(&format!("{}/{}", about.uid().unwrap_or_default(), notice.key));
        send_event(&self.api_beside(about), &format!("riffle.{key}"), about.object_ref(&()), &notice).await;
    }

    /// The objects of one kind in the namespace of `object`.
    fn api_beside<K>(&self, object: &impl Resource) -> Api<K>
    where
        K: Resource<DynamicType = (), Scope = NamespaceResourceScope>,
    {
        Api::namespaced(self.context.client.clone(), &object.namespace().unwrap_or_default())
    }
}

async fn set_metadata<K>(api: &Api<K>, object: &K, wanted: &ManagedMetadata) -> Result<(), Error>
where
    K: Resource + Clone + Debug + DeserializeOwned,
{
    let Some(patch) = wanted.patch(object) else { return Ok(()) };
    let name = object.name_any();
    let patched = api.patch(&name, &PatchParams::default(), &Patch::Merge(patch)).await;
    patched.map(drop).map_err(Error::during(format!("set the labels and finalizers of {name}")))
}

fn post_params() -> PostParams {
    PostParams { field_manager: Some(OPERATOR.to_owned()), ..PostParams::default() }
}
