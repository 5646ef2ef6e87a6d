//! What like events have in common.

use super::event::{Number, RawEvent, Value};
use super::outline::Plane;
use crate::message::wire::Span;
use foldhash::HashMap;
use std::borrow::Cow;

/// The stats that tell shapes apart.
pub struct Vocabulary {
    /// By their values.
    pub values: Vec<String>,
    /// By being there at all.
    pub marks: Vec<String>,
    /// The kinds of line on which an op's node says nothing of what its events are.
    pub op_lines: Vec<u8>,
    /// The names of the host's events of which the same is true of the stat `tf_op`.
    pub owned: Vec<String>,
}

/// What like events have in common.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Shape<'a> {
    /// The number that the caller gave to the line.
    pub line_kind: u8,
    /// The event's name.
    pub name: Cow<'a, str>,
    /// A short form of it, or an op's type.
    pub display_name: &'a str,
    /// The stats that the vocabulary names, by name. A mark's value is [`Value::Absent`].
    pub stats: Vec<(&'a str, Value<'a>)>,
}

impl<'a> Shape<'a> {
    #[cold]
    pub(super) fn of(plane: &'a Plane, uses: &Uses, line_kind: u8, event: Span<'a>) -> Self {
        let (RawEvent { metadata_id: id, occurrences, .. }, stats) = plane.raw_stats(event);
        let count = occurrences.map(|count| ("num_occurrences", Value::Signed(count)));
        let stats = stats.into_iter().filter_map(|(id, value)| {
            let found = uses.get(&id).filter(|found| found.is_value || found.is_mark)?;
            let value = if found.is_value { plane.resolve(value) } else { Value::Absent };
            Some((plane.stat_names.get(&id)?.as_str(), value))
        });
        // Of stats with one name, the last counts.
        let mut stats = Vec::from_iter(stats.chain(count).rev());
        stats.sort_by_key(|stat| stat.0);
        stats.dedup_by_key(|stat| stat.0);
        let metadata = plane.events.get(&id);
        Self {
            line_kind,
            name: metadata.map_or_else(|| format!("(event {id})").into(), |m| (&m.name).into()),
            display_name: metadata.map_or("", |metadata| &metadata.display_name),
            stats,
        }
    }
}

/// What is done with a stat.
#[derive(Clone, Copy)]
pub(super) struct Use {
    pub number: Option<Number>,
    pub is_value: bool,
    is_mark: bool,
}

/// Those of a plane's stats that have any, by id.
pub(super) type Uses = HashMap<i64, Use>;

impl Vocabulary {
    pub(super) fn uses(&self, plane: &Plane) -> Uses {
        Uses::from_iter(plane.stat_names.iter().filter_map(|(id, name)| {
            let number = Number::named(name).filter(|own| *own as u8 <= Number::ConsumerType as u8);
            let (is_value, is_mark) = (self.values.contains(name), self.marks.contains(name));
            (number.is_some() || is_value || is_mark)
                .then_some((*id, Use { number, is_value, is_mark }))
        }))
    }
}
