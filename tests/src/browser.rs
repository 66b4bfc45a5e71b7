//! Headless Chromium, through WebDriver. It can resolve no name, so it reaches only 127.0.0.1.

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Instant;

use fantoccini::elements::Element;
use fantoccini::{ClientBuilder, Locator};
use hyper_util::client::legacy::connect::HttpConnector;
use rustix::process::{Pid, Signal};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};
use serde_json::{Value, json};

use crate::process::{Daemon, Scratch, is_root};
use crate::{PATIENCE, build_dir, eventually, free_port, until};

pub const CONTROL: char = '\u{e009}';
pub const DOWN: char = '\u{e015}';
pub const ESCAPE: char = '\u{e00c}';
const TAB: char = '\u{e004}';
pub const ENTER: char = '\u{e007}';

pub struct Browser {
    pub page: fantoccini::Client,
    driver: Daemon,
    pub folder: Scratch,
}

/// Chromium aborts its requests, even on loopback, when an interface of the machine changes, as one does whenever
/// another test makes a Docker network. It has no flag against that, so what `start` starts cannot ask the kernel.
fn blind_to_interfaces(start: impl FnOnce() -> Daemon + Send) -> Daemon {
    let argument = |index, value: i32| {
        SeccompCondition::new(index, SeccompCmpArgLen::Dword, SeccompCmpOp::Eq, value as u64).unwrap()
    };
    let asking = SeccompRule::new(vec![argument(0, libc::AF_NETLINK), argument(2, libc::NETLINK_ROUTE)]).unwrap();
    let (refuse, machine) =
        (SeccompAction::Errno(libc::EAFNOSUPPORT as u32), std::env::consts::ARCH.try_into().unwrap());
    let filter = SeccompFilter::new([(libc::SYS_socket, vec![asking])].into(), SeccompAction::Allow, refuse, machine);
    let filtered = || {
        seccompiler::apply_filter(&BpfProgram::try_from(filter.unwrap()).unwrap()).unwrap();
        start()
    };
    // The filter stays on the thread that installs it.
    std::thread::scope(|scope| scope.spawn(filtered).join().unwrap())
}

impl Browser {
    pub async fn start() -> Self {
        let (folder, port) = (Scratch::default(), free_port());
        let mut command = Command::new("chromedriver");
        command.arg(format!("--port={port}")).env("TMPDIR", &*folder).env("HOME", &*folder).process_group(0);
        let mut driver = blind_to_interfaces(|| Daemon::spawn(&mut command, folder.join("driver.log")));
        let url = format!("http://127.0.0.1:{port}");
        driver.until_answering(&format!("{url}/status")).await;
        let mut flags = vec![
            "--headless",
            "--disable-gpu",
            "--disable-background-networking",
            "--disable-component-update",
            "--no-proxy-server",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        ];
        flags.extend(is_root().then_some("--no-sandbox"));
        let options = json!({ "goog:chromeOptions": { "args": flags }, "goog:loggingPrefs": { "browser": "SEVERE" } });
        let mut builder = ClientBuilder::new(HttpConnector::new());
        let page = builder.capabilities(options.as_object().unwrap().clone()).connect(&url).await.unwrap();
        let browser = Self { page, driver, folder };
        browser.emulate(1280, 800, "light").await;
        browser
    }

    async fn driver_call(&self, path: &str, body: Value) -> Value {
        let port =
            self.driver.output().split("successfully on port ").nth(1).unwrap().split('.').next().unwrap().to_owned();
        let url = format!("http://127.0.0.1:{port}/session/{}/{path}", self.page.session_id().await.unwrap().unwrap());
        let answer: Value =
            crate::http().build().unwrap().post(url).json(&body).send().await.unwrap().json().await.unwrap();
        assert!(answer["value"]["error"].is_null(), "{body}: {answer}");
        answer["value"].clone()
    }

    pub async fn emulate(&self, width: u32, height: u32, scheme: &str) {
        let size = json!({ "width": width, "height": height, "deviceScaleFactor": 1, "mobile": false });
        let media = json!({ "features": [{ "name": "prefers-color-scheme", "value": scheme }] });
        for (command, params) in [("Emulation.setDeviceMetricsOverride", size), ("Emulation.setEmulatedMedia", media)] {
            self.driver_call("goog/cdp/execute", json!({ "cmd": command, "params": params })).await;
        }
    }

    /// Script errors and policy violations since the last call.
    pub async fn errors(&self) -> Vec<Value> {
        let log = self.driver_call("se/log", json!({ "type": "browser" })).await;
        log.as_array().unwrap().iter().filter(|entry| entry["source"] != "network").cloned().collect()
    }

    pub async fn open(&self, url: &str) {
        self.page.goto(url).await.unwrap();
    }

    /// Waits for an element that is shown and enabled. Of several, it takes the last.
    pub async fn find(&self, selector: &str) -> Element {
        eventually(selector, async || {
            let element = self.page.find_all(Locator::Css(selector)).await.ok()?.pop()?;
            (element.is_displayed().await.ok()? && element.is_enabled().await.ok()?).then_some(element)
        })
        .await
    }

    pub async fn click(&self, selector: &str) {
        until(selector, async || {
            let element = self.find(selector).await;
            let clicked = element.click().await.is_ok();
            if !clicked {
                // The driver scrolls it to the bottom edge, where the button that leads to the latest can cover it.
                self.page.execute("arguments[0].scrollIntoView({block: 'center'})", vec![json!(element)]).await.ok();
            }
            clicked
        })
        .await;
    }

