//! Says what an action will do, for the person who must judge it. All of it is derived from the bytes that will be sent.

mod git_push;
mod kubernetes;
mod sql;

use graphql_parser::query::{Definition, OperationDefinition, Selection, parse_query};
use percent_encoding::percent_decode_str;
use sandbox_protocol::gate::Request;
use serde_json::Value;

use super::action::{Action, ToolUse};
use super::classify::{Class, Classification, Parsed};
use super::classify_aws::AwsCall;
use super::classify_http::{GraphQl, overrides_its_method};
use super::classify_sql::is_among;
use super::service_rules::path_in;
use crate::config::{Service, ServiceKind};
use crate::services::Kind;

/// In characters, of one value in a summary.
const LONGEST_VALUE: usize = 100;
const MOST_LISTED: usize = 4;
const TELLING_HEADERS: &str = "impersonate-* sudo x-amz-acl x-amz-grant-* x-amz-copy-source x-amz-object-lock-* \
    x-amz-bypass-* x-amz-website-* x-amz-server-side-encryption-customer-algorithm";
/// The parameters that say how much.
const AMOUNTS: &str = "desired* min* max* count replicas size limit timeout";
const LONGEST_SCOPE: usize = 500;
/// The endings of the parameters that say what an operation is done to.
const RESOURCE_ENDINGS: &str =
    "id ids identifier name names arn arns url key bucket cluster service task resource number repo owner";

#[derive(Default)]
pub struct Description {
    /// What will happen. It does not say on which service, or as whom.
    pub what: String,
    /// What the request itself does not show well.
    pub detail: String,
    /// The actions that one yes may cover with this one. Those with the same words here are the same in kind and resource.
    pub scope: Option<String>,
}

impl Description {
    fn of(what: impl Into<String>) -> Self {
        Self { what: what.into(), ..Self::default() }
    }

    /// No earlier yes covers a request with a header that changes who acts, or what is done.
    fn with_headers_of(self, request: &Request) -> Self {
        let telling = request.headers.iter().filter(|(name, _)| is_among(TELLING_HEADERS, name));
        match &Vec::from_iter(telling.map(|(name, value)| short(&format!("{name}: {value}"))))[..] {
            [] => self,
            headers => Self { what: format!("{}, with {}", self.what, listed(headers, ", ")), scope: None, ..self },
        }
    }
}

fn short(text: &str) -> String {
    glovebox_text::one_line(text, LONGEST_VALUE)
}

/// It never leaves one out unsaid.
fn listed(items: &[String], separator: &str) -> String {
    let more = (items.len() > MOST_LISTED).then(|| format!("and {} more", items.len() - MOST_LISTED));
    Vec::from_iter(items.iter().take(MOST_LISTED).cloned().chain(more)).join(separator)
}

fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// All values of a parameter of the query.
fn parameter(request: &Request, wanted: &str) -> Vec<String> {
    let query = request.query();
    url::form_urlencoded::parse(query.as_bytes())
        .filter(|(name, _)| name == wanted)
        .map(|(_, value)| value.into_owned())
        .collect()
}

/// `None` if a key comes twice, since programs differ in what they make of that. Only the YAML parser refuses it.
fn json_body(request: &Request) -> Option<Value> {
    let body =
        serde_json::from_slice(&request.body_start).ok().filter(|_| request.body_start.len() == request.body_size)?;
    serde_norway::from_slice::<serde_norway::Value>(&request.body_start).ok().and(Some(body))
}

