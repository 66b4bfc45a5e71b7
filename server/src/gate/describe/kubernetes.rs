//! What a request to a cluster will do. The diff is worked out here, since even a dry run would be sent unapproved.

use std::time::Duration;

use json_patch::PatchOperation;
use sandbox_protocol::gate::{CurrentResource, Request};
use serde_json::{Value, json};

use super::{Description, decoded, json_body, listed, parameter, plain, short};
use crate::gate::classify::Class;
use crate::gate::classify_http::header;
use crate::gate::secret_reads::hands_out_secrets;

const APPLY: &str = "application/apply-patch+yaml";
const RESTARTED_AT: &str = "/spec/template/metadata/annotations/kubectl.kubernetes.io~1restartedAt";
/// The cluster keeps these up itself, or they only repeat the object.
const BOOKKEEPING: [&str; 6] = [
    "/metadata/managedFields",
    "/metadata/resourceVersion",
    "/metadata/generation",
    "/metadata/creationTimestamp",
    "/metadata/uid",
    "/metadata/annotations/kubectl.kubernetes.io~1last-applied-configuration",
];
/// The lists of a pod that a strategic patch merges, each with the field by which it tells their items apart.
const MERGE_KEYS: [(&str, &str); 8] = [
    ("containers", "name"),
    ("initContainers", "name"),
    ("ephemeralContainers", "name"),
    ("env", "name"),
    ("volumes", "name"),
    ("imagePullSecrets", "name"),
    ("volumeMounts", "mountPath"),
    ("ports", "containerPort"),
];
const LONGEST_DIFFING: Duration = Duration::from_millis(200);
const LONGEST_PATCH: usize = 200;
const DEEPEST_PATCH: usize = 32;

struct Target {
    namespace: Option<String>,
    /// In the plural, as in the path.
    resource: String,
    name: Option<String>,
    part: Option<String>,
}

impl Target {
    fn parse(path: &str) -> Option<Self> {
        let segments = Vec::from_iter(path.trim_end_matches('/').split('/').skip(1));
        let is_plain = |segment: &&str| !matches!(*segment, "" | "." | "..") && !segment.contains('%');
        let (["api", _, rest @ ..] | ["apis", _, _, rest @ ..]) = &segments[..] else { return None };
        let (namespace, rest) = match rest {
            ["namespaces", name, rest @ ..] if !matches!(rest, [] | ["status" | "finalize"]) => {
                (Some(short(name)), rest)
            }
            _ => (None, rest),
        };
        let [resource, name, part] = [0, 1, 2].map(|index| rest.get(index).map(|segment| short(&decoded(segment))));
        (rest.len() <= 3 && segments.iter().all(is_plain)).then_some(Self {
            namespace,
            resource: resource?,
            name,
            part,
        })
    }

    fn place(&self) -> String {
        self.namespace.as_ref().map(|name| format!(" in {name}")).unwrap_or_default()
    }

    /// Such as `deployment checkout in prod`.
    fn object(&self, name: &str) -> String {
        let singular = match self.resource.as_str() {
            plural if let Some(stem) = plural.strip_suffix("ies") => format!("{stem}y"),
            plural if let Some(stem) = plural.strip_suffix("sses") => format!("{stem}ss"),
            plural => plural.strip_suffix('s').unwrap_or(plural).to_owned(),
        };
        format!("{singular} {name}{}", self.place())
    }
}

/// A Secret's present values are not read for it.
pub fn has_diff(request: &Request, path: &str) -> bool {
    let is_object = |target: Target| target.name.is_some() && matches!(target.part.as_deref(), None | Some("scale"));
    matches!(request.method.as_str(), "PATCH" | "PUT")
        && Target::parse(path).is_some_and(is_object)
        && !hands_out_secrets(request)
}

pub fn describe(request: &Request, path: &str, class: Class) -> Option<Description> {
    let target = Target::parse(path)?;
    let Some(name) = &target.name else { return of_collection(request, &target, class) };
    let object = target.object(name);
    let description = match (request.method.as_str(), target.part.as_deref()) {
        _ if class == Class::Sensitive => Description::of(format!("Read {object}")),
        (_, Some("exec")) => {
            let command = Vec::from_iter(
                parameter(request, "command")
                    .iter()
                    .map(|word| shlex::try_quote(word).unwrap_or_default().into_owned()),
            )
            .join(" ");
            let input = if parameter(request, "stdin").iter().any(|value| value != "false") {
                ", with input that is not shown"
            } else {
                ""
            };
            Description { what: format!("Run `{}` in {object}{input}", short(&command)), detail: command, scope: None }
        }
        (_, Some("attach")) => Description::of(format!("Attach to {object}, with input that is not shown")),
        (_, Some("portforward")) => {
            Description::of(format!("Forward ports to {object}, with traffic that is not shown"))
        }
        ("POST", Some("eviction")) => Description::of(format!("Evict {object}")),
        ("DELETE", None) => Description::of(format!("Delete {object}")),
        ("PATCH" | "PUT", None | Some("scale")) if parameter(request, "dryRun") == ["All"] => {
            let real = of_change(request, &object);
            return Some(Description { what: format!("Try as a dry run: {}", real.what), ..real });
        }
        ("PATCH" | "PUT", None | Some("scale")) => of_change(request, &object),
        _ => return None,
    };
    let kind = match (request.method.as_str(), &target.part) {
        (_, Some(part)) => part,
        ("PATCH" | "PUT", None) => "change",
        ("DELETE", None) => "deletion",
        _ => "read",
    };
    Some(Description { scope: Some(format!("any {kind} of {path}")), ..description })
}

