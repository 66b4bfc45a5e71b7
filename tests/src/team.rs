//! A server with several people: alice and bob are on call, carol is not, and root is an administrator.

use serde_json::{Value, json};

use crate::client::{Client, Session, text};
use crate::issuer::Issuer;
use crate::model::Model;
use crate::server::Server;

pub struct Team {
    pub alice: Client,
    pub bob: Client,
    pub carol: Client,
    pub admin: Client,
    pub server: Server,
    pub issuer: Issuer,
    pub model: Model,
}

pub fn claims(name: &str) -> Value {
    json!({ "sub": name, "groups": if ["alice", "bob"].contains(&name) { ["ops"] } else { ["sales"] } })
}

impl Team {
    /// Commands get `$TOKEN`. `more` follows the key of the project `default`.
    pub fn config(issuer: &Issuer, model: &Model, more: &str) -> String {
        format!(
            "{}price = {{ input = 3, output = 15 }}\n{}allow = ['*']\nadmins = ['subject:root']\n[groups]\noncall = ['idp/group:ops']\n\
             [[projects.default.credentials]]\nenv = 'TOKEN'\nlogin = 'idp'\n\
             [projects.default]\nnetwork = ['127.0.0.1:{}']\nenv = {{ IDP = '{}' }}\n{more}",
            model.config(),
            issuer.login("idp"),
            issuer.server.port,
            issuer.server.url
        )
    }

    pub async fn start(more: &str) -> Self {
        Self::on(Server::prepare(), more).await
    }

    /// As [`Server::on_shared_host`].
    pub async fn on_shared_host(more: &str) -> Self {
        Self::on(Server::prepare().sharing_host(), more).await
    }

    async fn on(server: Server, more: &str) -> Self {
        let (issuer, model) = (Issuer::start().await, Model::start().await);
        let server = server.start(&Self::config(&issuer, &model, more)).await;
        let sign_in = async |name| issuer.try_sign_in(&server, claims(name)).await.0;
        let (alice, bob, carol, admin) =
            (sign_in("alice").await, sign_in("bob").await, sign_in("carol").await, sign_in("root").await);
        Self { alice, bob, carol, admin, server, issuer, model }
    }
}

impl Session {
    /// With a person or a group, by name. Returns the share's path.
    pub async fn share_with(&self, name: &str) -> String {
        let candidates = self.get("/shares").await["candidates"].clone();
        let candidate = candidates.as_array().unwrap().iter().find(|candidate| candidate["name"] == name).unwrap();
        let share = self.client.ok("POST", &self.path("/shares"), json!({ "audience": candidate["audience"] })).await;
        self.path(&format!("/shares/{}", text(&share["share_id"])))
    }

    pub fn seen_by(&self, client: &Client) -> Self {
        Self { id: self.id.clone(), client: client.clone() }
    }

    pub async fn copy(&self) -> Self {
        Self { id: text(&self.act("copy").await["id"]).to_owned(), client: self.client.clone() }
    }
}