impl Classification<'_> {
    /// Whether its description needs something that only the gateway can look up.
    pub(super) fn needs_look_up(&self) -> bool {
        match self.action {
            Action::Http(request) => {
                request.current.is_none()
                    && self.kubernetes_path(request).is_some_and(|path| kubernetes::has_diff(request, path))
            }
            Action::Sql(query) => query.search_path.is_none() && self.class == Class::Write,
            _ => false,
        }
    }

    fn kubernetes_path<'a>(&self, request: &'a Request) -> Option<&'a str> {
        self.service
            .filter(|service| service.kind == ServiceKind::Kubernetes)
            .and_then(|service| path_in(service, request))
    }

    pub(super) fn describe(&self) -> Description {
        match (self.action, &self.parsed) {
            (Action::Http(request), _) if overrides_its_method(request) => {
                let Request { method, origin, target, .. } = request;
                Description::of(format!(
                    "Send {method} {}, which asks to be taken for another method",
                    short(&format!("{origin}{target}"))
                ))
            }
            (Action::Http(request), Parsed::Aws(call, _)) => of_aws(request, call).with_headers_of(request),
            (Action::Http(request), _) => git_push::describe(request)
                .or_else(|| kubernetes::describe(request, self.kubernetes_path(request)?, self.class))
                .or_else(|| of_graphql(request))
                .unwrap_or_else(|| of_request(request, self.service, self.class))
                .with_headers_of(request),
            (Action::Sql(query), Parsed::Sql(statements)) => sql::describe(query, Some(statements)),
            (Action::Sql(query), _) => sql::describe(query, None),
            (Action::Tool(tool), _) => of_tool(tool),
            (Action::Connection { destination, .. }, _) => {
                Description::of(format!("Open connections to {destination} that Glovebox cannot read"))
            }
            (Action::LocalShell(_) | Action::LocalPython | Action::LocalWrite(_), _) => {
                Description::of("Do this on the machine itself")
            }
        }
    }

    /// What will happen, where, and as whom.
    pub(super) fn in_one_line(&self, description: &Description) -> String {
        let place = self.service.map(|service| format!(" on {}", service.name)).unwrap_or_default();
        let whom = match (&self.identity, self.action) {
            (Some(identity), _) => format!(" as {identity}"),
            (None, Action::Http(_) | Action::Tool(_)) => " with none of the project's credentials".into(),
            (None, _) => String::new(),
        };
        let rest = place + &whom;
        let line = format!("{}{}{rest}", description.what, if rest.is_empty() { "" } else { "," });
        Vec::from_iter(line.split_whitespace()).join(" ")
    }
}

fn of_request(request: &Request, service: Option<&Service>, class: Class) -> Description {
    let Request { method, origin, target, .. } = request;
    let place = short(&format!("{}{target}", if service.is_some() { "" } else { origin }));
    let what = match class {
        Class::Sensitive => format!("Read the secrets at {place}"),
        _ => {
            service.and_then(|service| from_table(request, service)).unwrap_or_else(|| format!("Send {method} {place}"))
        }
    };
    // What a GraphQL request does is all in its body.
    let scope =
        (!request.path().contains("graphql")).then(|| format!("any {method} {origin}{target}, whatever its body"));
    let is_one_long_line = request.body_size > LONGEST_VALUE && !request.body_start.contains(&b'\n');
    let detail = json_body(request).filter(|_| is_one_long_line).map(|body| format!("{body:#}"));
    Description { what, detail: detail.unwrap_or_default(), scope }
}

/// `None` if the kind has no sentence for it, or the request lacks a value for that.
fn from_table(request: &Request, service: &Service) -> Option<String> {
    let segments = Vec::from_iter(path_in(service, request)?.split('/').skip(1));
    let (sentence, captured) = Kind::of(service).summary(&request.method, &segments)?;
    let fill = |part: &str| {
        let Some((name, rest)) = part.split_once('}') else { return Some(part.to_owned()) };
        let value = match name.split_at(1) {
            // A service may take the same value from both the query and the body.
            ("/", _) if request.target.contains('?') => return None,
            ("?", _) if request.body_size > 0 => return None,
            ("/", _) => plain(json_body(request)?.pointer(name)?),
            ("?", name) => Some(parameter(request, name).join(", ")).filter(|values| !values.is_empty())?,
            _ => decoded(captured.get(name.parse::<usize>().ok()? - 1)?),
        };
        Some(short(&value) + rest)
    };
    sentence.split('{').map(fill).collect()
}

