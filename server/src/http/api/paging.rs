//! Lists that come a page at a time.

pub fn page_size(asked: Option<i64>, most: i64) -> i64 {
    asked.unwrap_or(most).clamp(1, most)
}

/// Cuts rows that were fetched with one to spare down to a page. Returns its last row if another page follows.
pub fn cut<T>(rows: &mut Vec<T>, size: i64) -> Option<&T> {
    let more = rows.len() > size as usize;
    rows.truncate(size as usize);
    rows.last().filter(|_| more)
}
