//! Claude and GPT through Bedrock, Vertex and Azure. A stand-in checks each request as its cloud would, and passes it on
//! to the scripted model.

use std::sync::{Arc, Mutex};

use axum::body::{Body, Bytes};
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use glovebox_tests::client::{field, text};
use glovebox_tests::model::{API_KEY, Model, call, say};
use glovebox_tests::server::Server;
use glovebox_tests::tls::Authority;
use glovebox_tests::{Value, assert_contains, http, json, listen};
use hmac::{Hmac, Mac};
use sha2::{Digest, Sha256};

const AWS_SECRET: &str = "dummy-aws-secret";
const AWS_SESSION: &str = "dummy-aws-session-token";

/// Signature Version 4, from AWS's description of it.
fn aws_signature(path: &str, headers: &HeaderMap, body: &[u8]) -> Option<String> {
    let header = |name: &str| headers.get(name)?.to_str().ok();
    let part = |name: &str| header("authorization")?.split(name).nth(1)?.split(',').next();
    let (scope, signed) = (part("Credential=AKIDDUMMY/")?, part("SignedHeaders=")?);
    let listed: String = signed.split(';').map(|name| format!("{name}:{}\n", header(name).unwrap())).collect();
    let request = format!("POST\n{path}\n\n{listed}\n{signed}\n{:x}", Sha256::digest(body));
    let to_sign = format!("AWS4-HMAC-SHA256\n{}\n{scope}\n{:x}", header("x-amz-date")?, Sha256::digest(request));
    let sign = |key: Vec<u8>, text: &str| {
        Hmac::<Sha256>::new_from_slice(&key).unwrap().chain_update(text).finalize().into_bytes().to_vec()
    };
    let signature = scope.split('/').chain([&*to_sign]).fold(format!("AWS4{AWS_SECRET}").into_bytes(), sign);
    let is_valid = part("Signature=")? == data_encoding::HEXLOWER.encode(&signature)
        && header("x-amz-security-token")? == AWS_SESSION;
    is_valid.then(|| scope[9..].to_owned())
}

/// Notes each request's path, and what it signed in with.
async fn cloud(
    model_url: String,
    seen: Arc<Mutex<Vec<String>>>,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let (path, header) = (uri.path(), |name: &str| headers.get(name).map(|value| value.to_str().unwrap().to_owned()));
    let token = |token: &str| {
        Json(json!({ "access_token": token, "expires_in": 3600, "ext_expires_in": 3600, "token_type": "Bearer" }))
            .into_response()
    };
    match path {
        "/computeMetadata/v1/instance/service-accounts/default/token" => return token("from-google"),
        "/tenant/oauth2/v2.0/token" => {
            assert_contains(std::str::from_utf8(&body).unwrap(), "scope=https%3A%2F%2Fai.azure.com%2F.default");
            return token("from-entra");
        }
        _ if body.is_empty() => return StatusCode::NOT_FOUND.into_response(),
        _ => {}
    }
    let mut request: Value = serde_json::from_slice(&body).unwrap();
    if request["model"] == "refused" {
        return (
            StatusCode::FORBIDDEN,
            Json(json!({ "message": format!("The canonical request was {headers:?} {AWS_SESSION}") })),
        )
            .into_response();
    }
    let proof = aws_signature(path, &headers, &body).or(header("x-api-key")).or(header("authorization"));
    seen.lock().unwrap().push(format!("{path} {}", proof.unwrap_or_default()));
    if path.ends_with(":streamRawPredict") {
        assert_eq!(request.as_object_mut().unwrap().remove("anthropic_version").unwrap(), "vertex-2023-10-16");
        assert!(request.as_object_mut().unwrap().insert("model".into(), "claude-sonnet-5-6".into()).is_none());
    }
    let own = if path.ends_with("/responses") { "responses" } else { "messages" };
    let passed = http()
        .build()
        .unwrap()
        .post(format!("{model_url}/v1/{own}"))
        .header("x-api-key", API_KEY)
        .header("anthropic-version", "2023-06-01");
    let answer = passed.json(&request).send().await.unwrap();
    (answer.status(), [("content-type", "text/event-stream")], Body::from_stream(answer.bytes_stream())).into_response()
}

