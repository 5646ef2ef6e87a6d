//! The stages of reading a profile. Each uses up the one before.

use crate::columns::Request;
use crate::hlo::text;
use crate::reduce::{Catalog, Rows, packed, tuples};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::{PyIndexError, PyValueError};
use pyo3::prelude::*;
use pyo3::pybacked::{PyBackedBytes, PyBackedStr};
use pyo3::types::{PyBytes, PyDict};
use std::mem;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};
use tfwire_core::Bytes;
use tfwire_core::columns::{Batch, Column};
use tfwire_core::formats::xspace::{self, Cells, Outline, Run, Value, Window};
use tfwire_core::generated::label;
use tfwire_core::reduce::Row;

#[derive(Default)]
enum Stage {
    #[default]
    Opened,
    Read(Box<xspace::Events>),
    Linked(Box<xspace::Linked>),
    Divided(Box<xspace::Divided>),
    Labelled(Box<xspace::Rows>),
}

#[pyclass(module = "tfwire._native")]
pub struct Profile {
    outline: Outline,
    threads: usize,
    stage: Stage,
    room: Mutex<Vec<Row>>,
    may_make_room: AtomicBool,
}

#[pyfunction]
pub fn open_profile(
    py: Python<'_>,
    data: PyBackedBytes,
    planes: Vec<(usize, usize)>,
    threads: usize,
) -> Option<Profile> {
    let planes = Vec::from_iter(planes.into_iter().map(|(start, end)| start..end));
    let outline = py.detach(|| Outline::new(Bytes::from_owner(data), &planes, threads))?;
    let (stage, room, may_make_room) = Default::default();
    Some(Profile { outline, threads, stage, room, may_make_room })
}

fn out_of_turn() -> PyErr {
    PyValueError::new_err("a profile's stages were called out of turn")
}

fn stats<'py, 'a>(
    py: Python<'py>,
    stats: impl IntoIterator<Item = (impl AsRef<str>, Value<'a>)>,
) -> PyResult<Bound<'py, PyDict>> {
    let dict = PyDict::new(py);
    for (name, value) in stats {
        let value = match value {
            Value::Float(bits) => f64::from_bits(bits).into_bound_py_any(py)?,
            Value::Unsigned(number) => number.into_bound_py_any(py)?,
            Value::Signed(number) => number.into_bound_py_any(py)?,
            Value::Text(bytes) => text(py, bytes).into_any(),
            Value::Bytes(bytes) => PyBytes::new(py, bytes).into_any(),
            Value::Absent | Value::Reference(_) => py.None().into_bound(py),
        };
        dict.set_item(name.as_ref(), value)?;
    }
    Ok(dict)
}

/// `columns` is a dict from each column's name to a list of texts or of integers, and Nones.
fn cells(columns: &Bound<'_, PyDict>) -> PyResult<Vec<(Column, Cells)>> {
    let mut found = Vec::new();
    for (name, values) in columns {
        let column = Column::named(&name.extract::<PyBackedStr>()?);
        let texts = || values.extract::<Vec<Option<PyBackedStr>>>().map(FromIterator::from_iter);
        let cells = values.extract().map(Cells::Ints).or_else(|_| texts().map(Cells::Texts));
        found.push((column.ok_or_else(|| PyValueError::new_err("no such column"))?, cells?));
    }
    Ok(found)
}

type Cause<T> = Vec<(T, Option<u32>)>;
type VariantRow = (u32, u32, Option<u32>, u32, u32, i128, i64);
type Extent = (usize, Option<(i64, i64)>, Option<(i64, i64)>);

#[derive(FromPyObject)]
struct Roots {
    count: u32,
    roots: Vec<(u32, u32)>,
    groups: Vec<(i64, u32)>,
    windows: Vec<Window>,
    plane_windows: Vec<(usize, Vec<Window>)>,
    by_time: bool,
}

