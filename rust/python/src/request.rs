//! Reads the tables and columns that Python asks for.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use pyo3::types::PyDict;
use tfwire_core::columns::{Column, Selection, Table, Type};

fn known<T>(name: &str, named: fn(&str) -> Option<T>) -> PyResult<T> {
    named(name).ok_or_else(|| PyValueError::new_err(format!("the core knows no {name:?}")))
}

/// `fields` is a dict from each column's name to its type's.
pub fn selection(table: &str, fields: &Bound<'_, PyAny>) -> PyResult<Selection> {
    let columns = fields.cast::<PyDict>()?.iter().map(|(name, kind)| {
        let (name, kind): (PyBackedStr, PyBackedStr) = (name.extract()?, kind.extract()?);
        Ok((known(&name, Column::named)?, known(&kind, Type::named)?))
    });
    Ok(Selection { table: known(table, Table::named)?, columns: columns.collect::<PyResult<_>>()? })
}

/// `tables` is a dict from each table's name to its fields.
pub fn selections(tables: &Bound<'_, PyAny>) -> PyResult<Vec<Selection>> {
    let tables = tables.cast::<PyDict>()?.iter();
    tables.map(|(table, fields)| selection(&table.extract::<PyBackedStr>()?, &fields)).collect()
}
