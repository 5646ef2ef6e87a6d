//! Hands batches to Python through the Arrow PyCapsule interface.

use crate::objects::MessageObject;
use arrow_array::cast::AsArray;
use arrow_array::ffi_stream::FFI_ArrowArrayStream;
use arrow_array::types::{Int32Type, Int64Type, UInt32Type};
use arrow_array::{Array, RecordBatch, RecordBatchIterator, StructArray, ffi};
use arrow_schema::{ArrowError, DataType};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyDict, PyIterator, PyList};
use tfwire_core::columns::{self, Step, Table};

fn tabulator(table: &str, names: &[String]) -> PyResult<columns::Tabulator> {
    let found = Table::named(table).and_then(|table| columns::Tabulator::new(table, names));
    found.ok_or_else(|| PyValueError::new_err(format!("no columns {names:?} in table {table:?}")))
}

fn to_python(error: ArrowError) -> PyErr {
    PyValueError::new_err(error.to_string())
}

#[pyclass(frozen, module = "tfwire._native")]
pub struct Batch(RecordBatch);

fn to_list<'py>(py: Python<'py>, array: &dyn Array) -> PyResult<Bound<'py, PyList>> {
    match array.data_type() {
        DataType::Utf8 => {
            // Sources, devices and kinds come in long runs, which can share one object.
            let mut last = (None, py.None().into_bound(py));
            let shared = array.as_string::<i32>().iter().map(|text| {
                if text != last.0 {
                    let Ok(object) = text.into_pyobject(py);
                    last = (text, object);
                }
                last.1.clone()
            });
            PyList::new(py, shared)
        }
        DataType::Boolean => PyList::new(py, array.as_boolean()),
        DataType::Int32 => PyList::new(py, array.as_primitive::<Int32Type>()),
        DataType::UInt32 => PyList::new(py, array.as_primitive::<UInt32Type>()),
        DataType::Int64 => PyList::new(py, array.as_primitive::<Int64Type>()),
        _ => {
            let lists = array.as_list::<i32>().iter();
            let lists = lists.map(|list| list.map(|list| to_list(py, &list)).transpose());
            PyList::new(py, lists.collect::<PyResult<Vec<_>>>()?)
        }
    }
}

#[pymethods]
impl Batch {
    fn to_pydict<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let columns = PyDict::new(py);
        for (field, array) in self.0.schema_ref().fields().iter().zip(self.0.columns()) {
            columns.set_item(field.name(), to_list(py, array)?)?;
        }
        Ok(columns)
    }

    /// The interface lets a producer ignore the schema that is asked for.
    #[pyo3(signature = (requested_schema=None))]
    fn __arrow_c_array__<'py>(
        &self,
        py: Python<'py>,
        #[allow(unused_variables)] requested_schema: Option<Bound<'py, PyAny>>,
    ) -> PyResult<(Bound<'py, PyCapsule>, Bound<'py, PyCapsule>)> {
        let data = StructArray::from(self.0.clone()).into_data();
        let (array, schema) = ffi::to_ffi(&data).map_err(to_python)?;
        let schema = PyCapsule::new_with_value(py, schema, c"arrow_schema")?;
        Ok((schema, PyCapsule::new_with_value(py, array, c"arrow_array")?))
    }
}

#[derive(FromPyObject)]
struct OwnedStep {
    stats: Py<PyAny>,
    record: i64,
    step: i64,
    tag: Option<String>,
}

#[pyclass(module = "tfwire._native")]
pub struct Tabulator {
    inner: columns::Tabulator,
    source: String,
    steps: Vec<OwnedStep>,
}

#[pymethods]
impl Tabulator {
    #[new]
    fn new(
        table: &str,
        names: Vec<String>,
        source: String,
        steps: Vec<OwnedStep>,
    ) -> PyResult<Self> {
        Ok(Self { inner: tabulator(table, &names)?, source, steps })
    }

    fn __iter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __next__(&mut self, py: Python<'_>) -> PyResult<Option<Batch>> {
        let Self { inner, source, steps } = self;
        let steps = steps.iter().map(|step| {
            let stats = MessageObject::cast(step.stats.bind(py))?.contents.bytes.span();
            Ok(Step {
                source,
                record: step.record,
                step: step.step,
                tag: step.tag.as_deref(),
                stats,
            })
        });
        let steps = steps.collect::<PyResult<Vec<_>>>()?;
        Ok(py.detach(|| inner.next_batch(&steps)).transpose().map_err(to_python)?.map(Batch))
    }
}

/// Only an error's text crosses the C interface, where a NUL would end it.
fn for_consumer(error: PyErr) -> ArrowError {
    ArrowError::ExternalError(error.to_string().replace('\0', "\\0").into())
}

/// A Python iterator of batches, which a consumer may pull and drop on any thread.
struct Batches(Option<Py<PyIterator>>);

impl Iterator for Batches {
    type Item = Result<RecordBatch, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        Python::try_attach(|py| {
            let item = self.0.as_ref()?.bind(py).clone().next()?;
            let batch = item.and_then(|item| Ok(item.cast::<Batch>()?.get().0.clone()));
            Some(batch.map_err(for_consumer))
        })
        .unwrap_or_else(|| Some(Err(ArrowError::ExternalError("Python is shutting down".into()))))
    }
}

impl Drop for Batches {
    /// Closes the iterator's files and threads now, not whenever PyO3 next takes the GIL.
    fn drop(&mut self) {
        Python::try_attach(|_| self.0 = None);
    }
}

#[pyfunction]
pub fn export_stream<'py>(
    table: &str,
    names: Vec<String>,
    batches: Bound<'py, PyIterator>,
) -> PyResult<Bound<'py, PyCapsule>> {
    let (py, schema) = (batches.py(), tabulator(table, &names)?.schema());
    let reader = RecordBatchIterator::new(Batches(Some(batches.unbind())), schema);
    PyCapsule::new_with_value(
        py,
        FFI_ArrowArrayStream::new(Box::new(reader)),
        c"arrow_array_stream",
    )
}
