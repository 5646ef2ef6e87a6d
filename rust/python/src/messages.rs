//! Makes messages from bytes, text and JSON, and gives their bytes back.

use crate::objects::{Class, Hooks, MessageObject, Pinned, Registry, Strong};
use crate::run_detached;
use pyo3::exceptions::PyOverflowError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyString};
use std::ops::Range;
use tfwire_core::dumps::{self, Parsed};
use tfwire_core::schema::MessageType;
use tfwire_core::validate::validate;
use tfwire_core::wire::Span;

/// The whole of a `bytes` object, if 32-bit positions can address it.
pub fn span_of<'a>(data: &'a Bound<'_, PyBytes>) -> PyResult<Span<'a>> {
    let fits = u32::try_from(data.as_bytes().len()).is_ok();
    fits.then(|| Span::new(data.as_bytes())).ok_or_else(|| PyOverflowError::new_err("over 4 GiB"))
}

/// A view of a range that was validated as this class.
pub fn view<'py>(
    class: &'static Class,
    data: &Bound<'py, PyBytes>,
    range: Range<usize>,
) -> PyResult<Bound<'py, PyAny>> {
    Strong::bind(data.py(), MessageObject::create(class, Pinned::new(data, range.start, range.end)))
}

#[pyfunction]
pub fn make_classes<'py>(py: Python<'py>, hooks: Hooks<'py>) -> PyResult<Vec<Bound<'py, PyAny>>> {
    Registry::create(&hooks)?.classes.iter().map(|class| class.type_object(py)).collect()
}

#[pyfunction]
pub fn parse<'py>(index: usize, data: &Bound<'py, PyBytes>) -> PyResult<Bound<'py, PyAny>> {
    let (py, class, span) = (data.py(), Registry::get()?.class(index)?, span_of(data)?);
    let message = class.message;
    let Err(fault) = run_detached(py, span.end, || validate(message, span)) else {
        return view(class, data, 0..span.end);
    };
    let arguments = (message.name, fault.flaw as u8, fault.at);
    Err(PyErr::from_value(py.import("tfwire._errors")?.call_method1("invalid", arguments)?))
}

#[pyfunction]
pub fn encoded<'py>(message: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    MessageObject::cast(message)?.contents.bytes.to_bytes(message.py())
}

#[pyfunction]
pub fn present(message: &Bound<'_, PyAny>) -> PyResult<u64> {
    let slots = MessageObject::cast(message)?.slots().iter().enumerate();
    Ok(slots.map(|(index, slot)| u64::from(slot.count > 0) << index).sum())
}

type Dump<'py> = Option<(Bound<'py, PyBytes>, Vec<String>)>;

fn parse_dump<'py>(
    index: usize,
    text: &Bound<'py, PyString>,
    parser: fn(&'static MessageType, &str) -> Option<Parsed>,
) -> PyResult<Dump<'py>> {
    let (py, message) = (text.py(), Registry::get()?.class(index)?.message);
    // Text with a lone surrogate is left to the Python parsers, which say where it is.
    let Ok(text) = text.to_str() else { return Ok(None) };
    let parsed = run_detached(py, text.len(), || parser(message, text));
    Ok(parsed.map(|p| (PyBytes::new(py, &p.bytes), p.unknown.into_iter().collect())))
}

#[pyfunction]
pub fn parse_text<'py>(index: usize, text: &Bound<'py, PyString>) -> PyResult<Dump<'py>> {
    parse_dump(index, text, dumps::parse_text)
}

#[pyfunction]
pub fn parse_json<'py>(index: usize, text: &Bound<'py, PyString>) -> PyResult<Dump<'py>> {
    parse_dump(index, text, dumps::parse_json)
}
