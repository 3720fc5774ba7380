//! Headless Chromium, driven over WebDriver. It needs `chromedriver` on the path.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::shell::{Listener, PATIENCE};

/// A window that shows a job's page.
pub struct Browser {
    driver: Listener,
    /// The path of the session, which all commands are under.
    session: String,
    _profile: TempDir,
}

fn text(value: &Value) -> &str {
    value.as_str().expect("the driver has sent a string")
}

impl Browser {
    /// Starts the browser, and loads the page.
    pub fn open(page: SocketAddr) -> Self {
        let profile = TempDir::new().expect("cannot make a folder");
        let mut command = Command::new("chromedriver");
        let driver =
            Listener::start(command.arg("--port=0").env("TMPDIR", profile.path()), "successfully on port ");
        let mut browser = Self { driver, session: "/session".into(), _profile: profile };
        let mut flags = vec![
            "--headless",
            "--disable-gpu",
            "--disable-quic",
            "--disable-component-update",
            "--disable-dev-shm-usage",
            "--no-proxy-server",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.*",
            // Chromium exits when the pipe closes, so it never outlives its driver.
            "--remote-debugging-pipe",
            "--window-size=1400,1000",
        ];
        flags.extend((crate::run(&["id", "-u"]) == "0").then_some("--no-sandbox"));
        let wanted =
            json!({"goog:chromeOptions": {"args": flags}, "goog:loggingPrefs": {"browser": "WARNING"}});
        let session = browser.command("", json!({"capabilities": {"alwaysMatch": wanted}}));
        browser.session = format!("/session/{}", text(&session["sessionId"]));
        browser.command("/url", json!({ "url": format!("http://{page}/") }));
        browser
    }

    /// The driver speaks only HTTP/1.1, and keeps the connection open.
    fn send(&self, method: &str, path: &str, body: &str) -> std::io::Result<Value> {
        let (driver, session, length) = (self.driver.address, &self.session, body.len());
        let mut stream = BufReader::new(TcpStream::connect(driver)?);
        stream.get_ref().set_read_timeout(Some(PATIENCE))?;
        let request = format!(
            "{method} {session}{path} HTTP/1.1\r\nHost: {driver}\r\nContent-Length: {length}\r\n\r\n{body}"
        );
        stream.get_mut().write_all(request.as_bytes())?;
        let head: Vec<_> =
            stream.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let length = head.iter().find_map(|line| line.strip_prefix("Content-Length:")?.trim().parse().ok());
        Ok(serde_json::from_reader::<_, Value>(stream.take(length.unwrap_or(0)))?["value"].take())
    }

    #[track_caller]
    fn command(&self, path: &str, body: Value) -> Value {
        let value = self.send("POST", path, &body.to_string()).expect("the driver does not answer");
        assert!(value.get("error").is_none(), "{path} {body}: {}", value["message"]);
        value
    }

    /// The value of an expression in JavaScript.
    #[track_caller]
    pub fn evaluate(&self, expression: &str) -> Value {
        self.command("/execute/sync", json!({"script": format!("return {expression}"), "args": []}))
    }

    /// The text of each element that matches.
    pub fn texts(&self, selector: &str) -> Vec<String> {
        let script = format!("[...document.querySelectorAll({})].map(it => it.textContent)", json!(selector));
        serde_json::from_value(self.evaluate(&script)).expect("a list of texts")
    }

    /// Waits until the texts of the elements that match satisfy `holds`, and returns them.
    #[track_caller]
    pub fn until(&self, selector: &str, holds: impl Fn(&[String]) -> bool) -> Vec<String> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let texts = self.texts(selector);
            if holds(&texts) {
                return texts;
            }
            assert!(Instant::now() < deadline, "`{selector}` is still {texts:?}");
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    /// Waits until an element that matches has all these words.
    #[track_caller]
    pub fn expect_words(&self, selector: &str, words: &[&str]) {
        self.until(selector, |texts| texts.iter().any(|text| words.iter().all(|word| text.contains(word))));
    }

    /// Waits until the elements that match have exactly these texts.
    #[track_caller]
    pub fn expect(&self, selector: &str, expected: &[&str]) {
        self.until(selector, |texts| texts == expected);
    }

    #[track_caller]
    fn act(&self, selector: &str, action: &str, body: Value) {
        let found = self.command("/element", json!({"using": "css selector", "value": selector}));
        let id = text(found.as_object().and_then(|it| it.values().next()).expect("an element's id"));
        self.command(&format!("/element/{id}/{action}"), body);
    }

    /// Clicks the first element that matches.
    #[track_caller]
    pub fn click(&self, selector: &str) {
        self.act(selector, "click", json!({}));
    }

    /// Sends keys to the first element that matches.
    #[track_caller]
    pub fn type_in(&self, selector: &str, keys: &str) {
        self.act(selector, "value", json!({ "text": keys }));
    }

    /// Presses one of the browser's buttons: `back`, `forward` or `refresh`.
    pub fn press(&self, button: &str) {
        self.command(&format!("/{button}"), json!({}));
    }

    /// Loads the page in a new tab. Returns the tab that was in front.
    pub fn duplicate_tab(&self) -> Value {
        let (old, url) = (self.send("GET", "/window", "").expect("a tab"), self.evaluate("location.href"));
        self.switch_to(&self.command("/window/new", json!({"type": "tab"}))["handle"]);
        self.command("/url", json!({ "url": url }));
        old
    }

    /// Brings a tab to the front.
    pub fn switch_to(&self, tab: &Value) {
        self.command("/window", json!({ "handle": tab }));
    }

    /// Takes on a screen of this size.
    pub fn resize(&self, width: u32, height: u32) {
        let screen = json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.emulate("setDeviceMetricsOverride", &screen);
    }

    /// `light` or `dark`.
    pub fn prefer_color_scheme(&self, scheme: &str) {
        self.emulate(
            "setEmulatedMedia",
            &json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]}),
        );
    }

    fn emulate(&self, what: &str, params: &Value) {
        self.command("/goog/cdp/execute", json!({"cmd": format!("Emulation.{what}"), "params": params}));
    }

    /// Requires that no script failed, no policy was broken, and nothing but a poll failed to load.
    #[track_caller]
    pub fn assert_clean_console(&self) {
        let mut log: Vec<Value> =
            serde_json::from_value(self.command("/se/log", json!({"type": "browser"}))).expect("a list");
        log.retain(|entry| {
            entry["source"] != "network" || !text(&entry["message"]).contains("/web/job.json")
        });
        assert_eq!(log, [Value::Null; 0]);
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let script = json!({"script": "return document.body.innerText", "args": []}).to_string();
            eprintln!("--- the page\n{:?}", self.send("POST", "/execute/sync", &script));
            eprintln!("--- its console\n{:?}", self.send("POST", "/se/log", r#"{"type": "browser"}"#));
        }
        _ = self.send("DELETE", "", "");
    }
}
