//! Which operation an AWS request is, and whether it reads. A read is signed with a session that AWS holds to reading,
//! so these rules matter most for the reads that hand out secrets.

use std::sync::LazyLock;

use regex::RegexSet;
use sandbox_protocol::gate::Request;
use serde_json::Value;

use super::classify::Class;
use super::classify_http::{is_read, resolved};
use super::secret_reads::hands_out_secrets;
use crate::services::aws::Scope;

/// These are all matched against `API:Operation`, or `API:METHOD /path` where a request names no operation.
const READS: [&str; 6] = [
    r"^[\w-]+:(Describe|List|Get|BatchGet|BatchDescribe|Lookup|Search|Filter|Simulate)[A-Z]\w*$",
    r"^dynamodb:(Query|Scan)$",
    r"^logs:(StartQuery|StopQuery|TestMetricFilter)$",
    r"^config:SelectResourceConfig$",
    r"^xray:POST /(traces|tracesummaries|tracegraph|servicegraph)$",
    r"^batch:POST /v1/(describe|list)[a-z]+$",
];
const SECRETS: [&str; 10] = [
    r"^[\w-]+:Describe\w*Credentials$",
    r"^ec2:(DescribeLaunchTemplateVersions|GetLaunchTemplateData|DescribeVpnConnections|GetVpnConnectionDevice\w+)$",
    r"^autoscaling:DescribeLaunchConfigurations$",
    r"^[\w-]+:(Batch)?Get\w*(Tokens?|Credentials?|Password|PasswordData|Secret|SecretValue|AccessDetails|ForIdentity|WithIAM|KeyPair)$",
    r"^sts:(AssumeRole|GetFederation)",
    r"^kms:(Decrypt|GenerateDataKey)",
    r"^cognito-idp:DescribeUserPoolClient$",
    r"^glue:GetConnections?$",
    r"^apigateway:GET /(apikeys|usageplans/[^/]+/keys)",
    r"^[\w-]+:GET .*/(credentials|secrets?|tokens?|apikeys)$",
];
/// They reach the team's own code, which may do anything on a GET.
const APPLICATIONS: [&str; 2] = ["execute-api", "vpc-lattice-svcs"];
/// AWS's own APIs. Other hosts in its domain are machines and gateways of its customers, which ignore a signature.
const API_HOST: &str = r"^https://(((api|streams)\.)?[\w-]+|iam\.us-gov|\d{12}\.(ddb|\w+-kinesis))(\.[a-z]{2}(-[a-z]+)+-\d+)?\.amazonaws\.com(\.cn)?(:443)?$";
/// They go by method and path, whatever else a request says.
const BY_PATH: [&str; 5] = ["lambda", "apigateway", "eks", "route53", "es"];

pub struct AwsCall<'a> {
    pub scope: Scope<'a>,
    /// Such as `StopInstances`. It is absent where the method and the path say what is done.
    pub operation: Option<String>,
    /// Those of the query, and of a form or the top of a JSON body.
    pub parameters: Vec<(String, String)>,
    pub class: Class,
}

fn parameters(request: &Request, query: &str) -> Vec<(String, String)> {
    let mut all = Vec::from_iter(url::form_urlencoded::parse(query.as_bytes()).into_owned());
    match serde_json::from_slice(&request.body_start) {
        Ok(Value::Object(fields)) => all.extend(
            fields
                .into_iter()
                .map(|(name, value)| (name, value.as_str().map_or_else(|| value.to_string(), str::to_owned))),
        ),
        _ if request
            .headers
            .iter()
            .any(|(name, value)| name == "content-type" && value.contains("form-urlencoded")) =>
        {
            all.extend(url::form_urlencoded::parse(&request.body_start).into_owned())
        }
        _ => {}
    }
    all
}

/// Every name that some protocol of AWS's would take for the operation.
fn names(request: &Request) -> Vec<String> {
    let (path, query) = request.path_and_query();
    let targets = request.headers.iter().filter(|(name, _)| name == "x-amz-target");
    let targets = targets.map(|(_, target)| target.rsplit('.').next().unwrap_or_default().to_owned());
    let fields = [query.as_bytes(), &request.body_start].into_iter().flat_map(url::form_urlencoded::parse);
    let actions =
        fields.filter(|(name, _)| ["action", "operation"].iter().any(|known| name.trim().eq_ignore_ascii_case(known)));
    let in_path =
        path.strip_prefix("/service/").and_then(|rest| rest.split_once("/operation/")).map(|(_, name)| name.to_owned());
    targets.chain(actions.map(|(_, name)| name.into_owned())).chain(in_path).collect()
}

