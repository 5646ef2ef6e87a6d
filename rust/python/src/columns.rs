//! Finishes the batches that any format has filled: as Arrow, or as numbers over interned names.

use crate::reduce::Catalog;
use crate::{arrow, request, to_bytes};
use arrow_schema::ArrowError;
use pyo3::exceptions::{PyIndexError, PyTypeError};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use pyo3::types::{PyBytes, PyDict, PyList, PyString};
use std::sync::Arc;
use tfwire_core::columns::{self, Batch, Column, Selection, Table, Type};

#[pyclass(frozen, module = "tfwire._native")]
#[derive(Default)]
pub struct Names(pub Arc<columns::Names>);

#[pymethods]
impl Names {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    fn __len__(&self) -> usize {
        self.0.count()
    }

    fn __getitem__<'py>(
        &self,
        py: Python<'py>,
        id: usize,
    ) -> PyResult<Option<Bound<'py, PyString>>> {
        match self.0.text(id) {
            None if id > 0 => Err(PyIndexError::new_err("no text has this id")),
            text => Ok(text.map(|text| PyString::new(py, &String::from_utf8_lossy(&text)))),
        }
    }

    fn find(&self, text: &str) -> u32 {
        self.0.find(text.as_bytes()).unwrap_or(0)
    }

    fn intern(&self, texts: Vec<Option<PyBackedStr>>) -> Vec<i64> {
        let ids = self.0.intern(texts.iter().flatten().map(|text| text.as_bytes()));
        let mut ids = ids.into_iter();
        texts.iter().map(|text| text.as_ref().and_then(|_| ids.next()).unwrap_or(0)).collect()
    }

    fn numbers<'py>(&self, column: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyBytes>> {
        let (py, array) = (column.py(), arrow::import(column)?);
        let numbers = py.detach(|| self.0.numbers(&array));
        let numbers = numbers.ok_or_else(|| PyTypeError::new_err("no table has such a column"))?;
        to_bytes(py, &arrow_buffer::Buffer::from_vec(numbers))
    }
}

/// `tfwire._schema.columns.Request`.
#[derive(FromPyObject)]
pub struct Request {
    #[pyo3(from_py_with = request::selections)]
    pub fields: Vec<Selection>,
    names: Option<Py<Names>>,
    pub catalog: Option<Py<Catalog>>,
}

enum Output {
    Arrow(arrow::Batch),
    Numbers(Vec<(Column, Vec<i64>)>),
}

/// Batches that only wait to be wrapped for Python.
pub struct Finished(Vec<(Table, Output)>);

impl Request {
    /// This needs no GIL.
    pub fn finish(&self, batches: impl Iterator<Item = Batch>) -> PyResult<Finished> {
        let finished = batches.map(|batch| {
            let table = batch.selection().table;
            Ok(match &self.names {
                Some(names) => (table, Output::Numbers(batch.into_numbers(&names.get().0)?)),
                None => (table, Output::Arrow(arrow::Batch(batch.into_arrow()?))),
            })
        });
        finished.collect::<Result<_, ArrowError>>().map(Finished).map_err(arrow::to_python)
    }
}

impl Output {
    fn into_object(self, py: Python<'_>) -> PyResult<Bound<'_, PyAny>> {
        let columns = match self {
            Self::Arrow(batch) => return Ok(Bound::new(py, batch)?.into_any()),
            Self::Numbers(columns) => columns,
        };
        let batch = PyDict::new(py);
        for (column, numbers) in columns {
            batch
                .set_item(column.name(), to_bytes(py, &arrow_buffer::Buffer::from_vec(numbers))?)?;
        }
        Ok(batch.into_any())
    }
}

impl Finished {
    /// A dict from each table's name to its batch.
    pub fn into_dict(self, py: Python<'_>) -> PyResult<Bound<'_, PyDict>> {
        let batches = PyDict::new(py);
        for (table, output) in self.0 {
            batches.set_item(table.name(), output.into_object(py)?)?;
        }
        Ok(batches)
    }
}

#[pyfunction]
pub fn make_batch<'py>(
    request: Request,
    table: &str,
    columns: &Bound<'py, PyDict>,
) -> PyResult<Bound<'py, PyAny>> {
    let selection = request.fields.iter().find(|each| each.table.name() == table);
    let selection = selection.ok_or_else(|| PyIndexError::new_err("the table is not wanted"))?;
    let rows = columns.values().iter().next().map_or(Ok(0), |values| values.len())?;
    let mut lists = Vec::new();
    for &(column, kind) in &selection.columns {
        if let Some(values) = columns.get_item(column.name())? {
            lists.push((column, kind, values.cast_into::<PyList>()?));
        }
    }
    let mut batch = Batch::new(selection, rows);
    for row in 0..rows {
        for (column, kind, values) in &lists {
            offer(&mut batch, *column, *kind, &values.get_item(row)?)?;
        }
        batch.end_row();
    }
    request.finish([batch].into_iter())?.0.remove(0).1.into_object(columns.py())
}

fn offer(batch: &mut Batch, column: Column, kind: Type, value: &Bound<'_, PyAny>) -> PyResult<()> {
    match kind {
        _ if value.is_none() => {}
        Type::Text => {
            let text = value.cast::<PyString>()?.to_str()?;
            batch.text(column, || Some(text.as_bytes()));
        }
        Type::Float64 => {
            let real = value.extract()?;
            batch.float(column, || real);
        }
        Type::Int64List => batch.ints(column, Some(value.extract::<Vec<i64>>()?.into_iter())),
        _ => {
            let number = value.extract()?;
            batch.int(column, || number);
        }
    }
    Ok(())
}
