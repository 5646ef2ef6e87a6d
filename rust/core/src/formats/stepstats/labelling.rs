//! Turns nodes straight into rows for the analyses, with no column of text in between.

use super::devices::Device;
use super::labels::meaning;
use super::rows::{self, Node};
use crate::columns::{Column, NULL, Selection};
use crate::generated::{label, track};
use crate::message::schema::types::node_exec_stats as node;
use crate::reduce::{Catalog, Label, Row, Rows, Track};
use foldhash::fast::RandomState;
use hashbrown::HashTable;
use std::hash::BuildHasher;
use std::sync::{PoisonError, RwLock};

/// Where labels seldom repeat, the cache starts afresh at this size.
const MOST_BYTES: usize = 16 << 20;

/// A node's device, name and `timeline_label`, which together decide its label.
type Key<'a> = (Device, &'a [u8], &'a [u8]);

struct Entry {
    device: Device,
    /// Where its name begins, where that ends, and where its `timeline_label` does.
    bounds: [usize; 3],
    label: u32,
}

#[derive(Default)]
struct Seen {
    hasher: RandomState,
    entries: HashTable<Entry>,
    texts: Vec<u8>,
}

impl Entry {
    #[inline]
    fn key<'a>(&self, texts: &'a [u8]) -> Key<'a> {
        let [start, middle, end] = self.bounds;
        (self.device, &texts[start..middle], &texts[middle..end])
    }
}

#[inline]
fn hash(hasher: &RandomState, (_, name, text): Key) -> u64 {
    hasher.hash_one((name, text))
}

impl Seen {
    #[inline]
    fn find(&self, key: Key) -> Option<u32> {
        let found =
            self.entries.find(hash(&self.hasher, key), |entry| entry.key(&self.texts) == key);
        found.map(|entry| entry.label)
    }

    fn add(&mut self, key: Key, label: u32) {
        if self.texts.len() + self.entries.len() * size_of::<Entry>() > MOST_BYTES {
            *self = Self::default();
        }
        let (Self { hasher, entries, texts }, (device, name, text)) = (self, key);
        let start = texts.len();
        texts.extend_from_slice(name);
        texts.extend_from_slice(text);
        let entry = Entry { device, bounds: [start, start + name.len(), texts.len()], label };
        entries.insert_unique(hash(hasher, key), entry, |entry| hash(hasher, entry.key(texts)));
    }
}

/// The labels of the nodes that were met, for one catalog and one selection of columns.
#[derive(Default)]
pub struct LabelCache(RwLock<Seen>);

/// Gathers the rows of a walk.
pub struct Labeller<'a> {
    /// What numbers the labels.
    pub catalog: &'a Catalog,
    /// What saves working them out.
    pub cache: &'a LabelCache,
    /// The columns of `nodes` that are wanted.
    pub selection: &'a Selection,
    /// What has been gathered.
    pub rows: Rows,
}

impl Labeller<'_> {
    fn wants(&self, column: Column) -> bool {
        self.selection.columns.iter().any(|each| each.0 == column)
    }

    pub(super) fn track(&self, device: &[u8]) -> u32 {
        let mut own = Track::default();
        own[track::DEVICE] = self.catalog.names.intern([device].into_iter())[0] as u32;
        self.catalog.add_tracks([own].into_iter())[0]
    }

    /// A field at a time, since each interning takes a lock that other threads wait for.
    #[cold]
    fn labels<'a>(&self, keys: impl Iterator<Item = Key<'a>>) -> Vec<Label> {
        use label::{CATEGORY, DETAILS, INPUTS, KIND, NAME, NODE_NAME, OP};
        let (has_inputs, has_details) = (self.wants(Column::Inputs), self.wants(Column::Details));
        let (mut labels, mut texts) = (Vec::new(), Vec::new());
        for (device, name, text) in keys {
            let (found, mut own) = (meaning(device, name, text), Label::default());
            own[label::DUPLICATE] = device.duplicate.into();
            labels.push(own);
            texts.push([
                Some(name),
                found.name.filter(|found| *found != name),
                found.op,
                Some(found.kind.as_bytes()),
                found.category.map(str::as_bytes),
                found.inputs.filter(|_| has_inputs),
                (found.kind != "op" && has_details).then_some(text),
            ]);
        }
        for (at, field) in [NODE_NAME, NAME, OP, KIND, CATEGORY, INPUTS, DETAILS].iter().enumerate()
        {
            let ids = self.catalog.names.intern(texts.iter().filter_map(|own| own[at]));
            let present = labels.iter_mut().zip(&texts).filter(|(_, own)| own[at].is_some());
            present.zip(ids).for_each(|((label, _), id)| label[*field] = id as u32);
        }
        labels
    }

    pub(super) fn append(&mut self, device: Device, track: u32, nodes: &[Node]) {
        let (has_links, has_sizes) =
            (self.wants(Column::ScheduledNs), self.wants(Column::AllocatedBytes));
        let key = |node| {
            (device, Node::bytes(node, node::NODE_NAME), Node::bytes(node, node::TIMELINE_LABEL))
        };
        let (seen, mut new) =
            (self.cache.0.read().unwrap_or_else(PoisonError::into_inner), Vec::new());
        for node in nodes {
            let label = seen.find(key(node)).unwrap_or_else(|| {
                new.push((self.rows.list.len(), key(node)));
                0
            });
            let duration = rows::duration(node);
            let own = if has_sizes { rows::allocated_bytes(node) } else { duration };
            let numbers = [rows::start(node), duration, own].map(|each| each.unwrap_or(NULL));
            self.rows.list.push(Row::new(numbers, label, track));
            if has_links {
                self.rows.links.push(rows::scheduled(node).unwrap_or(NULL));
            }
        }
        drop(seen);
        if !new.is_empty() {
            let labels = self.labels(new.iter().map(|(_, key)| *key));
            let labels = self.catalog.add_labels(labels.into_iter());
            let mut seen = self.cache.0.write().unwrap_or_else(PoisonError::into_inner);
            for ((at, key), label) in new.into_iter().zip(labels) {
                self.rows.list[at].label = label;
                if seen.find(key).is_none() {
                    seen.add(key, label);
                }
            }
        }
    }
}
