//! Prints a step of a Chrome trace.

use pyo3::prelude::*;
use pyo3::types::{PyList, PyString, PyTuple};
use tfwire_core::timeline::{self, Row};

/// `None` for a time that is negative or past 64 bits, or for text that is not UTF-8.
#[pyfunction]
pub fn draw_step<'py>(
    rows: Vec<Bound<'py, PyTuple>>,
    lanes: Bound<'py, PyList>,
    details: Bound<'py, PyList>,
    origin: i64,
    step: i64,
    first_arrow: Option<u64>,
) -> Option<(String, u64)> {
    let texts = rows.iter().zip(&lanes).zip(&details).map(|((row, lane), details)| {
        let [device, name, kind, label] = [2, 3, 5, 6].map(|index| row.get_item(index).ok());
        let texts = [device?, name?, kind?, label?, lane, details];
        Some(texts.map(|text| text.cast_into::<PyString>().ok()))
    });
    let texts: Vec<_> = texts.collect::<Option<_>>()?;
    let placed = rows.iter().zip(&texts).map(|(row, texts)| {
        let time = |index| row.get_item(index).ok()?.extract::<i64>().ok()?.checked_sub(origin);
        let [device, name, kind, label, lane, details] =
            texts.each_ref().map(|text| text.as_ref()?.to_str().ok());
        let (start, end) = (time(0).filter(|start| *start >= 0)?, time(1)?);
        let (device, name, kind, label) = (device?, name?, kind?, label?);
        (start <= end).then_some(Row {
            start,
            end,
            device,
            name,
            kind,
            label,
            lane: lane?,
            details: details?,
        })
    });
    let placed: Vec<_> = placed.collect::<Option<_>>()?;
    Some(lanes.py().detach(|| timeline::draw(&placed, step, first_arrow)))
}