impl Profile {
    fn room(&self) -> MutexGuard<'_, Vec<Row>> {
        self.room.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn events(&self) -> PyResult<&xspace::Events> {
        match &self.stage {
            Stage::Read(events) => Ok(events),
            Stage::Linked(linked) => Ok(linked.events()),
            _ => Err(out_of_turn()),
        }
    }
}

#[pymethods]
impl Profile {
    #[getter]
    fn base_ns(&self) -> i64 {
        self.outline.base_ns
    }

    fn planes<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyAny>>> {
        let planes = self.outline.planes.iter().map(|plane| {
            let programs = Vec::from_iter(plane.programs.iter().map(|program| &program.0));
            (&plane.name, stats(py, plane.stats())?, programs).into_bound_py_any(py)
        });
        planes.collect()
    }

    fn lines(&self) -> Vec<(usize, i64, &str, &str, usize)> {
        let lines = self.outline.lines.iter();
        lines.map(|l| (l.plane, l.id, &*l.name, &*l.display_name, l.events.len())).collect()
    }

    fn hlo(&self, plane: usize, index: usize) -> PyResult<&[u8]> {
        let program = self.outline.planes.get(plane).and_then(|plane| plane.programs.get(index));
        Ok(&program.ok_or_else(|| PyIndexError::new_err("no such program"))?.1)
    }

