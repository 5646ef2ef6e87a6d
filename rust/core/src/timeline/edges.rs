//! Which rows each row of a step used. `Graph.edges` in the Python package documents the rules.

use super::Row;
use crate::columns::labels::executor_call;
use foldhash::{HashMap, HashMapExt};

/// Where runs of a name are looked for.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Place<'a> {
    OpOn(&'a str),
    AnyOp,
    TransferTo(&'a str),
    Gpu,
}

struct Graph<'a> {
    rows: &'a [Row<'a>],
    /// Positions in `rows`, by ascending end.
    runs: HashMap<(&'a str, Place<'a>), Vec<usize>>,
}

/// What comes before the digits that `name` ends with, if it does.
fn before_digits(name: &str) -> Option<&str> {
    Some(name.trim_end_matches(|c: char| c.is_ascii_digit())).filter(|rest| rest.len() < name.len())
}

/// As `split(", ")`, which is slow to set up for such short text.
fn split_list(list: &str) -> impl Iterator<Item = &str> {
    let commas = memchr::memchr_iter(b',', list.as_bytes());
    let ends = commas.filter(|&at| list[at..].starts_with(", ")).chain([list.len()]);
    ends.scan(0, |start, end| Some(&list[std::mem::replace(start, end + 2)..end]))
}

fn input_nodes(label: &str) -> Vec<&str> {
    let inputs =
        executor_call(label.as_bytes()).map(|(_, rest)| &label[label.len() - rest.len()..]);
    let inputs = inputs.and_then(|rest| rest.strip_suffix(')')).filter(|list| !list.is_empty());
    let mut nodes: Vec<_> = (inputs.into_iter().flat_map(split_list))
        .map(|input| input.strip_prefix('^').unwrap_or(input))
        .map(|input| before_digits(input).and_then(|rest| rest.strip_suffix(':')).unwrap_or(input))
        .collect();
    nodes.sort_unstable();
    nodes.dedup();
    nodes
}

/// The node that `a/_1` or `a_S3` receives from.
fn sender(name: &str) -> Option<&str> {
    let rest = before_digits(name)?;
    let across_tasks = || rest.strip_suffix(|c: char| c.is_ascii_uppercase())?.strip_suffix('_');
    rest.strip_suffix("/_").or_else(across_tasks)
}

impl<'a> Graph<'a> {
    fn runs(&self, name: &'a str, place: Place<'a>) -> &[usize] {
        self.runs.get(&(name, place)).map_or(&[], Vec::as_slice)
    }

    fn ended(&self, runs: &[usize], time: i64) -> usize {
        runs.partition_point(|&run| self.rows[run].end <= time)
    }

    fn last_ended(&self, runs: &[usize], time: i64, consumer: usize) -> Option<usize> {
        runs[..self.ended(runs, time)].iter().copied().rfind(|&run| run != consumer)
    }

    fn latest(&self, runs: &[usize], time: i64, consumer: usize) -> Option<usize> {
        let has_begun = |&run: &usize| run != consumer && self.rows[run].start <= time;
        self.last_ended(runs, time, consumer).or_else(|| runs.first().copied().filter(has_begun))
    }

    fn producer(&self, mut name: &'a str, index: usize) -> Option<usize> {
        let Row { start, device, .. } = self.rows[index];
        if let local @ [_, ..] = self.runs(name, Place::OpOn(device)) {
            return self.latest(local, start, index);
        }
        loop {
            let arrivals = self.runs(name, Place::TransferTo(device));
            if let Some(arrival) = self.latest(arrivals, start, index) {
                return Some(arrival);
            }
            if let ops @ [_, ..] = self.runs(name, Place::AnyOp) {
                let kernel = self.last_ended(self.runs(name, Place::Gpu), start, index);
                return kernel.or_else(|| self.latest(ops, start, index));
            }
            name = sender(name)?;
        }
    }

    fn launcher(&self, kernel: &Row<'a>) -> Option<usize> {
        let ops = self.runs(kernel.name, Place::AnyOp);
        let ended = self.ended(ops, kernel.start);
        let running = ops.get(ended).filter(|&&op| self.rows[op].start <= kernel.start);
        running.or(ops[..ended].last()).copied()
    }
}

/// Each producer with its consumer, as positions in `rows`.
pub fn edges(rows: &[Row<'_>]) -> Vec<(usize, usize)> {
    let mut graph = Graph { rows, runs: HashMap::with_capacity(2 * rows.len()) };
    let mut by_end: Vec<_> = (0..rows.len()).collect();
    by_end.sort_by_key(|&index| rows[index].end);
    for index in by_end {
        let row = &rows[index];
        let places: &[Place] = match row.kind {
            "op" => &[Place::OpOn(row.device), Place::AnyOp],
            "transfer" => &[Place::TransferTo(row.device)],
            "kernel" | "copy" => &[Place::Gpu],
            _ => &[],
        };
        places
            .iter()
            .for_each(|&place| graph.runs.entry((row.name, place)).or_default().push(index));
    }
    let mut found = Vec::new();
    for (index, row) in rows.iter().enumerate() {
        let mut add = |producer: Option<usize>| found.extend(producer.map(|from| (from, index)));
        match row.kind {
            "op" => input_nodes(row.label).into_iter().for_each(|n| add(graph.producer(n, index))),
            "transfer" => add(graph.latest(graph.runs(row.name, Place::AnyOp), row.end, index)),
            "kernel" | "copy" => add(graph.launcher(row)),
            _ => {}
        }
    }
    found
}
