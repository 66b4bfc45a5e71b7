//! Signing in, and staying so, with providers that cannot run here. The stand-in has each one's documented habits.

use glovebox_tests::client::Session;
use glovebox_tests::issuer::{Issuer, Maker};
use glovebox_tests::server::Server;
use glovebox_tests::{assert_contains, json, until};

const CREDENTIAL: &str = "[[projects.default.credentials]]\nenv = 'TOKEN'\nlogin = 'idp'\n";

async fn has_token(session: &Session) -> bool {
    session.sh("echo ${TOKEN:+yes}.").await.starts_with("yes")
}

#[tokio::test]
async fn people_sign_in_and_their_tokens_are_renewed() {
    let address = "ana@example.com";
    for (maker, settings, claims) in [
        (
            Maker::Auth0,
            "",
            json!({ "sub": "auth0|1", "email": address, "email_verified": "true", "updated_at": "2026-12-01T10:00:00.000Z" }),
        ),
        (Maker::GitLab, "", json!({ "sub": "1", "email": address, "email_verified": true })),
        (Maker::Entra, "", json!({ "sub": "a", "email": address, "xms_edov": true })),
        (
            Maker::Entra,
            "scopes = ['offline_access', 'api://shop/read']",
            json!({ "sub": "a", "email": address, "xms_edov": true }),
        ),
        (Maker::Keycloak, "", json!({ "sub": "a", "email": address, "email_verified": true })),
    ] {
        let issuer = Issuer::start().await;
        issuer.behaviour().maker = maker;
        issuer.behaviour().lifetime = Some(4);
        let server = Server::on_shared_host(&format!(
            "{}allow = ['domain:example.com']\n{settings}\n{CREDENTIAL}",
            issuer.login("idp")
        ))
        .await;
        let (user, status, page) = issuer.try_sign_in(&server, claims).await;
        assert_eq!(status, 200, "{maker:?}: {page}");
        let session = user.new_session().await;
        let is_renewed = async || {
            assert!(has_token(&session).await, "{maker:?}");
            issuer.behaviour().issued.len() > 2
        };
        until("two refreshes", is_renewed).await;
    }
}

#[tokio::test]
async fn a_short_id_token_is_renewed_only_for_a_command_that_needs_it() {
    let issuer = Issuer::start().await;
    issuer.behaviour().maker = Maker::GitLab;
    issuer.behaviour().id_lifetime = Some(5);
    let kubernetes = "[[projects.cluster.credentials]]\nenv = 'TOKEN'\nlogin = 'idp'\ntoken = 'id'";
    let server = Server::on_shared_host(&(issuer.config("") + kubernetes)).await;
    let user = issuer.sign_in(&server, "alice").await;
    let (session, cluster) = (user.new_session().await, user.new_session_with(json!({ "project": "cluster" })).await);
    let expiry = std::time::Instant::now() + std::time::Duration::from_secs(5);
    until("the ID token to expire", async || has_token(&session).await && std::time::Instant::now() > expiry).await;
    assert_contains(&cluster.get("/access").await.to_string(), "ready");
    assert_eq!(issuer.behaviour().refreshes, 0);
    assert!(has_token(&cluster).await && issuer.behaviour().refreshes == 1);
}

#[tokio::test]
async fn entra_admits_no_unverified_address_and_says_when_it_has_left_the_groups_out() {
    let issuer = Issuer::start().await;
    issuer.behaviour().maker = Maker::Entra;
    let server = Server::on_shared_host(
        &(issuer.login("idp") + "scopes = ['email']\nallow = ['domain:example.com', 'group:1234']"),
    )
    .await;
    for (claims, expected) in [
        (json!({ "sub": "a", "email": "ana@example.com" }), "is not allowed"),
        (json!({ "sub": "a", "email": "ana@example.com", "xms_edov": false }), "is not allowed"),
        (json!({ "sub": "a", "_claim_names": { "groups": "src1" } }), "so many groups that the provider named none"),
    ] {
        let (_, status, page) = issuer.try_sign_in(&server, claims).await;
        assert!(status == 403 && page.contains(expected), "{page}");
    }
    assert_contains(&server.command(&["doctor"]).await.1, "Add offline_access to `scopes`");
}
