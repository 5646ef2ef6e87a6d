//! Prints one step's slices and arrows as events of a Chrome trace.

mod edges;

/// A row that has been given its place.
#[derive(Clone, Copy)]
pub struct Row<'a> {
    /// Nanoseconds since the trace's origin.
    pub start: i64,
    /// Likewise.
    pub end: i64,
    /// The device's name.
    pub device: &'a str,
    /// The graph node.
    pub name: &'a str,
    /// As in the `nodes` table.
    pub kind: &'a str,
    /// The timeline label.
    pub label: &'a str,
    /// JSON for its process and thread, ending with the key of its time.
    pub lane: &'a str,
    /// JSON for the rest of its slice, with the arguments' object left open.
    pub details: &'a str,
}

/// Prints nanoseconds exactly, as microseconds. `write!` would take most of the time.
fn push_micros(out: &mut String, nanoseconds: i64) {
    let mut digits = itoa::Buffer::new();
    out.extend([digits.format(nanoseconds / 1000), "."]);
    out.push_str(&digits.format(1000 + nanoseconds % 1000)[1..]);
}

/// The events, with commas between them, and how many are arrows. Arrows are drawn if the id of
/// the first is given. No time may be negative.
pub fn draw(rows: &[Row<'_>], step: i64, first_arrow: Option<u64>) -> (String, u64) {
    let mut out = String::with_capacity(rows.iter().map(|row| row.details.len() + 480).sum());
    let ending = format!(",\"step\":{step}}}}},\n");
    for row in rows {
        out.extend([r#"{"ph":"X","#, row.lane]);
        push_micros(&mut out, row.start);
        out.push_str(r#","dur":"#);
        push_micros(&mut out, row.end - row.start);
        out.extend([",", row.details, &ending]);
    }
    let last_moment = |row: &Row| row.start.max(row.end - 1);
    let (mut count, mut digits) = (0, itoa::Buffer::new());
    for (from, to) in if first_arrow.is_some() { edges::edges(rows) } else { Vec::new() } {
        // Each end of an arrow must lie inside its slice, and the first before the second.
        let (from, to) = (&rows[from], &rows[to]);
        let arrives = from.start.max(to.start);
        if arrives <= last_moment(to) {
            let id = digits.format(first_arrow.unwrap_or_default() + count);
            let tail = (r#"{"ph":"s","id":"#, from, last_moment(from).min(arrives));
            for (opening, row, time) in [tail, (r#"{"ph":"f","bp":"e","id":"#, to, arrives)] {
                out.extend([opening, id, r#","name":"input","cat":"flow","#, row.lane]);
                push_micros(&mut out, time);
                out.push_str("},\n");
            }
            count += 1;
        }
    }
    out.truncate(out.len().saturating_sub(",\n".len()));
    (out, count)
}
