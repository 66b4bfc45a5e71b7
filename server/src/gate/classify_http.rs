//! Tells reads from writes, as a pure function. Whatever is in doubt is a write.

use std::borrow::Cow;
use std::io::Read;

use graphql_parser::query::{Definition, OperationDefinition, parse_query};
use sandbox_protocol::gate::Request;
use serde::Deserialize;
use serde::de::IgnoredAny;

const OVERRIDE_HEADERS: [&str; 3] = ["x-http-method-override", "x-http-method", "x-method-override"];
const GRAPHQL_PATHS: [&str; 3] = ["/graphql", "/api/graphql", "/v1/graphql"];
/// In segments. A longer path that ends in the word names a file or a repository.
const DEEPEST_GRAPHQL: usize = 3;
const KUBERNETES_SELF_REVIEWS: [&str; 3] = [
    "/apis/authentication.k8s.io/*/selfsubjectreviews",
    "/apis/authorization.k8s.io/*/selfsubjectaccessreviews",
    "/apis/authorization.k8s.io/*/selfsubjectrulesreviews",
];
/// What npm and Composer send during an install.
const NPM_AUDITS: [&str; 3] =
    ["/-/npm/v1/security/advisories/bulk", "/-/npm/v1/security/audits/quick", "/-/npm/v1/security/audits"];
/// Where a registry, Nexus and Artifactory serve them. Any other prefix could be that of a webhook.
const NPM_PREFIXES: [&str; 3] = ["", "/repository/*", "/artifactory/api/npm/*"];
const PACKAGIST_CALLS: [&str; 2] =
    ["https://packagist.org/downloads/", "https://packagist.org/api/security-advisories/"];
/// Kubernetes runs a command on a plain GET of these.
const KUBERNETES_ACTIONS: [&str; 3] = ["exec", "attach", "portforward"];

/// `listed` holds the paths on which the project says that a POST only reads.
pub fn is_read<'a>(request: &Request, listed: impl IntoIterator<Item = &'a str>) -> bool {
    let (path, query) = request.path_and_query();
    let parameters = || parameters(query);
    let is_upgrade = request.headers.iter().any(|(name, _)| name == "upgrade");
    let segments = resolved(path);
    // A server that speaks lines, such as Redis, would run those of a request that only poses as HTTP.
    let is_json = || {
        serde_json::Deserializer::from_slice(&request.body_start).into_iter::<IgnoredAny>().all(|value| value.is_ok())
    };
    match request.method.as_str() {
        _ if is_upgrade || overrides_its_method(request) || header(request, "host").is_empty() => false,
        "GET" | "HEAD" | "OPTIONS" if request.body_start.len() < request.body_size || !is_json() => false,
        "GET" | "HEAD" | "OPTIONS"
            if segments.len() <= DEEPEST_GRAPHQL
                && segments.last().is_some_and(|last| last.starts_with("graphql") && !last.contains('-')) =>
        {
            request.body_size == 0
                && parameters().all(|(name, value)| {
                    name == "variables" || name == "operationName" || name == "query" && only_queries(&value)
                })
        }
        "GET" | "HEAD" | "OPTIONS" => {
            let mutates = segments.iter().any(|segment| segment.contains("graphql"))
                && parameters().any(|(name, value)| name == "query" && !only_queries(&value));
            !mutates && !is_pod_action(&segments)
        }
        "POST" if is_plain(&path.replace("%20", "+")) => {
            KUBERNETES_SELF_REVIEWS.into_iter().chain(listed).any(|pattern| matches(pattern, path))
                || query.is_empty()
                    && (is_git_fetch(request, path)
                        || is_graphql_query(request, path)
                        || serves_an_install(request, path))
        }
        _ => false,
    }
}

fn parameters(query: &str) -> impl Iterator<Item = (Cow<'_, str>, Cow<'_, str>)> {
    query.split(';').flat_map(|part| url::form_urlencoded::parse(part.as_bytes()))
}

pub(super) fn overrides_its_method(request: &Request) -> bool {
    let query = request.query();
    request.headers.iter().any(|(name, _)| OVERRIDE_HEADERS.contains(&name.replace('_', "-").as_str()))
        || parameters(query).any(|(name, _)| is_method_field(&name) || name.eq_ignore_ascii_case("$httpMethod"))
        || names_a_method(&request.body_start)
}

/// The path's segments, as the most lenient server would read them.
pub(super) fn resolved(path: &str) -> Vec<String> {
    let mut segments = Vec::new();
    for segment in percent_encoding::percent_decode_str(path).decode_utf8_lossy().to_lowercase().split('/') {
        match segment {
            "" | "." => {}
            ".." => segments.truncate(segments.len().saturating_sub(1)),
            _ => segments.push(segment.to_owned()),
        }
    }
    segments
}

/// PHP reads a dot in a name as an underscore.
fn is_method_field(name: &str) -> bool {
    matches!(name.trim_start(), "_method" | ".method")
}

