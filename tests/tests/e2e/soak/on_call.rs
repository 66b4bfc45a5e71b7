//! Alerts that fire all through the soak, and two people who race to claim them.

use std::collections::BTreeMap;
use std::time::Duration;

use glovebox_tests::alerts::{HOOK_SECRET, group};
use glovebox_tests::client::{Client, Session, field, of_type, text};
use glovebox_tests::{Value, http, json, until};
use rand::Rng;
use rand::rngs::StdRng;
use tokio_util::sync::CancellationToken;

use super::user::attempt;

const GROUPS: usize = 12;
/// What each investigation runs. It may read, and nobody can approve its write.
pub const INVESTIGATION: &str =
    "psql -Atc 'SELECT count(*) FROM orders' -c \"INSERT INTO orders VALUES ('unattended')\"";

#[derive(Default)]
pub struct OnCall {
    /// The pods of the deliveries that were acknowledged.
    delivered: Vec<String>,
    /// By session, each who was told that their claim had won.
    winners: BTreeMap<String, Vec<usize>>,
}

impl OnCall {
    pub async fn work(people: [Client; 2], mut random: StdRng, done: CancellationToken) -> Self {
        let (mut own, sender) = (Self::default(), http().build().unwrap());
        for number in (0..).take_while(|_| !done.is_cancelled()) {
            let (name, pod) = (format!("Down{}", random.random_range(0..GROUPS)), format!("pod-{number}-"));
            let request = sender.post(format!("{}/hooks/prod", people[0].url)).bearer_auth(HOOK_SECRET);
            let answer = request.json(&group(&name, "critical", &[&format!("{pod}@01")])).send().await;
            own.delivered.extend(answer.is_ok_and(|answer| answer.status() == 202).then_some(pod));
            if random.random_bool(0.1) {
                own.race_for_one(&people).await;
            }
            tokio::time::sleep(Duration::from_millis(random.random_range(0..2000))).await;
        }
        own
    }

    async fn race_for_one(&mut self, people: &[Client; 2]) -> Option<()> {
        let listed = attempt(&people[0], "GET", "/sessions?view=alerts", Value::Null).await?;
        let mut ids = listed["sessions"].as_array()?.iter().map(|session| text(&session["id"]));
        let id = ids.find(|id| !self.winners.contains_key(*id)).filter(|_| self.winners.len() < GROUPS / 2)?;
        let claim = async |who: usize| {
            attempt(&people[who], "POST", &format!("/sessions/{id}/claim"), Value::Null).await.map(|_| who)
        };
        let (first, second) = tokio::join!(claim(0), claim(1));
        self.winners.insert(id.to_owned(), first.into_iter().chain(second).collect());
        Some(())
    }

    /// Each alert is in one session once, and each session has one owner. Then it deletes them.
    pub async fn audit(&self, people: &[Client; 2]) -> [(&'static str, usize); 3] {
        let sessions = async || {
            let listed = people[0].alerts().await;
            Vec::from_iter(listed.iter().map(|one| Session { id: text(&one["id"]).into(), client: people[0].clone() }))
        };
        let events =
            async || futures_util::future::join_all(sessions().await.iter().map(Session::events)).await.concat();
        until("the alerts to be passed on", async || {
            let told = json!(of_type(&events().await, "alert")).to_string();
            self.delivered.iter().all(|pod| told.contains(pod))
        })
        .await;
        let events = events().await;
        let told = json!(of_type(&events, "alert")).to_string();
        assert_eq!(self.delivered.iter().find(|pod| told.matches(&format!(r#""pod":"{pod}""#)).count() != 1), None);
        assert!(self.winners.values().all(|winners| winners.len() <= 1), "{:?}", self.winners);
        assert!(!field(&events, "tool_finished", "output").concat().contains("INSERT 0"));

        for session in sessions().await {
            for person in people {
                attempt(person, "POST", &session.path("/claim"), Value::Null).await;
                attempt(person, "DELETE", &session.path(""), Value::Null).await;
            }
        }
        let refused = of_type(&events, "request").into_iter().filter(|request| request["proposed"] == true).count();
        [("alerts", self.delivered.len()), ("claims", self.winners.values().flatten().count()), ("proposals", refused)]
    }
}