pub fn names_an_operation(request: &Request) -> bool {
    !names(request).is_empty()
}

pub fn aws_call<'a>(request: &'a Request, scope: Scope<'a>) -> AwsCall<'a> {
    static TABLES: LazyLock<[RegexSet; 3]> = LazyLock::new(|| {
        [&READS[..], &SECRETS, &[API_HOST]].map(|table| RegexSet::new(table).expect("they are valid"))
    });
    let [reads, secrets, api_host] = &*TABLES;
    let is_api = api_host.is_match(&request.origin) || !request.origin.contains(".amazonaws.com");
    let (path, query) = request.path_and_query();
    let is_s3 = scope.api.starts_with("s3");
    let names = if is_s3 || BY_PATH.contains(&scope.api) { Vec::new() } else { names(request) };
    let is_whole = request.body_start.len() == request.body_size;
    let is_named = (path == "/" || path.starts_with("/service/")) && matches!(request.method.as_str(), "GET" | "POST");
    let is_one = |name: &&String| {
        names.iter().all(|other| other == *name) && name.bytes().all(|byte| byte.is_ascii_alphanumeric())
    };
    let operation = names.first().filter(is_one).filter(|_| is_named).cloned();
    let by_path = || format!("{} /{}", request.method, resolved(path).join("/"));
    let key = format!("{}:{}", scope.api, operation.clone().unwrap_or_else(by_path));
    let parameters = parameters(request, query);
    let has = |wanted: &str, holds: fn(&str) -> bool| {
        parameters.iter().any(|(name, value)| name.eq_ignore_ascii_case(wanted) && holds(value))
    };
    let asks_for_secrets = has("WithDecryption", |value| value != "false")
        || has("Attribute", |value| value.eq_ignore_ascii_case("userData"))
        || key.starts_with("ssm:GetParameter") && (!is_whole || !request.body_start.starts_with(b"{"));
    let reads = match (&operation, request.method.as_str()) {
        _ if APPLICATIONS.contains(&scope.api) => false,
        (Some(_), _) => is_api && is_whole && reads.is_match(&key),
        (None, _) if !names.is_empty() => false,
        (None, "GET" | "HEAD") => is_read(request, []),
        (None, _) => is_api && reads.is_match(&key),
    };
    let class = match operation.is_some() || reads {
        true if !is_s3 && secrets.is_match(&key) => Class::Sensitive,
        true if reads && (asks_for_secrets || hands_out_secrets(request)) => Class::Sensitive,
        true if reads => Class::Read,
        _ => Class::Write,
    };
    AwsCall { scope, operation, parameters, class }
}

#[cfg(test)]
mod properties {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

        #[test]
        fn a_write_that_is_named_anywhere_is_a_write(
            method in "GET|POST",
            decoys in prop::array::uniform3("(Describe|List|Get)[A-Z][a-z]{0,5}|"),
            place in 0..3usize,
            noise in r"(&|=|%|a|%41|\+){0,6}",
        ) {
            let mut names = decoys;
            names[place] = "TerminateInstances".into();
            let [target, query, form] = names;
            let field = |name: String| if name.is_empty() { noise.clone() } else { format!("{noise}&Action={name}") };
            let authorization = "AWS4-HMAC-SHA256 Credential=key/20260101/eu-west-1/ec2/aws4_request, SignedHeaders=host, Signature=0";
            let mut headers = vec![("authorization".into(), authorization.into()), ("host".into(), "aws.test".into())];
            headers.extend((!target.is_empty()).then(|| ("x-amz-target".into(), format!("Ec2.{target}"))));
            let body_start = field(form).into_bytes();
            let request = Request { method, target: format!("/?{}", field(query)), headers, body_size: body_start.len(), body_start, ..Request::default() };
            prop_assert_eq!(aws_call(&request, Scope::of(&request).unwrap()).class, Class::Write);
        }
    }
}