    pub async fn fill(&self, selector: &str, text: &str) {
        self.find(selector).await.send_keys(text).await.unwrap();
    }

    pub async fn say(&self, text: &str) {
        self.fill("#text", &format!("{text}{ENTER}")).await;
    }

    pub async fn script(&self, source: &str) -> Value {
        self.page.execute(source, Vec::new()).await.unwrap()
    }

    /// The shown text of all that matches.
    pub async fn text(&self, selector: &str) -> String {
        let source = "return [...document.querySelectorAll(arguments[0])].map((found) => found.innerText).join('\\n')";
        let found = self.page.execute(source, vec![selector.into()]).await.unwrap_or_default();
        found.as_str().unwrap_or_default().to_owned()
    }

    pub async fn until_text(&self, selector: &str, part: &str) {
        let deadline = Instant::now() + PATIENCE;
        until(part, async || {
            let is_there = self.text(selector).await.contains(part);
            assert!(
                is_there || Instant::now() < deadline,
                "no {part:?} in {selector} of:\n{}",
                self.text("body").await
            );
            is_there
        })
        .await;
    }

    pub async fn sign_in_to_gitea(&self, account: &str) {
        self.fill("#user_name", account).await;
        self.fill("#password", &format!("{}{ENTER}", crate::gitea::PASSWORD)).await;
        self.click("#authorize-app").await;
    }

    pub async fn until_title(&self, part: &str) {
        until(part, async || self.page.title().await.unwrap().contains(part)).await;
    }

    pub async fn until_true(&self, expression: &str) {
        until(expression, async || {
            self.page.execute(&format!("return {expression}"), Vec::new()).await.is_ok_and(|value| value == true)
        })
        .await;
    }

    /// Types into whatever has the focus.
    pub async fn press(&self, keys: &str) {
        self.page.active_element().await.unwrap().send_keys(keys).await.unwrap();
    }

    /// Fails if the Tab key never leads there.
    pub async fn tab_to(&self, selector: &str) {
        for _ in 0..200 {
            if self.script(&format!("return document.activeElement.matches({selector:?})")).await == true {
                return;
            }
            let key = |kind| json!({ "type": kind, "value": TAB.to_string() });
            let keys = json!({ "type": "key", "id": "keys", "actions": [key("keyDown"), key("keyUp")] });
            self.driver_call("actions", json!({ "actions": [keys] })).await;
        }
        panic!("the keyboard does not reach {selector}");
    }

    /// Unfolds every run and call, and waits until they are drawn.
    pub async fn open_calls(&self) {
        self.script("for (const it of document.querySelectorAll('.run[aria-expanded=false], .card:not([open]) > summary')) it.click()").await;
        self.until_true("!document.querySelector('.card:is(.done, .failed):not(:has(> footer > .actor))')").await;
    }

    /// As from a file manager.
    pub async fn drop_file(&self, file: &std::path::Path) {
        for kind in ["dragEnter", "dragOver", "drop"] {
            let data = json!({ "items": [], "files": [file], "dragOperationsMask": 1 });
            let params = json!({ "type": kind, "x": 600, "y": 300, "data": data });
            self.driver_call("goog/cdp/execute", json!({ "cmd": "Input.dispatchDragEvent", "params": params })).await;
        }
    }

    /// Makes requests to these addresses fail.
    pub async fn block(&self, patterns: &[&str]) {
        for (command, params) in
            [("Network.enable", json!({})), ("Network.setBlockedURLs", json!({ "urls": patterns }))]
        {
            self.driver_call("goog/cdp/execute", json!({ "cmd": command, "params": params })).await;
        }
    }

    pub async fn clipboard(&self) -> Value {
        let grant = json!({ "cmd": "Browser.grantPermissions", "params": { "permissions": ["clipboardReadWrite"] } });
        self.driver_call("goog/cdp/execute", grant).await;
        self.script("return navigator.clipboard.readText()").await
    }

    /// Checks the page's accessibility and takes a screenshot: light and dark, on a desktop and a phone.
    pub async fn review(&self, name: &str) {
        for (device, width, scheme) in
            [("phone", 390, "dark"), ("phone", 320, "light"), ("desktop", 1280, "dark"), ("desktop", 1280, "light")]
        {
            self.emulate(width, 800, scheme).await;
            let shortfalls = self.script(&format!("{}\nreturn shortfalls()", include_str!("accessibility.js"))).await;
            self.screenshot(&format!("{name}-{device}-{scheme}")).await;
            assert_eq!(shortfalls, json!([]), "{name} on a {scheme} {device}");
        }
    }

    /// Saves it under `target/screenshots`, to be looked at.
    pub async fn screenshot(&self, name: &str) {
        let folder = build_dir().parent().unwrap().join("screenshots");
        std::fs::create_dir_all(&folder).unwrap();
        std::fs::write(folder.join(format!("{name}.png")), self.page.screenshot().await.unwrap()).unwrap();
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // The driver leads a process group of its own, which holds the browser too.
        rustix::process::kill_process_group(Pid::from_raw(self.driver.id() as i32).unwrap(), Signal::KILL).ok();
    }
}