    fn read<'py>(
        &mut self,
        py: Python<'py>,
        line_kinds: Vec<u8>,
        values: Vec<String>,
        marks: Vec<String>,
        op_lines: Vec<u8>,
        owned: Vec<String>,
    ) -> PyResult<Option<Vec<Bound<'py, PyAny>>>> {
        let (outline, threads) = (&self.outline, self.threads);
        let vocabulary = xspace::Vocabulary { values, marks, op_lines, owned };
        let Some((events, shapes)) = py.detach(|| outline.read(&line_kinds, &vocabulary, threads))
        else {
            return Ok(None);
        };
        self.stage = Stage::Read(events.into());
        let shapes = shapes.into_iter().map(|shape| {
            let stats = stats(py, shape.stats)?;
            (shape.line_kind, shape.name, shape.display_name, stats).into_bound_py_any(py)
        });
        shapes.collect::<PyResult<_>>().map(Some)
    }

    #[pyo3(signature = (shapes, latest = i64::MAX))]
    fn select<'py>(
        &self,
        py: Python<'py>,
        shapes: Vec<u32>,
        latest: i64,
    ) -> PyResult<Vec<Bound<'py, PyBytes>>> {
        let found = self.events()?.select(&self.outline, &shapes, latest, self.threads);
        found.iter().map(|own| packed(py, own.as_flattened().iter().copied())).collect()
    }

    fn work_ahead(&self, py: Python<'_>) {
        py.detach(|| {
            if let Stage::Read(events) = &self.stage {
                events.prepare(&self.outline, self.threads);
            }
            let (room, may_go_on) = (&mut *self.room(), || self.may_make_room.load(Relaxed));
            if room.is_empty() && may_go_on() {
                *room = Row::blanks(self.outline.lines.last().map_or(0, |line| line.events.end));
            }
            Row::touch(room, may_go_on);
        });
    }

    fn allow_room(&self, is_allowed: bool) {
        self.may_make_room.store(is_allowed, Relaxed);
    }

    fn runs(&self, shapes: Vec<u32>) -> PyResult<Vec<Run>> {
        Ok(self.events()?.runs(&shapes))
    }

    fn stats<'py>(&self, py: Python<'py>, event: usize) -> PyResult<Bound<'py, PyDict>> {
        stats(py, self.events()?.stats(&self.outline, event))
    }

    fn link(
        &mut self,
        py: Python<'_>,
        roles: Vec<u32>,
        chips: Vec<usize>,
        runs: Cause<i64>,
        events: Cause<u32>,
    ) -> PyResult<(Vec<VariantRow>, Vec<xspace::Call>, Vec<xspace::Correction>)> {
        let Stage::Read(read) = mem::take(&mut self.stage) else { return Err(out_of_turn()) };
        let (outline, threads, causes) =
            (&self.outline, self.threads, xspace::Causes { runs, events, chips });
        let linked = py.detach(|| read.link(outline, roles, &causes, threads));
        let mut linked = linked.ok_or_else(|| PyValueError::new_err("each shape needs a role"))?;
        let variants = linked.variants.drain(..);
        let variants =
            variants.map(|v| (v.shape, v.scope, v.call, v.ordinal, v.count, v.time, v.first_start));
        let found = (variants.collect(), mem::take(&mut linked.calls), linked.corrections.clone());
        self.stage = Stage::Linked(linked.into());
        Ok(found)
    }

    fn divide(&mut self, py: Python<'_>, plan: Roots) -> PyResult<(Vec<Extent>, Option<i64>)> {
        let linked = match mem::take(&mut self.stage) {
            Stage::Linked(linked) => *linked,
            Stage::Divided(divided) => divided.undone(),
            _ => return Err(out_of_turn()),
        };
        let Roots { count: steps, roots: events, groups, windows, plane_windows, by_time } = plan;
        let roots = xspace::Roots { steps, events, groups, windows, plane_windows, by_time };
        let divided = py.detach(|| linked.divide(&self.outline, &roots, self.threads));
        let extents = divided.extents.iter().map(|extent| (extent.rows, extent.all, extent.work));
        let found = (extents.collect(), divided.backlog_end);
        self.stage = Stage::Divided(divided.into());
        Ok(found)
    }

    fn label(
        &mut self,
        origin_ns: i128,
        allocators: Vec<u32>,
        by_variant: &Bound<'_, PyDict>,
        by_line: &Bound<'_, PyDict>,
        by_step: &Bound<'_, PyDict>,
    ) -> PyResult<()> {
        let Stage::Divided(divided) = mem::take(&mut self.stage) else { return Err(out_of_turn()) };
        let (by_variant, by_line, by_step) = (cells(by_variant)?, cells(by_line)?, cells(by_step)?);
        let labels = xspace::Labels { origin_ns, allocators, by_variant, by_line, by_step };
        self.stage = Stage::Labelled(xspace::Rows::new(*divided, labels, self.threads).into());
        Ok(())
    }

    fn rows(
        &self,
        py: Python<'_>,
        catalog: Py<Catalog>,
        labels: &Bound<'_, PyDict>,
        tracks: Vec<u32>,
        has_links: bool,
    ) -> PyResult<Rows> {
        let Stage::Labelled(rows) = &self.stage else { return Err(out_of_turn()) };
        let room = mem::take(&mut *self.room());
        let known = (&catalog.get().inner, &tuples(labels, label::NAMES)?[..], &tracks[..]);
        let inner = py.detach(|| rows.reduced(&self.outline, known, has_links, room));
        Ok(Rows { inner, catalog })
    }

    fn batch<'py>(
        &self,
        py: Python<'py>,
        request: Request,
        table: &str,
        start: usize,
        end: usize,
    ) -> PyResult<(Option<Bound<'py, PyAny>>, usize)> {
        let Stage::Labelled(rows) = &self.stage else { return Err(out_of_turn()) };
        let selection = request.fields.iter().find(|each| each.table.name() == table);
        let selection =
            selection.ok_or_else(|| PyIndexError::new_err("the table is not wanted"))?;
        let (finished, next) = py.detach(|| {
            let mut batch = Batch::new(selection, end.saturating_sub(start));
            let next = rows.fill(&self.outline, &mut batch, start..end);
            (request.finish((batch.rows() > 0).then_some(batch).into_iter()), next)
        });
        Ok((finished?.into_dict(py)?.get_item(table)?, next))
    }
}
