//! A chart of how far each figure is from its target.

use std::sync::Mutex;

const ROW: usize = 20;
const LABELS: f64 = 470.0;
const TARGET_AT: f64 = LABELS + 110.0;
/// In pixels, for each doubling.
const SCALE: f64 = 40.0;

static ROWS: Mutex<Vec<String>> = Mutex::new(Vec::new());

/// A `share` of up to 1 meets the target, and one of 2 misses it twofold.
pub fn add(what: &str, figure: &str, share: f64) {
    let mut rows = ROWS.lock().unwrap();
    let (y, length) = (ROW * (rows.len() + 2), (share.max(0.0).log2() * SCALE).clamp(-100.0, 180.0));
    let (left, colour) = (TARGET_AT + length.min(0.0), if share <= 1.0 { "#2b7a4b" } else { "#c2410c" });
    rows.push(format!(
        r#"<text x="{LABELS}" y="{y}" text-anchor="end">{what}</text><rect x="{left:.0}" y="{}" width="{:.0}" height="12" fill="{colour}"/><text x="{:.0}" y="{y}">{figure}</text>"#,
        y - 10,
        length.abs().max(1.0),
        TARGET_AT + length.max(0.0) + 8.0
    ));
}

pub fn svg() -> String {
    let rows = ROWS.lock().unwrap();
    let height = ROW * (rows.len() + 2);
    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="-60 0 1000 {height}" font-family="sans-serif" font-size="12">
<rect x="-60" width="1000" height="{height}" fill="#fff"/><path d="M{TARGET_AT} 24V{height}" stroke="#444"/>
<text x="{TARGET_AT}" y="16" text-anchor="middle" font-weight="bold">better ← target → worse</text>
{}
</svg>
"##,
        rows.join("\n")
    )
}
