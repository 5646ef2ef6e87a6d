//! Walks a step's edges back from its end.

use super::catalog::Catalog;
use super::graph::Graph;
use super::handovers::Handovers;
use super::rows::{Row, Rows};
use crate::generated::{kind, role};
use std::cmp::Reverse;

/// From the best of some rows, goes back each time to the candidate that ended last.
fn chain(rows: &[Row], last: Option<usize>, before: impl Fn(usize) -> Vec<usize>) -> Vec<usize> {
    let (mut chain, mut is_taken, mut next) = (Vec::new(), vec![false; rows.len()], last);
    while let Some(at) = next {
        chain.push(at);
        is_taken[at] = true;
        next = before(at)
            .into_iter()
            .filter(|at| !is_taken[*at])
            .max_by_key(|at| (rows[*at].end(), *at));
    }
    chain.reverse();
    chain
}

/// The rows that start within a step, by start, and the places of those on its critical path.
pub fn path(rows: &Rows, catalog: &Catalog, step: usize) -> (Vec<Row>, Vec<usize>) {
    let (known, step) = (&*catalog.read(), &rows.steps[step]);
    let kind = |row: &Row| known.sorts[row.label as usize].kind;
    let within = step.start..=step.start.saturating_add(step.wall);
    let is_within = |row: &Row| row.role() != role::UNPLACED && within.contains(&row.start);
    let mut places = Vec::from_iter(step.rows.clone().filter(|at| is_within(&rows.list[*at])));
    if rows.is_continuous {
        // A span comes before those within it, and a launch before its work.
        let key = |row: &Row| (row.start, kind(row) != kind::HOST, Reverse(row.duration));
        places.sort_by_key(|at| key(&rows.list[*at]));
    } else {
        places.sort_by_cached_key(|at| rows.list[*at].start);
    }
    let own = Vec::from_iter(places.iter().map(|at| rows.list[*at]));
    let links = Vec::from_iter(places.into_iter().map(|at| rows.link(at)));
    if rows.is_continuous {
        let edges = Handovers::new(&own, &links, known);
        let last = edges.last(step.start, step.wall);
        let chain = chain(&own, last, |at| Vec::from_iter(edges.blocker(at)));
        return (own, chain);
    }
    let names = catalog.names.read();
    let graph = Graph::new(&own, known, &names);
    let last = (0..own.len()).max_by_key(|at| (kind(&own[*at]) < kind::HOST, own[*at].end()));
    let chain = chain(&own, last, |at| match graph.blockers(at) {
        none if none.is_empty() => Vec::from_iter(graph.enabler(at, links[at], step.start)),
        blockers => blockers,
    });
    drop(graph);
    (own, chain)
}
