//! Which service an HTTP request goes to, and what that service's kind says about it.

use sandbox_protocol::gate::Request;
use sandbox_protocol::{Destination, HostPattern};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::classify_aws::names_an_operation;
use super::classify_http::{is_graphql_query, matches, resolved};
use crate::config::{Project, Service, ServiceKind};
use crate::services::Kind;
use crate::services::aws::Scope;

const GRAFANA_QUERY: &str = "/api/ds/query";
/// The fields of a query for Prometheus or Loki. Grafana picks the source by its id, whatever type the query states. So
/// only a query with no field that could hold SQL is surely a read.
const GRAFANA_FIELDS: &str = "refId datasource datasourceId expr queryType range instant exemplar interval intervalMs intervalFactor \
    step maxDataPoints maxLines legendFormat format direction editorMode hide requestId utcOffsetSec";

/// The services that a request may reach.
pub struct Candidates<'a> {
    pub all: Vec<&'a Service>,
    /// The one whose URL the request is under, however a server reads its path.
    pub certain: Option<&'a Service>,
}

pub fn host_and_port(destination: &str) -> Option<(HostPattern, u16)> {
    let Destination { host, port } = destination.parse().ok()?;
    Some((host, port?))
}

/// AWS's addresses may include another service's, which then counts alone.
pub fn services_at<'a>(project: &'a Project, destination: &str) -> Vec<&'a Service> {
    let Some((host, port)) = host_and_port(destination) else { return Vec::new() };
    let at_host = project.services.values().filter(|service| service.is_at(&host, port));
    let (aws, others): (Vec<_>, Vec<_>) = at_host.partition(|service| service.kind == ServiceKind::Aws);
    if others.is_empty() { aws } else { others }
}

/// What follows the service's own path. A forge's tables start at its API.
pub fn path_in<'a>(service: &Service, request: &'a Request) -> Option<&'a str> {
    let rest = request.path().strip_prefix(service.path()).filter(|rest| rest.is_empty() || rest.starts_with('/'))?;
    let api = match service.kind {
        ServiceKind::Github => rest.strip_prefix("/api/v3"),
        ServiceKind::Gitlab => rest.strip_prefix("/api"),
        _ => None,
    };
    Some(api.filter(|rest| rest.starts_with('/')).unwrap_or(rest))
}

impl<'a> Candidates<'a> {
    pub fn find(project: &'a Project, destination: &str, request: &Request) -> Self {
        if request.is_misdirected {
            let all = project
                .services
                .values()
                .filter(|service| service.kind.takes_a_header() || service.kind == ServiceKind::Aws);
            return Self { all: all.collect(), certain: None };
        }
        let all = services_at(project, destination);
        let lenient = resolved(request.path());
        let deepest = |is_under: &dyn Fn(&Service) -> bool| {
            all.iter()
                .copied()
                .filter(|service| service.kind != ServiceKind::Aws && is_under(service))
                .max_by_key(|service| service.path().len())
        };
        let as_written = deepest(&|service| path_in(service, request).is_some());
        let as_resolved = deepest(&|service| lenient.starts_with(&resolved(service.path())));
        let certain = as_written.filter(|service| as_resolved.is_some_and(|other| other.name == service.name));
        Self { all, certain }
    }

    /// Whether a POST there only reads.
    pub fn lists_as_read(&self, request: &Request) -> bool {
        let Some((service, path)) = self.certain.and_then(|service| Some((service, path_in(service, request)?))) else {
            return false;
        };
        let is_graphql = |path| !request.target.contains('?') && is_graphql_query(request, path);
        Kind::of(service).reads(&Vec::from_iter(path.split('/').skip(1)))
            || service.reads.iter().any(|pattern| matches(&pattern.0, path))
            || is_graphql(path.strip_prefix("/api").unwrap_or(path))
            || path.is_empty() && service.path().ends_with("/graphql") && is_graphql("/graphql")
            || service.kind == ServiceKind::Grafana && path == GRAFANA_QUERY && holds_no_sql(request)
    }

    fn any(&self, request: &Request, holds: fn(&Kind, &[String]) -> bool) -> bool {
        let segments = resolved(request.path());
        let in_service = |service: &&Service| {
            segments.strip_prefix(&resolved(service.path())[..]).is_some_and(|rest| holds(Kind::of(service), rest))
        };
        self.all.iter().any(in_service)
    }

    pub fn always_writes(&self, request: &Request) -> bool {
        let has_aws = self.all.iter().any(|service| service.kind == ServiceKind::Aws);
        let is_at_aws = has_aws || self.certain.is_none() && request.origin.contains(".amazonaws.com");
        // With a key that the gate has not narrowed, nothing would stop a misjudged write.
        let may_be_aws_write = has_aws && Scope::of(request).is_some() || is_at_aws && names_an_operation(request);
        // The tables cannot be applied to a whole URL.
        let has_no_path = !self.all.is_empty() && !request.target.starts_with('/');
        may_be_aws_write || has_no_path || self.any(request, Kind::always_writes)
    }

    pub fn hands_out_secrets(&self, request: &Request) -> bool {
        self.any(request, Kind::hands_out_secrets)
    }
}

/// With no other field and none twice, Grafana sees the same queries.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct GrafanaQueries {
    queries: Vec<serde_json::Map<String, serde_json::Value>>,
    #[serde(rename = "from")]
    _from: Option<IgnoredAny>,
    #[serde(rename = "to")]
    _to: Option<IgnoredAny>,
}

fn holds_no_sql(request: &Request) -> bool {
    let is_known = |name: &String| GRAFANA_FIELDS.split(' ').any(|known| known == name);
    let body = serde_json::from_slice::<GrafanaQueries>(&request.body_start);
    request.body_start.len() == request.body_size
        && body
            .is_ok_and(|body| body.queries.iter().all(|query| query.contains_key("expr") && query.keys().all(is_known)))
}
