//! A `[models.*]` table, completed from `models.toml`.

use std::sync::LazyLock;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use smart_default::SmartDefault;

use super::cloud::{Cloud, makers_name};
use super::values::{HttpUrl, Secret, duration};

const USUAL_WINDOW: usize = 128_000;
const CACHE_WRITE_FACTOR: f64 = 1.25;

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq, JsonSchema)]
#[serde(remote = "Self", rename_all = "kebab-case")]
pub enum Api {
    Openai,
    OpenaiResponses,
    Anthropic,
}

#[derive(Clone, Debug, Deserialize, SmartDefault, PartialEq, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Model {
    pub(super) api: Option<Api>,
    pub name: String,
    pub base_url: Option<HttpUrl>,
    pub api_key: Option<Secret>,
    pub cloud: Option<Cloud>,
    pub region: Option<String>,
    /// Of Google Cloud.
    pub(super) project: Option<String>,
    pub context_window: Option<usize>,
    pub max_output_tokens: Option<u32>,
    pub(super) temperature: Option<f64>,
    pub(super) price: Option<Price>,
    pub(super) vision: Option<bool>,
    /// The longest silence from the provider.
    #[serde(deserialize_with = "duration")]
    #[schemars(with = "String")]
    #[default(Duration::from_mins(5))]
    pub timeout: Duration,
    /// Such as `models.default`. It is `None` for the model that the environment names.
    #[serde(skip)]
    pub(super) table: Option<String>,
}

/// Per million tokens, in any one currency.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Price {
    pub input: f64,
    pub output: f64,
    pub cached_input: Option<f64>,
    pub cache_write: Option<f64>,
}

impl Price {
    pub fn cached_input(&self) -> f64 {
        self.cached_input.unwrap_or(self.input)
    }

    pub fn cache_write(&self) -> f64 {
        self.cache_write.unwrap_or(self.input * CACHE_WRITE_FACTOR)
    }
}

/// A row of `models.toml`, which explains the fields.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct KnownModel {
    names: Vec<String>,
    window: usize,
    price: Option<Price>,
    long_prompt: Option<LongPrompt>,
    api: Option<Api>,
    default_for: Option<Api>,
    fixed_temperature: bool,
    pub wants_reasoning: bool,
    pub thinks: bool,
    pub retired: Option<String>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
struct LongPrompt {
    above: i64,
    input: f64,
    output: f64,
}

static KNOWN: LazyLock<Vec<KnownModel>> = LazyLock::new(|| {
    #[derive(Deserialize)]
    struct File {
        model: Vec<KnownModel>,
    }
    toml::from_str::<File>(include_str!("models.toml")).expect("the built-in table of models is valid").model
});

impl Api {
    pub fn makers_url(self) -> &'static str {
        match self {
            Self::Anthropic => "https://api.anthropic.com/v1",
            Self::Openai | Self::OpenaiResponses => "https://api.openai.com/v1",
        }
    }

    /// The current model of this API's maker.
    pub fn default_model(self) -> &'static str {
        let is_default =
            |known: &&KnownModel| known.default_for.is_some_and(|api| api.makers_url() == self.makers_url());
        KNOWN.iter().find(is_default).map_or("", |known| &known.names[0])
    }
}

impl Model {
    pub fn known(&self) -> Option<&'static KnownModel> {
        let name = if self.cloud.is_some() { makers_name(&self.name) } else { &self.name };
        KNOWN.iter().find(|known| known.names.iter().any(|own| own == name))
    }

    /// Without a slash at its end.
    pub fn url(&self) -> String {
        if let Some(cloud) = self.cloud {
            return cloud.url(self);
        }
        match &self.base_url {
            Some(url) if url.0.path() == "/" => format!("{}/v1", url.without_trailing_slash()),
            Some(url) => url.without_trailing_slash().to_owned(),
            None => self.api.unwrap_or(Api::Openai).makers_url().to_owned(),
        }
    }

    /// It is served by Anthropic or OpenAI themselves.
    pub fn is_at_maker(&self) -> bool {
        self.url() == self.api.unwrap_or(Api::Openai).makers_url()
    }

    pub fn api(&self) -> Api {
        match self.api.unwrap_or(Api::Openai) {
            Api::Openai if self.is_at_maker() || self.cloud.is_some() => {
                self.known().and_then(|known| known.api).unwrap_or(Api::Openai)
            }
            api => api,
        }
    }

    pub fn window(&self) -> usize {
        self.context_window.or(self.known().map(|known| known.window)).unwrap_or(USUAL_WINDOW)
    }

    pub fn temperature(&self) -> Option<f64> {
        self.temperature.filter(|_| self.known().is_none_or(|known| !known.fixed_temperature))
    }

    /// For a request of this many tokens.
    pub fn price(&self, input_tokens: i64) -> Option<Price> {
        self.price.or_else(|| {
            let known = self.known()?;
            let price = known.price?;
            let Some(long) = known.long_prompt.filter(|long| input_tokens > long.above) else { return Some(price) };
            Some(Price {
                input: price.input * long.input,
                output: price.output * long.output,
                cached_input: Some(price.cached_input() * long.input),
                cache_write: Some(price.cache_write() * long.input),
            })
        })
    }

    /// The makers' own models take pictures. Of one behind another address, that is not known.
    pub fn can_see(&self) -> bool {
        self.vision.unwrap_or(self.is_at_maker() || self.cloud.is_some() && self.known().is_some())
    }

    /// What the operator must change to set `key`.
    pub fn setting(&self, key: &str) -> String {
        let maker = if self.api == Some(Api::Anthropic) { "ANTHROPIC" } else { "OPENAI" };
        match (&self.table, key) {
            (Some(table), _) => format!("`{table}.{key}`"),
            (None, "name") => "GLOVEBOX_MODEL".to_owned(),
            (None, "api_key" | "base_url") => format!("{maker}_{}", key.to_uppercase()),
            (None, _) => format!("`{key}` in a [models.default] table"),
        }
    }

    /// That the model is retired, and what to do about it.
    pub fn retirement(&self) -> Option<String> {
        let day = self.known()?.retired.as_ref()?;
        let name = &self.name;
        let setting = self.setting("name");
        let current = self.api().default_model();
        Some(format!("{name} was retired on {day}; set {setting} to a current model, such as {current}"))
    }

    /// What will not work as it is written.
    pub fn warnings(&self) -> Vec<String> {
        let ignored = (self.temperature != self.temperature())
            .then(|| format!("{} takes no temperature, so {} is not sent", self.name, self.setting("temperature")));
        self.retirement().into_iter().chain(ignored).collect()
    }
}
