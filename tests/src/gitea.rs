//! A real Gitea. The test accounts alice and bob each have a private repository `notes`; alice is in
//! the organisation `ops`.

use std::process::Command;

use data_encoding::BASE64;
use serde_json::{Value, json};

use crate::client::{Client, text};
use crate::process::{Daemon, Scratch, not_as_root, run};
use crate::server::Server;
use crate::tls::Authority;
use crate::{free_port, tool, write_files};

pub const PASSWORD: &str = "dummy-password-1";
pub const ACCOUNTS: [&str; 2] = ["alice", "bob"];

pub struct Gitea {
    _daemon: Daemon,
    _folder: Scratch,
    pub url: String,
    pub port: u16,
}

impl Gitea {
    pub async fn start() -> Self {
        Self::start_with(None).await
    }

    /// With an authority, it serves HTTPS.
    pub async fn start_with(authority: Option<&Authority>) -> Self {
        Self::launch("127.0.0.1", authority).await
    }

    /// On another of this machine's addresses, for containers to reach.
    pub async fn start_as(address: &str) -> Self {
        Self::launch(address, None).await
    }

    async fn launch(address: &str, authority: Option<&Authority>) -> Self {
        let tls = authority.map(|ca| {
            format!("PROTOCOL = https\nCERT_FILE = {}\nKEY_FILE = {}\n", ca.path("tls.pem"), ca.path("tls.key"))
        });
        let (folder, port) = (Scratch::default(), free_port());
        let url = format!("{}://{address}:{port}", if tls.is_some() { "https" } else { "http" });
        let tls = tls.unwrap_or_default();
        let user = run(not_as_root("id".as_ref()).arg("-un")).trim().to_owned();
        let settings = format!(
            "WORK_PATH = {}\nRUN_USER = {user}\n[server]\n{tls}HTTP_ADDR = {address}\nHTTP_PORT = {port}\nROOT_URL = {url}/\n\
             DISABLE_SSH = true\nOFFLINE_MODE = true\n[database]\nDB_TYPE = sqlite3\n\
             [security]\nINSTALL_LOCK = true\nPASSWORD_HASH_ALGO = pbkdf2_v1\n\
             [oauth2]\nINVALIDATE_REFRESH_TOKENS = true\n[cron.update_checker]\nENABLED = false\n[actions]\nENABLED = false\n",
            folder.display()
        );
        write_files(&folder, &[("app.ini", &settings)]);
        let gitea = |arguments: &[&str]| -> Command {
            let mut command = not_as_root(&tool("peers/bin/gitea"));
            let path = format!("{}:/usr/bin:/bin", tool("peers/bin").display());
            command.env_clear().env("PATH", path).env("HOME", &*folder).env("USER", &user).current_dir(&*folder);
            command.arg("-c").arg(folder.join("app.ini")).args(arguments);
            command
        };
        run(&mut gitea(&["migrate"]));
        for name in ACCOUNTS {
            let account = ["--username", name, "--password", PASSWORD, "--email", &format!("{name}@example.test")];
            run(gitea(&["admin", "user", "create", "--must-change-password=false"]).args(account));
        }
        let mut daemon = Daemon::spawn(&mut gitea(&["web"]), folder.join("gitea.log"));
        daemon.until_answering(&format!("{url}/api/healthz")).await;

        let gitea = Self { _daemon: daemon, _folder: folder, url, port };
        for name in ACCOUNTS {
            gitea.post(name, "/user/repos", json!({ "name": "notes", "private": true, "auto_init": true })).await;
            gitea.commit(name, "whose.txt", &format!("private notes of {name}\n")).await;
        }
        gitea.post("alice", "/orgs", json!({ "username": "ops" })).await;
        gitea
    }

    pub async fn post(&self, account: &str, path: &str, body: Value) -> Value {
        let request = Client::new(&self.url).http.post(format!("{}/api/v1{path}", self.url));
        let response = request.basic_auth(account, Some(PASSWORD)).json(&body).send().await.unwrap();
        assert!(response.status().is_success(), "{path}: {:?}", response.text().await);
        response.json().await.unwrap()
    }

    /// Adds a file to the account's `notes`, and returns the commit.
    pub async fn commit(&self, account: &str, path: &str, content: &str) -> String {
        let body = json!({ "content": BASE64.encode(content.as_bytes()) });
        text(&self.post(account, &format!("/repos/{account}/notes/contents/{path}"), body).await["commit"]["sha"])
            .to_owned()
    }

    /// Goes through Gitea's forms as a browser would.
    pub async fn sign_in(&self, server: &Server, account: &str) -> Client {
        self.sign_in_with(server.stranger(), account).await
    }

    pub async fn sign_in_with(&self, client: Client, account: &str) -> Client {
        let mut page = client.visit("/login/forge").await;
        for (path, answers) in [
            ("/user/login", &[("user_name", account), ("password", PASSWORD)][..]),
            ("/login/oauth/grant", &[("granted", "true")]),
        ] {
            let html = page.text().await.unwrap().replace("&#43;", "+");
            let hidden = html.split(r#"type="hidden" name=""#).skip(1).filter_map(|rest| {
                let (name, rest) = rest.split_once(r#"" value=""#)?;
                Some((name, rest.split('"').next()?))
            });
            let form: Vec<_> = hidden.chain(answers.iter().copied()).collect();
            page = client.http.post(format!("{}{path}", self.url)).form(&form).send().await.unwrap();
        }
        assert_eq!(client.ok("GET", "/account", Value::Null).await["name"], account);
        client
    }

    /// Returns Glovebox's `client_id` and `client_secret`.
    pub async fn register(&self, glovebox_url: &str) -> Value {
        let callback = format!("{glovebox_url}/login/forge/callback");
        let body = json!({ "name": "Glovebox", "confidential_client": true, "redirect_uris": [callback] });
        self.post("alice", "/user/applications/oauth2", body).await
    }

    /// Registers Glovebox, and returns a `[login.forge]` table that more keys can follow.
    pub async fn login(&self, glovebox_url: &str) -> String {
        let client = self.register(glovebox_url).await;
        format!(
            "[login.forge]\nissuer = '{}'\nclient_id = {}\nclient_secret = {}\nscopes = ['openid', 'profile', 'email', 'groups']\n",
            self.url, client["client_id"], client["client_secret"]
        )
    }
}
