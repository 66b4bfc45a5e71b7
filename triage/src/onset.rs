//! Which of many changes is the onset of the fault.

use std::sync::LazyLock;

use regex::Regex;

use crate::change_points::Shape;
use crate::series::{Episode, EpisodeKind};
use crate::time::Millis;

/// A series of this name measures what users suffer, and not a resource.
static SYMPTOM: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?i)err(or|s|_|\b)|fail|5xx|="?5\d\d|timeout|latenc|duration|p9\d|success|availab(ility|le_ratio)|(^|:)up\b"#).expect("it is valid")
});

#[derive(Clone)]
pub struct Onset {
    pub episode: Episode,
    /// The series or the errors that show it.
    pub what: String,
    pub is_symptom: bool,
}

pub fn is_symptom(series: &str) -> bool {
    SYMPTOM.is_match(series)
}

/// Returns the onset, and the first symptom. That symptom is traced back through every ramp that was under way and
/// all that changed just before. A step that then held for long without a symptom is not taken for the onset.
pub fn choose(all: &[Onset], period: Millis, at: Option<Millis>) -> Option<(&Onset, &Onset)> {
    let near = period / 20;
    let dated = || all.iter().filter(|one| one.episode.kind != EpisodeKind::UnderWay);
    let distance = |one: &Onset| at.map_or(0, |at| (one.episode.distance_from(at) - near).max(0));
    let company =
        |one: &Onset| dated().filter(|other| other.episode.distance_from(one.episode.start) <= near).take(50).count();
    let is_brief = |one: &Onset| one.episode.shape == Shape::Spike && one.episode.end.is_some();
    // An incident that is over shows as spikes in many places at once.
    let is_lone = |one: &Onset| is_brief(one) && company(one) < 3;
    // A healthy system has housekeeping, which nobody suffers from.
    let may_be_fault = |one: &&Onset| one.is_symptom || !is_lone(one) || at.is_some() && distance(one) == 0;
    let anchor = dated()
        .filter(may_be_fault)
        .min_by_key(|one| (distance(one), is_lone(one), !one.is_symptom, is_brief(one), one.episode.start))?;
    let began = anchor.episode.start;
    let leads_up = |one: &&Onset| {
        let Episode { start, shape, .. } = one.episode;
        began - start <= near || shape == Shape::Ramp && one.episode.distance_from(began) <= near
    };
    Some((dated().filter(leads_up).min_by_key(|one| (one.episode.start, one.is_symptom))?, anchor))
}
