//! The JobManager's HTTP server: Riffle's own routes, Flink's REST API, and the web page.

mod flink;
mod own;
mod page;
mod pollers;

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{DefaultBodyLimit, Request, State};
use axum::http::{HeaderValue, Method, StatusCode, Uri, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use riffle_protocol::api::HOT_KEYS_PATH;
use riffle_protocol::config::Secret;
use riffle_protocol::port::{Port, Stream};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::pollers::Pollers;
use super::JobManagerHandle;
use super::master::JobView;
use crate::control::wire::is_authorized;
use crate::control::{Time, Transport};

/// Requests are journalled, so they must be small.
const MAX_BODY_BYTES: usize = 16 << 10;
/// How long a server that closes waits for the replies that are under way.
const LAST_REPLIES: Duration = Duration::from_secs(1);

/// What every route can reach.
#[derive(Clone)]
struct Api {
    job_manager: JobManagerHandle,
    pollers: Arc<Pollers>,
    disposals: Arc<flink::Disposals>,
    has_token: bool,
}

impl Api {
    async fn view(&self) -> Result<Arc<JobView>, Refusal> {
        let view = self.job_manager.view().await;
        view.ok_or_else(|| Refusal::new(StatusCode::SERVICE_UNAVAILABLE, "The JobManager is exiting."))
    }
}

pub(crate) struct RestServer {
    pollers: Arc<Pollers>,
    closing: CancellationToken,
    serving: TaskTracker,
}

impl RestServer {
    pub fn start(
        listener: TcpListener,
        transport: Transport,
        token: Option<Secret>,
        job_manager: JobManagerHandle,
    ) -> Self {
        let server =
            Self { pollers: Arc::default(), closing: CancellationToken::new(), serving: TaskTracker::new() };
        let has_token = token.is_some();
        let routes = Router::new()
            .merge(own::routes())
            .merge(page::routes())
            .merge(flink::routes())
            .nest("/v1", flink::routes())
            .fallback(unknown_path)
            .method_not_allowed_fallback(unknown_method)
            .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
            .layer(middleware::from_fn_with_state(token, guard))
            .with_state(Api {
                job_manager,
                pollers: server.pollers.clone(),
                disposals: Arc::default(),
                has_token,
            });
        let open = move |stream| open(stream, transport.clone());
        server.serving.spawn(Port::new(listener).serve(routes, open, server.closing.clone()));
        server.serving.close();
        server
    }

    /// For a process that exits because its job has ended: first lets those who are polling hear of that.
    pub async fn close(&self) {
        self.pollers.all_served().await;
        self.closing.cancel();
        _ = timeout(LAST_REPLIES, self.serving.wait()).await;
    }
}

/// What comes to `localhost` has crossed no network. That is how `kubectl port-forward` brings a browser.
async fn open(stream: TcpStream, transport: Transport) -> io::Result<Stream> {
    let host = stream.local_addr()?.ip().to_canonical();
    let is_local = host == Ipv4Addr::LOCALHOST || host == Ipv6Addr::LOCALHOST;
    if is_local { Transport::default() } else { transport }.accept(stream).await
}

/// An error in the shape of Flink's.
struct Refusal(StatusCode, String);

impl Refusal {
    fn new(code: StatusCode, message: impl Into<String>) -> Self {
        Self(code, message.into())
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.0, Json(serde_json::json!({ "errors": [self.1] }))).into_response()
    }
}

async fn unknown_path(uri: Uri) -> Refusal {
    Refusal::new(StatusCode::NOT_FOUND, format!("Riffle has no route {}.", uri.path()))
}

async fn unknown_method(method: Method) -> Refusal {
    Refusal::new(StatusCode::METHOD_NOT_ALLOWED, format!("This route does not take {method}."))
}

async fn guard(
    State(token): State<Option<Secret>>,
    request: Request,
    next: Next,
) -> Result<Response, Refusal> {
    let headers = request.headers();
    let offered = headers.get(header::AUTHORIZATION).and_then(|it| it.to_str().ok()?.strip_prefix("Bearer "));
    // Keys are the job's data.
    if !matches!(*request.method(), Method::GET | Method::HEAD) || request.uri().path() == HOT_KEYS_PATH {
        if !is_authorized(token.as_ref(), offered) {
            let message = "This request needs the job's token, as `Authorization: Bearer TOKEN`. For Flink's \
                           command line, set FLINK_REST_CLIENT_HEADERS to `Authorization:Bearer TOKEN`.";
            return Err(Refusal::new(StatusCode::UNAUTHORIZED, message));
        }
        // Loopback keeps other hosts away, but not the sites that a browser on this one has open.
        if token.is_none() && headers.contains_key(header::ORIGIN) {
            return Err(Refusal::new(
                StatusCode::FORBIDDEN,
                "A web page may not change a job that has no token.",
            ));
        }
    }
    let mut response = next.run(request).await;
    response.headers_mut().insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    Ok(response)
}

/// A time or a duration as Flink and JavaScript count it.
fn millis(time: Time) -> i64 {
    i64::try_from(time.as_millis()).unwrap_or(i64::MAX)
}
