//! Framing, checksums and envelopes.

use crate::messages::{span_of, view};
use crate::objects::Registry;
use crate::run_detached;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyList};
use tfwire_core::envelope::{self, Envelope, Stats};
use tfwire_core::framing::{self, Framing};
use tfwire_core::{checksum, schema::types::STEP_STATS};

fn framing_named(name: &str) -> PyResult<Framing> {
    match name {
        "tfrecord" => Ok(Framing::TfRecord),
        "delimited" => Ok(Framing::Delimited),
        "whole" => Ok(Framing::Whole),
        _ => Err(PyValueError::new_err(format!("no framing is named {name:?}"))),
    }
}

#[pyfunction]
pub fn masked_crc(py: Python<'_>, data: &[u8]) -> u32 {
    run_detached(py, data.len(), || checksum::masked_crc(data))
}

#[pyfunction]
pub fn frame(
    py: Python<'_>,
    data: &[u8],
    start: usize,
    framing: &str,
    limit: u64,
    most: usize,
) -> PyResult<(usize, usize, u8, u64)> {
    let (framing, size) = (framing_named(framing)?, data.len().saturating_sub(start));
    let run = run_detached(py, size, || framing.run(data, start, limit, most));
    Ok((run.end, run.count, run.stop as u8, run.size))
}

#[pyfunction]
pub fn find_header(py: Python<'_>, data: &[u8], start: usize) -> Option<usize> {
    run_detached(py, data.len().saturating_sub(start), || framing::find_header(data, start))
}

type Unpacked<'py> = (Bound<'py, PyList>, usize, usize, usize, Option<(u8, u32, usize)>);

#[pyfunction]
pub fn unpack<'py>(
    data: &Bound<'py, PyBytes>,
    records: (usize, usize, usize),
    framing: &str,
    message: &str,
    guess: bool,
) -> PyResult<Unpacked<'py>> {
    let (start, end, count) = records;
    let (py, framing, records) =
        (data.py(), framing_named(framing)?, span_of(data)?.part(start, end));
    let kind = match message {
        "Event" => Envelope::Event,
        _ => Envelope::Bare { run_metadata: message == "RunMetadata", guess },
    };
    let size = records.bytes().len();
    let found = run_detached(py, size, || envelope::unpack(records, count, framing, kind));

    let class = Registry::get()?.class(STEP_STATS.id)?;
    let detached = |bytes: &[u8]| view(class, &PyBytes::new(py, bytes), 0..bytes.len());
    let traces = PyList::empty(py);
    for trace in found.traces {
        let stats = match trace.stats {
            Stats::Borrowed(range) if range.len() >= records.buffer.len() / 2 => {
                view(class, data, range)
            }
            // A step that is kept must not pin the many other records that were read with it.
            Stats::Borrowed(range) => detached(&records.buffer[range]),
            Stats::Merged(bytes) => detached(&bytes),
        }?;
        let label = trace.label.map(|label| (label.step, label.tag, label.wall_time));
        traces.append((stats, trace.record, label))?;
    }
    let fault = found.fault.map(|(fault, next)| (fault.flaw as u8, fault.at, next));
    Ok((traces, found.end, found.count, found.untimed, fault))
}