/// Servers differ in how they resolve the rest, so a pattern could be matched by a path that leads elsewhere.
fn is_plain(path: &str) -> bool {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"/-_.~,*:@+".contains(&byte);
    path.bytes().all(allowed)
        && !path.contains("//")
        && path.split('/').all(|segment| segment != "." && segment != "..")
}

/// Web frameworks take a form's `_method` field for the method.
fn names_a_method(body: &[u8]) -> bool {
    url::form_urlencoded::parse(body).any(|(name, _)| is_method_field(&name))
        || String::from_utf8_lossy(body).contains("\"_method\"")
}

pub(super) fn matches(pattern: &str, path: &str) -> bool {
    let same = |(wanted, segment): (&str, &str)| wanted == segment || (wanted == "*" && !segment.is_empty());
    pattern.split('/').count() == path.split('/').count() && pattern.split('/').zip(path.split('/')).all(same)
}

/// The API may stand behind a proxy's prefix.
fn is_pod_action(segments: &[String]) -> bool {
    matches!(segments, [.., namespaces, _, pods, _, action]
        if namespaces == "namespaces" && pods == "pods" && KUBERNETES_ACTIONS.contains(&action.as_str()))
}

pub(super) fn header<'a>(request: &'a Request, name: &str) -> &'a str {
    let mut values = request.headers.iter().filter(|(own, _)| own == name).map(|(_, value)| value.as_str());
    match (values.next(), values.next()) {
        (Some(only), None) => only,
        (None, _) => "",
        _ => "ambiguous",
    }
}

/// The body must be git's too: an API may have a path with such an ending, and ignore the content type.
fn is_git_fetch(request: &Request, path: &str) -> bool {
    let mut start = Vec::new();
    let _ = match header(request, "content-encoding") {
        "gzip" => flate2::read::GzDecoder::new(&request.body_start[..]).take(16).read_to_end(&mut start),
        _ => request.body_start.take(16).read_to_end(&mut start),
    };
    let service = path.rsplit('/').next().unwrap_or_default();
    let typed = header(request, "content-type") == format!("application/x-{service}-request");
    let Some((length, line)) = start.split_at_checked(4) else { return false };
    // Before a large request, git tests its sign-in with an empty one.
    let is_probe = length == b"0000" && request.body_size == 4;
    let is_packet = length.iter().all(u8::is_ascii_hexdigit)
        && [&b"want "[..], b"command="].iter().any(|word| line.starts_with(word));
    typed && (service == "git-upload-pack" && (is_packet || is_probe) || service == "git-receive-pack" && is_probe)
}

#[derive(Deserialize)]
struct LfsBatch {
    operation: String,
}

fn serves_an_install(request: &Request, path: &str) -> bool {
    let downloads =
        || serde_json::from_slice::<LfsBatch>(&request.body_start).is_ok_and(|batch| batch.operation == "download");
    let is_lfs = header(request, "content-type").starts_with("application/vnd.git-lfs+json");
    let is_registry = |prefix: &str| NPM_PREFIXES.iter().any(|pattern| matches(pattern, prefix));
    is_lfs && path.ends_with(".git/info/lfs/objects/batch") && downloads()
        || NPM_AUDITS.iter().any(|audit| path.strip_suffix(audit).is_some_and(is_registry))
        || PACKAGIST_CALLS.contains(&format!("{}{path}", request.origin).as_str())
}

/// With no other field and none twice, the server cannot run anything but this query.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct GraphQl {
    pub query: String,
    #[serde(rename = "variables")]
    _variables: Option<IgnoredAny>,
    #[serde(rename = "operationName")]
    _operation_name: Option<String>,
}

pub(super) fn is_graphql_query(request: &Request, path: &str) -> bool {
    let whole =
        request.body_start.len() == request.body_size && request.body_start.trim_ascii_start().starts_with(b"{");
    let is_json = header(request, "content-type").split(';').next() == Some("application/json");
    let parsed = || serde_json::from_slice::<GraphQl>(&request.body_start);
    GRAPHQL_PATHS.contains(&path) && whole && is_json && parsed().is_ok_and(|body| only_queries(&body.query))
}

