//! Joins shapes that differ only in a graph node's path, which is most of TensorFlow's.
//!
//! That path is a shape's *subject*. The caller sees one shape for each *family*, with [`BLANK`]
//! for the subject, and so decides once for thousands. The subjects come back in the rows' labels.

use super::event::Value;
use super::shapes::{Shape, Vocabulary};
use super::texts::Texts;
use crate::generated::{label, shape as role};
use crate::reduce::{Catalog, Label};
use foldhash::HashMap;
use std::borrow::Cow;

const BLANK: &str = "*";

/// Of the shapes of a profile.
pub(super) struct Families {
    /// The family of each.
    pub of: Vec<u32>,
    pub count: usize,
    subjects: Texts,
}

/// The events of a variant that have one subject.
pub(super) struct Member {
    pub variant: u32,
    pub shape: u32,
    pub has_duplicates: bool,
}

fn is_node(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_graphic() && byte != b':')
}

fn is_op_type(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_uppercase() || first == '_')
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

/// Puts a blank for the node in an op's `node:Type`, or for the op that owns some memory.
fn take_subject<'a>(shape: &mut Shape<'a>, vocabulary: &Vocabulary) -> Option<&'a str> {
    let Cow::Borrowed(name) = shape.name else { return None };
    if shape.stats.is_empty() {
        let node = name.strip_suffix(shape.display_name)?.strip_suffix(':')?;
        let is_op =
            vocabulary.op_lines.contains(&shape.line_kind) && is_op_type(shape.display_name);
        (is_op && is_node(node)).then_some(())?;
        shape.name = [BLANK, &name[node.len()..]].concat().into();
        return Some(node);
    }
    let is_on_host = u32::from(shape.line_kind) <= role::SCOPE;
    (is_on_host && vocabulary.owned.iter().any(|owned| owned == name)).then_some(())?;
    let (_, Value::Text(owner)) = shape.stats.iter_mut().find(|stat| stat.0 == "tf_op")? else {
        return None;
    };
    // One with no scope may be the allocator's word for no owner.
    let path = str::from_utf8(owner).ok().filter(|text| is_node(text) && text.contains('/'))?;
    *owner = BLANK.as_bytes();
    Some(path)
}

impl Families {
    /// With each family's shape and number.
    pub fn of<'a>(
        shapes: Vec<Shape<'a>>,
        vocabulary: &Vocabulary,
    ) -> (Self, HashMap<Shape<'a>, u32>) {
        let (mut of, mut numbers) = (Vec::with_capacity(shapes.len()), HashMap::default());
        let subjects = Texts::from_iter(shapes.into_iter().map(|mut shape| {
            let (subject, next) = (take_subject(&mut shape, vocabulary), numbers.len() as u32);
            of.push(*numbers.entry(shape).or_insert(next));
            subject
        }));
        (Self { of, count: numbers.len(), subjects }, numbers)
    }

    /// For each member, the id of its label and that of its duplicates'. `labels` is by variant.
    pub fn labels(&self, members: &[Member], labels: &[Label], catalog: &Catalog) -> Vec<[u32; 2]> {
        let mut found = Vec::from_iter(members.iter().map(|own| labels[own.variant as usize]));
        for field in [label::NODE_NAME, label::NAME] {
            let names = catalog.names.read();
            let (places, texts): (Vec<_>, Vec<_>) = (members.iter().enumerate())
                .filter_map(|(at, own)| {
                    let subject = self.subjects.get(own.shape)?;
                    let rest = names.get(found[at][field]).strip_prefix(BLANK.as_bytes())?;
                    Some((at, [subject, rest].concat()))
                })
                .unzip();
            drop(names);
            let ids = catalog.names.intern(texts.iter().map(Vec::as_slice));
            places.into_iter().zip(ids).for_each(|(at, id)| found[at][field] = id as u32);
        }
        let plain = catalog.add_labels(found.iter().copied());
        found.iter_mut().for_each(|own| own[label::DUPLICATE] = 1);
        let repeated = found.into_iter().zip(members).filter(|own| own.1.has_duplicates);
        let mut repeated = catalog.add_labels(repeated.map(|own| own.0)).into_iter();
        Vec::from_iter(plain.into_iter().zip(members).map(|(id, own)| {
            [id, own.has_duplicates.then(|| repeated.next()).flatten().unwrap_or(id)]
        }))
    }
}