#[tokio::test]
async fn each_cloud_is_reached_with_its_usual_credentials() {
    let (model, authority, seen) = (Model::start().await, Authority::default(), Arc::new(Mutex::new(Vec::new())));
    let state = (model.server.url.clone(), seen.clone());
    let plain =
        listen(Router::new().fallback(move |uri, headers, body| cloud(state.0, state.1, uri, headers, body))).await;
    let secure = authority.front(&plain).await;
    let vertex = "/v1/projects/shop/locations/global/publishers";
    let cases = [
        (
            "bedrock",
            "anthropic",
            "eu.anthropic.claude-sonnet-5-6",
            "",
            "/anthropic/v1/messages eu-west-1/bedrock/aws4_request",
        ),
        ("bedrock", "openai", "openai.gpt-6.2-sol", "", "/openai/v1/responses eu-west-1/bedrock-mantle/aws4_request"),
        (
            "bedrock",
            "anthropic",
            "eu.anthropic.claude-sonnet-5-6",
            "api_key = 'dummy-key'",
            "/anthropic/v1/messages dummy-key",
        ),
        (
            "vertex",
            "anthropic",
            "claude-sonnet-5-6",
            "",
            &format!("{vertex}/anthropic/models/claude-sonnet-5-6:streamRawPredict Bearer from-google"),
        ),
        ("vertex", "openai", "gpt-6.2-sol", "", &format!("{vertex}/openai/v1/responses Bearer from-google")),
        ("azure", "anthropic", "claude-sonnet-5-6", "", "/anthropic/v1/messages Bearer from-entra"),
        (
            "azure",
            "openai-responses",
            "my-deployment",
            "api_key = 'dummy-key'",
            "/openai/v1/responses Bearer dummy-key",
        ),
    ];
    let table = |name: &str, cloud: &str, api: &str, model: &str, more: &str| {
        format!(
            "[models.{name}]\ncloud = '{cloud}'\napi = '{api}'\nname = '{model}'\nbase_url = '{}'\n{more}\n",
            secure.url
        )
    };
    let tables: String = cases
        .iter()
        .enumerate()
        .map(|(index, case)| table(&index.to_string(), case.0, case.1, case.2, case.3))
        .collect();
    let mut server = Server::prepare().files(&[("aws", &format!("[ops]\naws_access_key_id = AKIDDUMMY\naws_secret_access_key = {AWS_SECRET}\naws_session_token = {AWS_SESSION}"))]);
    let variables = format!(
        "AWS_SHARED_CREDENTIALS_FILE=aws AWS_PROFILE=ops AWS_REGION=eu-west-1 AWS_EC2_METADATA_DISABLED=true GOOGLE_CLOUD_PROJECT=shop \
         GCE_METADATA_HOST=127.0.0.1:{} AZURE_AUTHORITY_HOST={} AZURE_TENANT_ID=tenant AZURE_CLIENT_ID=a AZURE_CLIENT_SECRET=dummy",
        plain.port, secure.url
    );
    server.env.extend(
        variables.split(' ').map(|pair| pair.split_once('=').unwrap()).map(|(name, value)| (name.into(), value.into())),
    );
    let mut server =
        server.start(&(tables + &table("default", "bedrock", "anthropic", "refused", "") + &authority.config())).await;
    let user = server.local_user().await;
    for (index, (.., expected)) in cases.into_iter().enumerate() {
        model.will([call("todo", json!({ "items": [] })), say("Fine.")]);
        let events = user.new_session_with(json!({ "model": index.to_string() })).await.ask("Hello").await;
        assert_eq!(field(&events, "assistant_message", "text"), ["Fine."], "{events:#?}");
        assert_eq!(std::mem::take(&mut *seen.lock().unwrap()), [expected; 2]);
        assert_eq!(events.last().unwrap()["usage"]["cost"].is_number(), index != 6);
    }
    let refused = user.new_session().await.ask("Hello").await.pop().unwrap();
    assert!(
        text(&refused["detail"]).contains("credentials for `models.default.cloud`")
            && !refused.to_string().contains(AWS_SESSION),
        "{refused}"
    );

    server.env.clear();
    for (keys, expected) in [
        ("cloud = 'bedrock'", "a.region"),
        ("cloud = 'vertex'", "a.project"),
        ("cloud = 'azure'", "a.base_url"),
        ("api_key = 'k'\nregion = 'eu'", "no use for it"),
    ] {
        assert_contains(&server.refusal(&format!("[models.a]\napi = 'anthropic'\nname = 'b'\n{keys}")).await, expected);
    }
}
