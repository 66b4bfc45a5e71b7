//! The checks on `[alerts.*]` and `[slack]`.

use super::alerts::{AlertSource, Notify, Slack, signing_key};
use super::check::{Check, listed};
use super::default_name;
use super::pool::BackendKind;
use super::schema::Config;

const SHORTEST_SECRET: usize = 8;

impl Check<'_> {
    pub(super) fn alerts_and_slack(&mut self, config: &mut Config) {
        let mut sources = std::mem::take(&mut config.alerts);
        let mut slack = config.slack.take();
        slack.iter_mut().for_each(|slack| self.slack(slack, config));
        config.slack = slack;
        for (name, source) in &mut sources {
            name.clone_into(&mut source.name);
            let key = format!("alerts.{name}");
            self.alert_source(&key, source, config);
            self.alert_limits(&key, source, config);
            self.notify(&key, source, config);
        }
        for (name, pool) in &config.sandboxes {
            let is_in_pool =
                |source: &&AlertSource| config.projects.get(&source.project).is_some_and(|own| own.sandbox == *name);
            let at_once: u64 = sources.values().filter(is_in_pool).map(|source| u64::from(source.max_at_once)).sum();
            let mistake = format!("alerts could take {at_once} sandboxes, and leave people none");
            let has_room = at_once == 0 || at_once < pool.max_total.into();
            self.require(has_room, format!("sandboxes.{name}.max_total"), mistake, "raise it, or lower `max_at_once`");
        }
        config.alerts = sources;
    }

    fn known_project(&mut self, key: String, name: &str, config: &Config) {
        let mistake = if name.is_empty() { "it is missing".into() } else { format!("there is no project `{name}`") };
        let remedy = format!("name one of {}", listed(config.projects.keys()));
        self.require(config.projects.contains_key(name), key, mistake, remedy);
    }

    fn alert_source(&mut self, key: &str, source: &mut AlertSource, config: &Config) {
        if self.read_secret(format!("{key}.secret"), &mut source.secret) {
            let is_long = source.secret.expose().len() >= SHORTEST_SECRET;
            let remedy = "give a random one, as from `openssl rand -hex 32`";
            self.require(
                is_long,
                format!("{key}.secret"),
                format!("it has fewer than {SHORTEST_SECRET} characters"),
                remedy,
            );
        }
        if source.project.is_empty() {
            default_name(&config.projects).unwrap_or_default().clone_into(&mut source.project);
        }
        self.known_project(format!("{key}.project"), &source.project, config);
        let pool = config.projects.get(&source.project).and_then(|project| config.sandboxes.get(&project.sandbox));
        let mistake = "its backend isolates nothing, so an alert's text could run commands on this machine";
        let is_isolated = pool.is_none_or(|pool| pool.backend != BackendKind::Local);
        self.require(is_isolated, format!("{key}.project"), mistake, "name a project on another backend");
        if let Some(groups) = &source.groups {
            let key = format!("{key}.groups");
            self.require(!groups.is_empty(), &key, "it would admit nobody", "name a group, or remove the key");
            groups.iter().for_each(|group| self.group(&key, group, config));
        }
    }

    fn alert_limits(&mut self, key: &str, source: &AlertSource, config: &Config) {
        let name = Some(source.model.as_str()).filter(|name| !name.is_empty());
        let model = name.or(default_name(&config.models)).and_then(|name| config.models.get(name));
        let remedy = format!("name one of {}", listed(config.models.keys()));
        self.require(name.is_none() || model.is_some(), format!("{key}.model"), "there is no such model", remedy);
        let is_priced = source.daily_cost.is_none() || model.is_none_or(|model| model.price(0).is_some());
        let mistake = "its model has no `price`, so this could never be reached";
        self.require(is_priced, format!("{key}.daily_cost"), mistake, "give the model one, or use `daily_tokens`");
        for (name, is_positive) in [
            ("daily_cost", source.daily_cost() > 0.0),
            ("daily_tokens", source.daily_tokens > 0),
            ("max_at_once", source.max_at_once > 0),
        ] {
            self.require(is_positive, format!("{key}.{name}"), "it would allow no work", "give an amount above zero");
        }
        let pool = config.projects.get(&source.project).and_then(|project| config.sandboxes.get(&project.sandbox));
        let fits = pool.is_none_or(|pool| source.max_at_once <= pool.max_per_user);
        let mistake = "it is above `max_per_user`, which holds for an alert source too";
        self.require(fits, format!("{key}.max_at_once"), mistake, "lower it, or raise that");
    }

    fn notify(&mut self, table: &str, source: &mut AlertSource, config: &Config) {
        let key = format!("{table}.notify");
        self.secret(format!("{key}_secret"), &mut source.notify_secret);
        if source.notify.as_mut().is_some_and(|notify| !self.read_secret(&key, notify)) {
            return;
        }
        match source.notify() {
            Some(Notify::Slack { channel }) => {
                let is_id =
                    channel.len() > 1 && channel.bytes().all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit());
                let remedy =
                    "write slack:C0123456, with the id that Slack shows at the bottom of the channel's details";
                self.require(is_id, &key, "this is no channel's id", remedy);
                self.require(
                    config.slack.is_some(),
                    &key,
                    "there is no [slack] table",
                    "add one; docs/slack.md has the steps",
                );
            }
            Some(Notify::Webhook { url, key: secret }) => {
                let mistake = "it starts with whsec_, and the rest is not Base64";
                self.require(signing_key(secret).is_some(), format!("{key}_secret"), mistake, "copy all of it");
                let is_url = url::Url::parse(url).is_ok_and(|url| matches!(url.scheme(), "http" | "https"));
                return self.require(
                    is_url,
                    key,
                    "this is no destination",
                    "write slack:CHANNEL_ID, or a webhook's URL",
                );
            }
            None => {}
        }
        self.require(source.notify_secret.is_none(), format!("{key}_secret"), "only a webhook is signed", "remove it");
    }

    fn slack(&mut self, slack: &mut Slack, config: &Config) {
        for (name, token, start) in
            [("app_token", &mut slack.app_token, "xapp-"), ("bot_token", &mut slack.bot_token, "xoxb-")]
        {
            let key = format!("slack.{name}");
            let fits = !self.read_secret(&key, token) || token.expose().starts_with(start);
            self.require(fits, key, "this is another kind of token", format!("give the one that starts with {start}"));
        }
        if let Some(project) = &slack.project {
            self.known_project("slack.project".into(), project, config);
        }
    }
}