fn of_collection(request: &Request, target: &Target, class: Class) -> Option<Description> {
    let selectors = [parameter(request, "labelSelector"), parameter(request, "fieldSelector")].concat().join(",");
    let which = if selectors.is_empty() { String::new() } else { format!(" that match {}", short(&selectors)) };
    let all = format!("ALL {}{}{which}", target.resource, target.place());
    Some(match request.method.as_str() {
        _ if class == Class::Sensitive => Description::of(format!("Read {all}")),
        "DELETE" => Description::of(format!("Delete {all}")),
        "POST" => {
            let Some(body) = json_body(request) else {
                return Some(Description::of(format!(
                    "Create a {}, from a body that Glovebox cannot read",
                    target.object("of unknown name")
                )));
            };
            let name = body["metadata"]["name"].as_str().map(short).unwrap_or_default();
            Description {
                what: format!("Create {}", target.object(&name)),
                detail: diff(&json!({}), &without_bookkeeping(body)),
                scope: None,
            }
        }
        _ => return None,
    })
}

fn of_change(request: &Request, object: &str) -> Description {
    let current = match &request.current {
        Some(CurrentResource::Found(text)) => serde_json::from_str::<Value>(text).ok(),
        Some(CurrentResource::Absent) if header(request, "content-type") == APPLY => Some(json!({})),
        _ => None,
    };
    let Some((before, after)) = current.and_then(|current| Some((current.clone(), patched(current, request)?))) else {
        let detail = "There is no diff, because the object or the request could not be read.".into();
        return Description { what: format!("Change {object}"), detail, scope: None };
    };
    let [before, after] = [before, after].map(without_bookkeeping);
    let mut changes = Vec::new();
    changed_fields(&before, &after, "", &mut changes);
    // A Scale leaves a count of zero out.
    let [old, new] = [&before, &after]
        .map(|object| object.pointer("/spec/replicas").map_or("0".into(), |count| short(&plain(count))));
    let what = match &Vec::from_iter(changes.iter().map(String::as_str))[..] {
        _ if header(request, "content-type") == APPLY => {
            format!("Apply {object}, which also drops the fields that it no longer lists")
        }
        ["/spec/replicas"] if request.target.contains("/scale") || after["spec"]["replicas"].is_number() => {
            format!("Scale {object} from {old} to {new}")
        }
        ["/spec/unschedulable"] => {
            format!("{} {object}", if after["spec"]["unschedulable"] == true { "Cordon" } else { "Uncordon" })
        }
        [RESTARTED_AT] => format!("Restart {object}"),
        [] => format!("Change {object}, though no field seems to differ"),
        fields => {
            let names =
                fields.iter().map(|field| short(&field[1..].replace('/', ".").replace("~1", "/").replace("~0", "~")));
            format!("Change {} of {object}", listed(&Vec::from_iter(names), ", "))
        }
    };
    Description { what, detail: diff(&before, &after), scope: None }
}

fn patched(mut object: Value, request: &Request) -> Option<Value> {
    let body = json_body(request)?;
    match (request.method.as_str(), header(request, "content-type")) {
        ("PUT", "application/json" | "") => object = body,
        (_, "application/merge-patch+json") => json_patch::merge(&mut object, &body),
        (_, "application/strategic-merge-patch+json" | APPLY) => merge(&mut object, &body, "")?,
        (_, "application/json-patch+json") => {
            let patch: json_patch::Patch = serde_json::from_value(body).ok()?;
            // A copy can double the object, and a move or a long path can nest it deeper than the stack allows.
            let is_small = |step: &PatchOperation| {
                !matches!(step, PatchOperation::Copy(_) | PatchOperation::Move(_))
                    && step.path().count() <= DEEPEST_PATCH
            };
            let is_small = patch.len() <= LONGEST_PATCH && patch.iter().all(is_small);
            json_patch::patch(&mut object, Some(&patch).filter(|_| is_small)?).ok()?
        }
        _ => return None,
    }
    Some(object)
}

