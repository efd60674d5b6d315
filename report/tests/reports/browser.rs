//! Headless Chromium, driven by the DevTools protocol on a pipe.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::MetadataExt;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;
use std::{env, fs, thread};

use serde_json::{Value, json};
use tempfile::TempDir;

const PATIENCE: Duration = Duration::from_secs(120);
const FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
                     --disable-component-update --disable-sync --remote-debugging-pipe";

pub(crate) struct Browser {
    process: Child,
    messages: Receiver<Value>,
    session: Option<Value>,
    events: Vec<Value>,
    calls: u64,
    folder: TempDir,
}

impl Browser {
    pub(crate) fn start() -> Option<Self> {
        let path = env::var_os("PATH").unwrap_or_default();
        let Some(program) = env::split_paths(&path).map(|folder| folder.join("chromium")).find(|it| it.is_file())
        else {
            assert!(env::var_os("CI").is_none(), "chromium is not on PATH");
            eprintln!("skipped: chromium is not on PATH");
            return None;
        };
        let folder = TempDir::new().unwrap();
        let is_root = folder.path().metadata().unwrap().uid() == 0;
        let mut process = Command::new("sh")
            .args(["-c", r#"exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1"#, "sh"])
            .arg(program)
            .args(FLAGS.split(' ').chain(is_root.then_some("--no-sandbox")))
            .arg(format!("--user-data-dir={}/profile", folder.path().display()))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let (output, (sender, messages)) = (BufReader::new(process.stdout.take().unwrap()), channel());
        let mut parsed = output.split(0).map_while(|message| serde_json::from_slice(&message.ok()?).ok());
        thread::spawn(move || parsed.try_for_each(|message| sender.send(message)));

        let mut browser = Self { process, messages, session: None, events: Vec::new(), calls: 0, folder };
        let target = browser.call("Target.createTarget", json!({"url": "about:blank"}));
        let session = browser.call("Target.attachToTarget", json!({"targetId": target["targetId"], "flatten": true}));
        browser.session = Some(session["sessionId"].clone());
        for domain in ["Page", "Runtime", "Log", "Network"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        Some(browser)
    }

    pub(crate) fn call(&mut self, method: &str, params: Value) -> Value {
        self.send(method, params).unwrap();
        loop {
            let mut message = self.messages.recv_timeout(PATIENCE).expect(method);
            if message["id"] == self.calls {
                assert!(message["error"].is_null(), "{method}: {message}");
                return message["result"].take();
            }
            self.events.push(message);
        }
    }

    pub(crate) fn open(&mut self, page: &str) {
        let path = self.folder.path().join(format!("{}.html", self.calls));
        fs::write(&path, page).unwrap();
        self.events.clear();
        self.call("Page.navigate", json!({"url": format!("file://{}", path.display())}));
        while self.events("Page.loadEventFired").is_empty()
            || self.evaluate("location.protocol + document.readyState") != "file:complete"
        {
            self.events.push(self.messages.recv_timeout(PATIENCE).expect("the page never loaded"));
        }
    }

    pub(crate) fn evaluate(&mut self, expression: &str) -> Value {
        let mut answer = self.call("Runtime.evaluate", json!({"expression": expression, "returnByValue": true}));
        assert!(answer["exceptionDetails"].is_null(), "{expression}: {answer}");
        answer["result"]["value"].take()
    }

    /// The text of each element that matches and is on show.
    pub(crate) fn shown(&mut self, selector: &str) -> Vec<String> {
        let all = format!("[...document.querySelectorAll({})]", json!(selector));
        let texts = self.evaluate(&format!("{all}.filter(it => it.checkVisibility()).map(it => it.textContent)"));
        serde_json::from_value(texts).unwrap()
    }

    /// With the mouse, so that what is covered or hidden cannot be clicked.
    pub(crate) fn click(&mut self, selector: &str) {
        let element = format!("document.querySelector({})", json!(selector));
        let area = self.evaluate(&format!("{element}.scrollIntoView(); {element}.getBoundingClientRect().toJSON()"));
        let [x, y] = ["x", "y"].map(|axis| area[axis].as_f64().unwrap() + 4.0);
        for kind in ["mousePressed", "mouseReleased"] {
            let event = json!({"type": kind, "x": x, "y": y, "button": "left", "clickCount": 1});
            self.call("Input.dispatchMouseEvent", event);
        }
    }

    /// Since the page was opened, it has logged nothing and asked for nothing but itself.
    pub(crate) fn assert_quiet(&self) {
        for method in ["Log.entryAdded", "Runtime.exceptionThrown", "Runtime.consoleAPICalled"] {
            assert_eq!(self.events(method), [] as [&Value; 0]);
        }
        let requests = self.events("Network.requestWillBeSent");
        assert_eq!(requests.len(), 1, "{requests:?}");
    }

    fn events(&self, method: &str) -> Vec<&Value> {
        self.events.iter().filter(|event| event["method"] == method).collect()
    }

    fn send(&mut self, method: &str, params: Value) -> std::io::Result<()> {
        self.calls += 1;
        let mut message = json!({"id": self.calls, "method": method, "params": params});
        if let Some(session) = &self.session {
            message["sessionId"] = session.clone();
        }
        self.process.stdin.as_mut().unwrap().write_all(format!("{message}\0").as_bytes())
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        self.session = None;
        _ = self.send("Browser.close", json!({}));
        while self.messages.recv_timeout(PATIENCE).is_ok() {}
        _ = self.process.kill();
        _ = self.process.wait();
    }
}
