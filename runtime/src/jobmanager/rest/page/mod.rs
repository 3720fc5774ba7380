//! The web page: its files, which are part of the binary, and the JSON that it polls.

mod model;

use std::time::Duration;

use axum::extract::{Query, State};
use axum::http::header::{CONTENT_SECURITY_POLICY, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use riffle_protocol::api::JobStatus;
use riffle_protocol::state::JobState;
use serde::Deserialize;
use tokio::time::timeout;

use super::pollers::Poller;
use super::{Api, Refusal};

/// Nothing comes from elsewhere, and the browser refuses to turn a string into markup or code.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'";

const POLL_INTERVAL: Duration = Duration::from_secs(1);

macro_rules! files {
    ($($kind:literal: $($name:literal)+;)+) => {
        [$($((concat!("/web/", $name), $kind, include_str!($name)),)+)+]
    };
}

pub(super) fn routes() -> Router<Api> {
    let files = files! {
        "text/css": "style.css";
        "image/svg+xml": "icon.svg";
        "text/javascript": "main.js" "dom.js" "format.js" "summary.js" "graph.js" "tasks.js" "timeline.js" "tables.js";
        "text/javascript": "address.js" "edges.js" "keys.js" "notices.js";
    };
    let mut routes = Router::new().route("/web/job.json", get(job));
    for (path, kind, content) in files.into_iter().chain([("/", "text/html", include_str!("index.html"))]) {
        let headers =
            [(CONTENT_TYPE, format!("{kind}; charset=utf-8")), (CONTENT_SECURITY_POLICY, POLICY.into())];
        routes = routes.route(path, get((headers, content)));
    }
    routes
}

#[derive(Deserialize)]
struct Poll {
    #[serde(default)]
    tab: u32,
    /// The state that the tab shows.
    after: Option<JobState>,
    /// The tab is being closed or reloaded, so the job's end need not wait for it.
    #[serde(default)]
    leaving: bool,
}

/// The server sets the pace, because a browser slows the timers of a hidden tab, which would miss the job's end.
async fn job(State(api): State<Api>, Query(poll): Query<Poll>) -> Result<Response, Refusal> {
    let mut status = api.job_manager.status.clone();
    _ = timeout(
        POLL_INTERVAL,
        status.wait_for(|status| poll.after.is_none_or(|it| has_ended_since(it, status))),
    )
    .await;
    let view = api.view().await?;
    api.pollers.replied(Poller::Page(poll.tab), poll.leaving || view.status.state.is_terminal());
    Ok(Json(model::Job::new(&view, &api.job_manager.settings, api.has_token)).into_response())
}

fn has_ended_since(shown: JobState, status: &JobStatus) -> bool {
    status.state.is_terminal() && !shown.is_terminal()
}
