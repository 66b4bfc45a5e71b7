//! Who gets in.

use glovebox_tests::issuer::Issuer;
use glovebox_tests::server::Server;
use glovebox_tests::{Value, assert_contains, json};

#[tokio::test]
async fn only_the_printed_link_signs_in_the_local_user() {
    let issuer = Issuer::start().await;
    let mut server = Server::on_shared_host("").await;
    for path in ["/login/local", "/login/local?token=", "/login/local?token=0"] {
        assert_eq!(server.stranger().visit(path).await.status(), 403);
    }
    let (user, old_link) = (server.local_user().await, server.link.clone());
    server.restart().await;
    assert_eq!(server.stranger().visit(&old_link).await.status(), 403);
    assert_eq!(user.call("GET", "/sessions", Value::Null).await.0, 200);

    server.restart_with(&issuer.config("")).await;
    assert!(!server.link.contains("token"));
    assert_eq!(user.call("GET", "/sessions", Value::Null).await.0, 401);
    assert_eq!(server.stranger().visit("/login/local?token=").await.status(), 403);
}

#[tokio::test]
async fn allow_decides_at_sign_in_and_afterwards() {
    let issuer = Issuer::start().await;
    let rules = "allow = ['group:ops:owners', 'domain:example.com', 'email:ana@example.org', 'subject:7']";
    let mut server = Server::on_shared_host(&(issuer.login("idp") + rules)).await;
    for (claims, admitted) in [
        (json!({ "sub": "1", "groups": ["ops", "ops:owners"] }), true),
        (json!({ "sub": "2", "groups": ["ops"] }), false),
        (json!({ "sub": "2", "groups": null }), false),
        (json!({ "sub": "3", "email": "bo@EXAMPLE.com", "email_verified": true }), true),
        (json!({ "sub": "4", "email": "bo@example.com", "email_verified": false }), false),
        (json!({ "sub": "4", "email": "ana@example.org" }), false),
        (json!({ "sub": "5", "email": "bo@notexample.com", "email_verified": true }), false),
        (json!({ "sub": "6", "email": "ana@example.org", "email_verified": true }), true),
        (json!({ "sub": "7" }), true),
    ] {
        let (client, status, _) = issuer.try_sign_in(&server, claims.clone()).await;
        let expected = if admitted { (200, 200) } else { (403, 401) };
        assert_eq!((status, client.call("GET", "/sessions", Value::Null).await.0), expected, "{claims}");
    }
    let user = issuer.sign_in(&server, "7").await;
    server.restart_with(&(issuer.login("idp") + "allow = ['group:ops']")).await;
    assert_eq!(user.call("GET", "/sessions", Value::Null).await.0, 401);
}

#[tokio::test]
async fn an_id_token_that_is_not_for_this_sign_in_is_refused() {
    let issuer = Issuer::start().await;
    let server = Server::on_shared_host(&issuer.config("")).await;
    let tamperings = [
        json!({ "nonce": "other" }),
        json!({ "nonce": null }),
        json!({ "aud": "other" }),
        json!({ "iss": "http://other" }),
        json!({ "exp": 1 }),
        json!({ "sub": "bob" }),
    ];
    for (tampering, wrong_key) in tamperings.into_iter().map(|tampering| (tampering, false)).chain([(json!({}), true)])
    {
        issuer.behaviour().tampering = tampering.clone();
        issuer.behaviour().wrong_key = wrong_key;
        let (client, status, _) = issuer.try_sign_in(&server, json!({ "sub": "alice" })).await;
        assert_eq!((status, client.call("GET", "/sessions", Value::Null).await.0), (502, 401), "{tampering}");
    }
}

#[tokio::test]
async fn a_callback_works_once_with_its_own_state_in_its_own_browser() {
    let issuer = Issuer::start().await;
    let server = Server::on_shared_host(&issuer.config("")).await;
    issuer.behaviour().claims = json!({ "sub": "alice" });
    let http = glovebox_tests::http().cookie_store(true).redirect(reqwest::redirect::Policy::none()).build().unwrap();
    let visit = async |url: &str| {
        let response = http.get(url).send().await.unwrap();
        let header =
            |name| response.headers().get(name).map_or(String::new(), |value| value.to_str().unwrap().to_owned());
        (response.status().as_u16(), header("location"), header("set-cookie"))
    };
    let (_, authorize, first_cookie) = visit(&format!("{}/login/idp?next=//elsewhere", server.url())).await;
    assert_contains(&authorize, "code_challenge_method=S256");
    let (_, callback, _) = visit(&authorize).await;

    assert_eq!(server.stranger().visit(&callback).await.status(), 400);
    assert_eq!(visit(&callback.replace("state=", "state=x")).await.0, 400);
    let (status, next, cookie) = visit(&callback).await;
    assert_eq!((status, next.as_str()), (303, "/"));
    assert_contains(&cookie, "HttpOnly; SameSite=Lax");
    assert_ne!(cookie.split(';').next(), first_cookie.split(';').next());
    assert_eq!(visit(&callback).await.0, 400);
}

#[tokio::test]
async fn plain_oauth2_works_with_its_own_field_names() {
    let issuer = Issuer::start().await;
    let url = &issuer.server.url;
    let config = format!(
        "[login.idp]\nauthorize_url = '{url}/authorize'\ntoken_url = '{url}/token'\nuserinfo_url = '{url}/user'\n\
         client_id = 'glovebox'\nfields = {{ name = 'account.handle', groups = 'teams' }}\nallow = ['group:ops']"
    );
    let server = Server::on_shared_host(&config).await;
    let claims = |handle: &str| json!({ "id": 42, "account": { "handle": handle }, "teams": ["ops"] });
    let (before, _, page) = issuer.try_sign_in(&server, claims("<b>ana</b>")).await;
    assert_contains(&page, "&#60;b&#62;ana");
    let session = before.new_session().await;
    let (renamed, ..) = issuer.try_sign_in(&server, claims("anna")).await;
    assert_eq!(renamed.call("GET", &session.path(""), Value::Null).await.0, 200);
}

#[tokio::test]
async fn signing_out_ends_the_cookie_and_its_sockets() {
    let server = Server::on_shared_host("").await;
    let session = server.session().await;
    let (mut stream, cookie) = (session.stream(0).await, session.client.cookie());
    session.client.sign_out().await;
    stream.until_closed().await;
    let replayed = server.stranger().request("GET", "/sessions").header("cookie", cookie).send().await.unwrap();
    assert_eq!(replayed.status(), 401);
}