fn only_queries(document: &str) -> bool {
    let changes = |definition: &Definition<'_, String>| {
        matches!(
            definition,
            Definition::Operation(OperationDefinition::Mutation(_) | OperationDefinition::Subscription(_))
        )
    };
    // Parsers disagree on where a comment ends, so a document with one is not trusted near this word.
    let murky = document.contains('#') && document.contains("mutation");
    !murky && parse_query::<String>(document).is_ok_and(|document| !document.definitions.iter().any(changes))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_surely_reads_is_a_read() {
        let json = "content-type: application/json";
        let fetch = "content-type: application/x-git-upload-pack-request";
        let lfs = "content-type: application/vnd.git-lfs+json; charset=utf-8";
        let push = "content-type: application/x-git-receive-pack-request";
        for (line, header, body, expected) in [
            ("GET /api/v1/pods?watch=true", "", "", true),
            ("HEAD /", "", "", true),
            ("DELETE /pods/web", "", "", false),
            ("TRACE /", "", "", false),
            ("get /", "", "", false),
            ("GET /socket", "upgrade: websocket", "", false),
            ("GET /api/v1/namespaces/a/pods/b/exec?command=id", "", "", false),
            ("GET /x", "x-http-method-override: DELETE", "", false),
            ("GET /x?a=1&%5Fmethod=delete", "", "", false),
            ("POST /a/b.git/git-upload-pack", fetch, "0014command=ls-refs", true),
            ("POST /repos/a/b/contents/git-upload-pack", fetch, r#"{"content": ""}"#, false),
            ("POST /a/b.git/git-receive-pack", push, "0000", true),
            ("POST /a/b.git/git-receive-pack", push, "0000PACK", false),
            ("POST /graphql", json, r#"{"query": "query A { mutation }", "variables": {}}"#, true),
            ("POST /graphql", json, r#"{"query": "query A { a } mutation B { b }", "operationName": "B"}"#, false),
            ("POST /graphql", json, r#"{"query": "{ a }", "query": "mutation { b }"}"#, false),
            ("POST /graphql", json, r#"{"query": "{ a }", "extensions": {"persistedQuery": 1}}"#, false),
            ("POST /graphql", json, r#"["{ a }", null, null]"#, false),
            ("POST /graphql?query=mutation{b}", json, r#"{"query": "{ a }"}"#, false),
            ("POST /issues/graphql", json, r#"{"query": "{ a }"}"#, false),
            ("GET /graphql?query={a}", "", "", true),
            ("GET /a/graphql-api.git/info/refs?service=git-upload-pack", "", "", true),
            ("GET /api/v1/namespaces/a/pods/graphql-7d9/log?container=app", "", "", true),
            ("GET /%67raphql?query=mutation%7Bb%7D", "", "", false),
            ("GET /graphql/v2?query=mutation{b}", "", "", false),
            ("GET /k8s/api/v1/namespaces/a/pods/b/%65xec/?command=id", "", "", false),
            ("GET /x", "", "_method=DELETE", false),
            ("GET /x?.method=DELETE", "", "", false),
            ("POST /My%20Project/_git/r/git-upload-pack", fetch, "0014command=ls-refs", true),
            ("GET /graphql?query=mutation{b}", "", "", false),
            ("POST /apis/authorization.k8s.io/v1/selfsubjectaccessreviews", "", "", true),
            ("POST /apis/authorization.k8s.io/v1/subjectaccessreviews", "", "", false),
            ("POST /logs/_search?size=1", json, "{}", true),
            ("POST /logs/_search", "", "_method=DELETE", false),
            ("PUT /logs/_search", json, "{}", false),
            ("POST /logs/_doc/_search", json, "{}", false),
            ("POST /a%2F_doc/_search", json, "{}", false),
            ("POST /../_search", json, "{}", false),
            ("GET /logs/_msearch", json, "{}\n{\"size\": 1}\n", true),
            ("GET /", "", "FLUSHALL\r\n", false),
            ("POST /repository/npm/-/npm/v1/security/advisories/bulk", json, "{}", true),
            ("POST /hooks/deploy/-/npm/v1/security/audits", json, "{}", false),
            ("GET /repos/a/b/contents/graphql?ref=main", "", "", true),
            ("POST /a.git/info/lfs/objects/batch", json, r#"{"operation": "download", "objects": []}"#, false),
            ("POST /a.git/info/lfs/objects/batch", lfs, r#"{"operation": "download", "objects": []}"#, true),
            ("POST /a.git/info/lfs/objects/batch", lfs, r#"{"operation": "upload", "objects": []}"#, false),
        ] {
            let (method, target) = line.split_once(' ').unwrap();
            let headers = header.split_once(": ").into_iter().chain([("host", "service.test")]);
            let headers = headers.map(|(name, value)| (name.into(), value.into())).collect();
            let request = Request {
                method: method.into(),
                target: target.into(),
                headers,
                body_start: body.into(),
                body_size: body.len(),
                ..Request::default()
            };
            assert_eq!(is_read(&request, ["/*/_search"]), expected, "{line} {header} {body}");
            assert!(!is_read(&Request { headers: Vec::new(), ..request }, ["/*/_search"]), "{line} with no host");
        }
    }
}

#[cfg(test)]
mod properties {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

        #[test]
        fn no_mutation_and_no_other_method_passes_for_a_read(
            method in "GET|POST|PUT|PATCH|DELETE|get",
            target in r"(/|\.\.|%2[ef]|%|\?|;|&|graphql|git-upload-pack|query=|é){0,8}",
            noise in r#"(query|fragment| on |[a{}()#",:@$\\ \n\r]|"""){0,12}"#,
        ) {
            let body_start = serde_json::json!({ "query": format!("{noise}\nmutation Named {{ drop }}") }).to_string().into_bytes();
            let headers = vec![("content-type".into(), "application/json".into()), ("host".into(), "service.test".into())];
            let request = Request { method, target, headers, body_size: body_start.len(), body_start, ..Request::default() };
            prop_assert!(!is_read(&request, []) || request.method == "GET");
            let request = Request { target: "/graphql".into(), ..request };
            prop_assert!(!is_read(&request, []));
        }
    }
}