/// A strategic merge. `None` for a directive whose effect is not worked out here.
fn merge(object: &mut Value, patch: &Value, field: &str) -> Option<()> {
    let key = MERGE_KEYS.iter().find(|(list, _)| *list == field).map(|(_, key)| *key);
    match (patch, key) {
        (Value::Object(fields), _) => {
            if !object.is_object() {
                *object = json!({});
            }
            let own = object.as_object_mut()?;
            for (name, value) in fields.iter().filter(|(name, _)| !name.starts_with("$setElementOrder/")) {
                match value {
                    _ if name == "$retainKeys" => {
                        own.retain(|name, _| value.as_array().is_some_and(|kept| kept.contains(&json!(name))))
                    }
                    _ if name.starts_with('$') => return None,
                    Value::Null => drop(own.shift_remove(name)),
                    _ => merge(own.entry(name).or_insert(Value::Null), value, name)?,
                }
            }
        }
        (Value::Array(items), Some(key)) if object.is_array() => {
            let own = object.as_array_mut()?;
            for item in items {
                let id = item.get(key)?;
                match own.iter().position(|old| old[key] == *id) {
                    _ if item["$patch"] == "delete" => own.retain(|old| old[key] != *id),
                    _ if !item["$patch"].is_null() => return None,
                    Some(index) => merge(&mut own[index], item, "")?,
                    None => own.push(item.clone()),
                }
            }
        }
        _ => patch.clone_into(object),
    }
    Some(())
}

fn without_bookkeeping(mut object: Value) -> Value {
    for (parent, name) in BOOKKEEPING.into_iter().chain(["/status"]).filter_map(|pointer| pointer.rsplit_once('/')) {
        object
            .pointer_mut(parent)
            .and_then(Value::as_object_mut)
            .map(|fields| fields.shift_remove(&name.replace("~1", "/")));
    }
    object.sort_all_objects();
    object
}

/// As JSON pointers.
fn changed_fields(before: &Value, after: &Value, at: &str, found: &mut Vec<String>) {
    match (before, after) {
        _ if before == after => {}
        (Value::Object(_) | Value::Null, Value::Object(fields)) => {
            let old =
                before.as_object().into_iter().flat_map(|old| old.keys()).filter(|name| !fields.contains_key(*name));
            for name in fields.keys().chain(old) {
                changed_fields(
                    &before[name],
                    &after[name],
                    &format!("{at}/{}", name.replace('~', "~0").replace('/', "~1")),
                    found,
                );
            }
        }
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
            (0..old.len()).for_each(|index| changed_fields(&old[index], &new[index], &format!("{at}/{index}"), found))
        }
        _ => found.push(if at.is_empty() { "/all".into() } else { at.to_owned() }),
    }
}

fn diff(before: &Value, after: &Value) -> String {
    let yaml =
        |object: &Value| serde_norway::to_string(object).ok().filter(|_| *object != json!({})).unwrap_or_default();
    let before = yaml(before);
    let after = yaml(after);
    similar::TextDiff::configure().timeout(LONGEST_DIFFING).diff_lines(&before, &after).unified_diff().to_string()
}

#[cfg(test)]
mod properties {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn any_json() -> impl Strategy<Value = Value> {
        let leaf = prop_oneof![Just(Value::Null), (0..3).prop_map(Value::from), "delete|a".prop_map(Value::from)];
        leaf.prop_recursive(4, 24, 3, |inner| {
            let fields =
                prop::collection::vec((r"spec|replicas|env|name|\$patch|\$retainKeys|a/~", inner.clone()), 0..3);
            prop_oneof![prop::collection::vec(inner, 0..3).prop_map(Value::from), fields.prop_map(Value::from_iter)]
        })
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

        #[test]
        fn a_scale_is_never_claimed_for_a_patch_that_changes_more(
            other in any_json(),
            patch in any_json(),
            kind in "(strategic-)?merge-patch",
        ) {
            let current = json!({ "spec": { "replicas": 6, "env": other } });
            let body_start = json!({ "spec": { "replicas": 0, "hostPID": true, "env": patch } }).to_string().into_bytes();
            let request = Request {
                method: "PATCH".into(),
                headers: vec![("content-type".into(), format!("application/{kind}+json"))],
                body_size: body_start.len(),
                body_start,
                current: Some(CurrentResource::Found(current.to_string())),
                ..Request::default()
            };
            let Description { what, detail, .. } = of_change(&request, "it");
            prop_assert!(what.starts_with("Change") && (detail.contains("+  hostPID") || detail.contains("no diff")));
        }

        #[test]
        fn only_a_plain_path_names_an_object(path in r"/api/v1(/|/\.\.|/%2e|/namespaces|/pods|/é){0,7}") {
            prop_assert!(Target::parse(&path).is_none() || !path.contains("..") && !path.contains('%'));
        }
    }
}
