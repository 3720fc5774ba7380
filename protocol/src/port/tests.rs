use axum::Router;
use axum::routing::get;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpSocket;

use super::*;

const PATIENCE: Duration = Duration::from_mins(1);

async fn serve(seats: usize, idle_timeout: Duration, routes: Router) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(
        Port::with_limits(listener, seats, idle_timeout).serve_plain(routes.route("/", get("hello"))),
    );
    address
}

async fn connect(host: &str, to: SocketAddr) -> TcpStream {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(SocketAddr::new(host.parse().unwrap(), 0)).unwrap();
    socket.connect(to).await.unwrap()
}

async fn ask(stream: &mut TcpStream, path: &str) {
    stream.write_all(format!("GET {path} HTTP/1.1\r\nConnection: close\r\n\r\n").as_bytes()).await.unwrap();
}

/// All that comes until the port closes the connection, which it must.
async fn rest_of(mut stream: TcpStream) -> String {
    let mut text = String::new();
    timeout(PATIENCE, stream.read_to_string(&mut text)).await.unwrap().unwrap();
    text
}

#[tokio::test]
async fn a_connection_is_closed_when_idle_before_within_or_after_a_request() {
    let address = serve(8, Duration::from_millis(500), Router::new()).await;
    for (said, is_answered) in [("", false), ("GET / HT", false), ("GET / HTTP/1.1\r\n\r\n", true)] {
        let mut stream = connect("127.0.0.1", address).await;
        stream.write_all(said.as_bytes()).await.unwrap();
        assert_eq!(rest_of(stream).await.ends_with("hello"), is_answered, "{said}");
    }
}

#[tokio::test]
async fn a_flood_loses_its_own_seats_and_neither_a_request_s_nor_another_host_s() {
    let [entered, released] = [(); 2].map(|()| CancellationToken::new());
    let wait = {
        let (entered, released) = (entered.clone(), released.clone());
        || async move {
            entered.cancel();
            released.cancelled().await;
            "at last"
        }
    };
    let address = serve(4, PATIENCE * 2, Router::new().route("/wait", get(wait))).await;
    let (mut quiet, mut waiting) = (connect("127.0.0.2", address).await, connect("127.0.0.1", address).await);
    ask(&mut waiting, "/wait").await;
    entered.cancelled().await;

    let mut flood = Vec::new();
    for _ in 0..12 {
        flood.push(connect("127.0.0.1", address).await);
    }
    for stream in flood.drain(..10) {
        assert_eq!(rest_of(stream).await, "");
    }
    released.cancel();
    assert!(rest_of(waiting).await.ends_with("at last"));
    ask(&mut quiet, "/").await;
    assert!(rest_of(quiet).await.ends_with("hello"));
}
