//! A panel for each series, over one axis of time.

use std::path::{Path, PathBuf};

use super::canvas::{Canvas, Colour, LETTER_WIDTH};
use super::{Page, View, number, shape, timeline};
use crate::error::{Error, Result};
use crate::logs::shortened;
use crate::series::{EpisodeKind, Finding};
use crate::time::{DAY, MINUTE, Millis, round_length};

/// Where Glovebox shows pictures from, on a backend with sandboxes and on one without.
const OUT_FOLDERS: [&str; 2] = ["/workspace/out", "out"];
const USUAL_PANELS: usize = 8;
const MOST_PANELS: usize = 40;
const MOST_CHANGES: usize = 9;
const WIDTH: i32 = 1000;
const LEFT: i32 = 110;
const RIGHT: i32 = WIDTH - 30;
const TOP: i32 = 44;
const PANEL: i32 = 112;
const ROW: i32 = 17;

struct Chart<'a> {
    view: &'a View<'a>,
    canvas: Canvas,
}

impl Chart<'_> {
    fn x(&self, at: Millis) -> i32 {
        let period = &self.view.signals.period;
        let share = (at - period.start) as f64 / (period.end - period.start).max(1) as f64;
        LEFT + (share.clamp(0.0, 1.0) * f64::from(RIGHT - LEFT)) as i32
    }

    /// A line through each panel, which leaves their titles free.
    fn mark(&mut self, at: Millis, panels: i32, colour: Colour) {
        let x = self.x(at);
        (0..panels).for_each(|panel| {
            self.canvas.line((x, TOP + panel * PANEL + ROW), (x, TOP + (panel + 1) * PANEL - 8), colour, 1)
        });
    }

    fn time_axis(&mut self, panels: i32) {
        let period = self.view.signals.period.clone();
        let step = round_length((period.end - period.start) / 8);
        let format = if step < MINUTE {
            "%T"
        } else if period.end - period.start < DAY {
            "%R"
        } else {
            "%m-%d %R"
        };
        for at in (period.start.div_euclid(step)..=period.end.div_euclid(step))
            .map(|count| count * step)
            .filter(|at| *at >= period.start)
        {
            let label = self.view.formatted(at, format);
            self.mark(at, panels, Colour::Grid);
            self.canvas.text(
                (self.x(at) - label.len() as i32 * LETTER_WIDTH / 2, TOP + panels * PANEL - 4),
                &label,
                Colour::Text,
            );
        }
    }

    fn panel(&mut self, top: i32, finding: &Finding) {
        let points = &finding.series.points;
        let ceiling = top + ROW + 4;
        let floor = top + PANEL - 10;
        let (low, high) = points
            .iter()
            .fold((f64::MAX, f64::MIN), |(low, high), point| (low.min(point.value), high.max(point.value)));
        // From zero, so that the noise of a flat series does not look like a change.
        let low = if finding.main.is_none() || low < high / 2.0 { low.min(0.0) } else { low };
        let high = if high > low { high } else { low + 1.0 };
        let y = |value: f64| floor - ((value - low) / (high - low) * f64::from(floor - ceiling)) as i32;
        for level in [low, high] {
            let label = if level.abs() >= 1e9 { format!("{level:.3e}") } else { number(level) };
            self.canvas.line((LEFT, y(level)), (RIGHT, y(level)), Colour::Grid, 1);
            self.canvas.text((LEFT - 6 - label.len() as i32 * LETTER_WIDTH, y(level) - 6), &label, Colour::Text);
        }
        let longest_gap = 5 * finding.series.interval();
        for (index, point) in points.iter().enumerate() {
            let from = points[..index].last().filter(|from| point.at - from.at <= longest_gap).unwrap_or(point);
            self.canvas.line((self.x(from.at), y(from.value)), (self.x(point.at), y(point.value)), Colour::Series, 2);
        }
        let name = shortened(&finding.series.name, 66);
        self.canvas.text((LEFT, top + 1), &name, Colour::Text);
        let (verdict, colour) = match finding.main {
            None => ("flat".to_owned(), Colour::Series),
            Some(main) if main.kind == EpisodeKind::UnderWay => (format!("{} throughout", shape(&main)), Colour::Onset),
            Some(main) => {
                self.canvas.line((self.x(main.start), ceiling), (self.x(main.start), floor), Colour::Onset, 2);
                (format!("{} at {}", shape(&main), self.view.formatted(main.start, "%m-%d %T")), Colour::Onset)
            }
        };
        self.canvas.text((RIGHT - verdict.len() as i32 * LETTER_WIDTH, top + 1), &verdict, colour);
    }
}

