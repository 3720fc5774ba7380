//! The endpoints that the kubelet probes.

use axum::Router;
use axum::http::StatusCode;
use axum::routing::get;
use riffle_protocol::port::Port;
use tokio::net::TcpListener;

use crate::caches::Scope;

/// Serves `/healthz` and `/readyz`. Liveness ignores the API server: a restart would not bring it back.
pub async fn serve(listener: TcpListener, scopes: Vec<Scope>) {
    let ready = move || async move {
        match scopes.iter().flat_map(Scope::unlisted).collect::<Vec<_>>().as_slice() {
            [] => (StatusCode::OK, "ok".to_owned()),
            kinds => (StatusCode::SERVICE_UNAVAILABLE, format!("not listed yet: {}", kinds.join(", "))),
        }
    };
    let routes = Router::new().route("/healthz", get(|| async { "ok" })).route("/readyz", get(ready));
    Port::new(listener).serve_plain(routes).await;
}
