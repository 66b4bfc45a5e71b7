//! The clouds that serve Claude and GPT, and the addresses at which they do.

use schemars::JsonSchema;
use serde::Deserialize;

use super::environment::variable;
use super::model::{Api, Model};
use super::values::Secret;

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq, JsonSchema)]
#[serde(remote = "Self", rename_all = "snake_case")]
pub enum Cloud {
    Bedrock,
    Vertex,
    Azure,
}

fn first_variable(names: &[&str]) -> Option<String> {
    names.iter().find_map(|name| variable(name))
}

impl Cloud {
    /// Fills in what the cloud's own SDKs take from the environment.
    pub(super) fn complete(self, model: &mut Model) {
        let (regions, keys): (&[&str], &[&str]) = match (self, model.api) {
            (Self::Bedrock, _) => (&["AWS_REGION", "AWS_DEFAULT_REGION"], &["AWS_BEARER_TOKEN_BEDROCK"]),
            (Self::Vertex, _) => (&["CLOUD_ML_REGION", "GOOGLE_CLOUD_LOCATION"], &[]),
            (Self::Azure, Some(Api::Anthropic)) => (&[], &["ANTHROPIC_FOUNDRY_API_KEY"]),
            (Self::Azure, _) => (&[], &["AZURE_OPENAI_API_KEY"]),
        };
        model.region = model.region.take().or_else(|| first_variable(regions));
        model.api_key = model.api_key.take().or_else(|| first_variable(keys).map(Secret::literal));
        if self == Self::Vertex {
            model.region.get_or_insert_with(|| "global".to_owned());
            let project = || first_variable(&["ANTHROPIC_VERTEX_PROJECT_ID", "GOOGLE_CLOUD_PROJECT"]);
            model.project = model.project.take().or_else(project);
        }
    }

    /// A `base_url` with a path is the whole address. One without takes the place of the cloud's host.
    pub(super) fn url(self, model: &Model) -> String {
        let region = model.region.as_deref().unwrap_or_default();
        let is_claude = model.api == Some(Api::Anthropic);
        let maker = if is_claude { "anthropic" } else { "openai" };
        let origin = match (&model.base_url, self, region) {
            (Some(url), ..) if url.0.path() != "/" => return url.without_trailing_slash().to_owned(),
            (Some(url), ..) => url.without_trailing_slash().to_owned(),
            (None, Self::Bedrock, _) if is_claude => format!("https://bedrock-runtime.{region}.amazonaws.com"),
            (None, Self::Bedrock, _) => format!("https://bedrock-mantle.{region}.api.aws"),
            (None, _, "global") => "https://aiplatform.googleapis.com".to_owned(),
            (None, _, "us" | "eu") => format!("https://aiplatform.{region}.rep.googleapis.com"),
            (None, ..) => format!("https://{region}-aiplatform.googleapis.com"),
        };
        let Some(project) = model.project.as_ref().filter(|_| self == Self::Vertex) else {
            return format!("{origin}/{maker}/v1");
        };
        format!(
            "{origin}/v1/projects/{project}/locations/{region}/publishers/{maker}{}",
            if is_claude { "" } else { "/v1" }
        )
    }
}

/// The maker's name in a cloud's, such as `eu.anthropic.claude-haiku-4-5-20251001-v1:0` or `claude-haiku-4-5@20251001`.
pub(super) fn makers_name(name: &str) -> &str {
    let name = ["anthropic.", "openai."].iter().find_map(|prefix| Some(name.rsplit_once(prefix)?.1)).unwrap_or(name);
    name.split(['@', ':']).next().unwrap_or(name).trim_end_matches("-v1")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_cloud_has_the_address_that_the_makers_sdks_use() {
        let vertex = "/v1/projects/shop/locations";
        for (keys, url) in [
            (
                "cloud = 'bedrock'\napi = 'anthropic'\nregion = 'eu-west-1'",
                "bedrock-runtime.eu-west-1.amazonaws.com/anthropic/v1",
            ),
            ("cloud = 'bedrock'\napi = 'openai'\nregion = 'us-east-2'", "bedrock-mantle.us-east-2.api.aws/openai/v1"),
            (
                "cloud = 'vertex'\napi = 'anthropic'\nregion = 'global'",
                &format!("aiplatform.googleapis.com{vertex}/global/publishers/anthropic"),
            ),
            (
                "cloud = 'vertex'\napi = 'anthropic'\nregion = 'eu'",
                &format!("aiplatform.eu.rep.googleapis.com{vertex}/eu/publishers/anthropic"),
            ),
            (
                "cloud = 'vertex'\napi = 'openai'\nregion = 'us-east5'",
                &format!("us-east5-aiplatform.googleapis.com{vertex}/us-east5/publishers/openai/v1"),
            ),
            (
                "cloud = 'azure'\napi = 'anthropic'\nbase_url = 'https://a.services.ai.azure.com'",
                "a.services.ai.azure.com/anthropic/v1",
            ),
            (
                "cloud = 'azure'\napi = 'openai'\nbase_url = 'https://a.openai.azure.com/'",
                "a.openai.azure.com/openai/v1",
            ),
        ] {
            let model: Model = toml::from_str(&format!("project = 'shop'\n{keys}")).unwrap();
            assert_eq!(model.url(), format!("https://{url}"));
        }
        for name in ["eu.anthropic.claude-haiku-4-5-20251001-v1:0", "claude-haiku-4-5@20251001", "openai.gpt-5.5"] {
            assert!(
                Model { name: name.into(), cloud: Some(Cloud::Bedrock), ..Model::default() }.known().is_some(),
                "{name}"
            );
        }
    }
}