/// An earlier chart is never replaced, since a report may rest on it.
fn new_path() -> PathBuf {
    let folder = OUT_FOLDERS.iter().map(Path::new).find(|folder| folder.is_dir()).unwrap_or(Path::new(""));
    (1..10_000)
        .map(|number| folder.join(format!("plot-{number}.png")))
        .find(|path| !path.exists())
        .unwrap_or(folder.join("plot.png"))
}

pub fn plot(view: &View<'_>, output: Option<&Path>) -> Result<Page> {
    let signals = view.signals;
    let mut findings: Vec<_> = signals.findings.iter().filter(|finding| view.is_wanted(&finding.series.name)).collect();
    let total = findings.len();
    findings.truncate(
        view.limit.map_or(USUAL_PANELS, |limit| if limit == 0 { MOST_PANELS } else { limit.min(MOST_PANELS) }),
    );
    if findings.is_empty() {
        return Err(Error::NothingToDraw);
    }
    let centre = signals.at.or(signals.onset.as_ref().map(|onset| onset.episode.start)).unwrap_or(signals.period.end);
    let mut changes = timeline::changes(signals);
    changes.retain(|(_, line)| (signals.period.start..=signals.period.end).contains(&line.at));
    changes.sort_by_key(|(kind, line)| (*kind == "commit", (line.at - centre).abs()));
    let unmarked = changes.drain(changes.len().min(MOST_CHANGES)..).len();
    changes.sort_by_key(|(_, line)| line.at);

    let panels = findings.len() as i32;
    let legend = TOP + panels * PANEL + ROW + 4;
    let mut chart = Chart { view, canvas: Canvas::new(WIDTH, legend + changes.len() as i32 * ROW + 8) };
    let more = if unmarked > 0 { format!(" ({unmarked} more not marked)") } else { String::new() };
    chart.canvas.text((10, 6), &format!("Data {}. Red: onset. Brown: change{more}.", view.period()), Colour::Text);
    chart.time_axis(panels);
    for (number, (kind, line)) in (1..).zip(&changes) {
        chart.mark(line.at, panels, Colour::Change);
        chart.canvas.text((chart.x(line.at) - LETTER_WIDTH / 2, TOP - ROW), &number.to_string(), Colour::Change);
        let text = format!("{number} {} {kind}: {}", view.formatted(line.at, "%m-%d %T"), shortened(&line.text, 88));
        chart.canvas.text((10, legend + (number - 1) * ROW), &text, Colour::Change);
    }
    if let Some(at) = signals.at {
        chart.mark(at, panels, Colour::Text);
    }
    (0..).zip(&findings).for_each(|(index, finding)| chart.panel(TOP + index * PANEL, finding));

    let path = output.map_or_else(new_path, Path::to_owned);
    let mut png = Vec::new();
    chart.canvas.save(&mut png)?;
    std::fs::write(&path, png).map_err(|error| Error::at(path.display(), error))?;
    let rows = findings.iter().map(|finding| view.finding(finding, true));
    Ok(Page {
        lines: [format!("Saved {}, which shows:", path.display())].into_iter().chain(rows).collect(),
        shown: findings.len(),
        total,
    })
}