fn of_graphql(request: &Request) -> Option<Description> {
    let body: GraphQl =
        serde_json::from_slice(&request.body_start).ok().filter(|_| request.path().ends_with("graphql"))?;
    let mut names = Vec::new();
    for definition in parse_query::<String>(&body.query).ok()?.definitions {
        let Definition::Operation(OperationDefinition::Mutation(mutation)) = definition else { continue };
        for selection in mutation.selection_set.items {
            let Selection::Field(field) = selection else { return None };
            names.push(short(&field.name));
        }
    }
    let what = format!("Run the GraphQL mutation {}", listed(&names, ", "));
    let is_certain = !names.is_empty() && !body.query.contains('#') && !request.target.contains('?');
    is_certain.then(|| Description { what, detail: body.query.clone(), scope: None })
}

/// Such as `InstanceId.1`.
fn names_a_resource(name: &str) -> bool {
    let name = name.split('.').next().unwrap_or_default().to_ascii_lowercase();
    RESOURCE_ENDINGS.split(' ').any(|ending| name.ends_with(ending))
}

fn of_operation(operation: &str, mut parameters: Vec<(&str, String)>, place: &str, detail: String) -> Description {
    parameters.sort_by_key(|(name, _)| !names_a_resource(name));
    let shown = Vec::from_iter(parameters.iter().map(|(name, value)| short(&format!("{name}={value}"))));
    let object = if shown.is_empty() { String::new() } else { format!(" with {}", listed(&shown, ", ")) };
    // Any text could name another resource, so only amounts may differ.
    let fixed = parameters.iter().map(|(name, value)| match value.parse::<i32>() {
        Ok(_) if is_among(AMOUNTS, &name.to_ascii_lowercase()) => format!("any {name}"),
        _ => format!("{name}={value:?}"),
    });
    let scope = Some(format!("any {operation} with {}{place}", Vec::from_iter(fixed).join(", ")));
    let scope = scope.filter(|scope| !shown.is_empty() && scope.len() <= LONGEST_SCOPE);
    Description { what: format!("Call {}{object}{place}", short(operation)), detail, scope }
}

fn of_aws(request: &Request, AwsCall { scope, operation, parameters, class }: &AwsCall<'_>) -> Description {
    let place = format!(" in {}", short(scope.region));
    let Some(operation) = operation else {
        let Request { method, origin, target, .. } = request;
        let address = short(&format!("{}{}", origin.split("//").last().unwrap_or_default(), decoded(target)));
        let is_s3_object = scope.api == "s3" && !target.contains('?');
        let is_in_parts = |(name, _): &(String, String)| matches!(name.as_str(), "uploads" | "uploadId" | "partNumber");
        if scope.api == "s3"
            && matches!(method.as_str(), "PUT" | "POST")
            && target.contains('?')
            && parameters.iter().all(is_in_parts)
            && !parameters.is_empty()
        {
            let object = format!("{origin}{}", request.path());
            let what = format!("Create or overwrite {} in S3, in parts", short(&decoded(&object)));
            return Description { scope: Some(format!("any upload in parts to {object}")), ..Description::of(what) };
        }
        let what = match method.as_str() {
            _ if *class == Class::Sensitive => format!("Read the secrets at {address}"),
            "PUT" if is_s3_object => format!("Create or overwrite {address} in S3"),
            "DELETE" if is_s3_object => format!("Delete {address} from S3"),
            _ => format!("Send {method} {address} to {}{place}", short(scope.api)),
        };
        return Description { what, ..of_request(request, None, *class) };
    };
    let own = || parameters.iter().filter(|(name, _)| name != "Action" && name != "Version");
    let detail = own().map(|(name, value)| format!("{name} = {value}\n")).collect();
    let parameters = own().map(|(name, value)| (name.as_str(), value.clone())).collect();
    let description = of_operation(&format!("{}:{operation}", scope.api), parameters, &place, detail);
    // What is cut off may name further resources.
    match request.body_start.len() == request.body_size {
        true => description,
        false => Description::of(format!("Send {} a request too long to be read whole{place}", short(scope.api))),
    }
}

fn of_tool(ToolUse { tool, arguments, .. }: ToolUse<'_>) -> Description {
    let fields = arguments.as_object().into_iter().flatten().map(|(name, value)| (name.as_str(), plain(value)));
    let purpose = tool.description.as_deref().map(|text| format!("The server says of this tool: {}", short(text)));
    of_operation(&tool.name, fields.collect(), "", purpose.unwrap_or_default())
}
