//! The rows of some steps, and the kernels that read them alone.

use super::{Catalog, listed, packed};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict};
use std::io::Write;
use tfwire_core::columns::{Column, NULL};
use tfwire_core::reduce::{self, Row, Winner};

#[pyclass(module = "tfwire._native")]
pub struct Rows {
    pub inner: reduce::Rows,
    pub catalog: Py<Catalog>,
}

#[derive(FromPyObject)]
struct Layer {
    ranks: Vec<u8>,
    under: i64,
    named: i64,
    is_by_depth: bool,
    has_stack: bool,
}

type Numbers = Py<PyBytes>;

#[pyclass(frozen, get_all, module = "tfwire._native")]
struct Selected {
    rows: usize,
    unsound: usize,
    off_clock: usize,
    earliest: Option<i64>,
    counts: Numbers,
    tracks: Vec<u32>,
    restarted: Vec<usize>,
}

#[pyclass(frozen, get_all, module = "tfwire._native")]
struct Blame {
    winners: Vec<Vec<Winner>>,
    is_after: bool,
    steps: Numbers,
    times: Numbers,
}

#[pyclass(frozen, get_all, module = "tfwire._native")]
struct Pool {
    device: i64,
    allocator: i64,
    steps: Numbers,
    times: Numbers,
    levels: Numbers,
    peak: usize,
    others: Option<i64>,
    owners: Numbers,
    sizes: Numbers,
}

#[pymethods]
impl Rows {
    #[new]
    fn new(catalog: Py<Catalog>, batch: &Bound<'_, PyDict>) -> PyResult<Self> {
        let (labels, tracks) = (catalog.get().add_labels(batch)?, catalog.get().add_tracks(batch)?);
        let [starts, durations, own, sizes, launches, scheduled] = [
            Column::StartNs,
            Column::DurationNs,
            Column::SelfNs,
            Column::AllocatedBytes,
            Column::CorrelationId,
            Column::ScheduledNs,
        ]
        .map(|column| listed(batch, column));
        let columns = [starts?, durations?, own?, sizes?, launches?, scheduled?];
        let [starts, durations, own, sizes, launches, scheduled] = &columns;
        let known = |column: &[i64], at: usize| column.get(at).copied().filter(|n| *n != NULL);
        let list = Vec::from_iter(labels.into_iter().zip(tracks).enumerate().map(
            |(at, (label, track))| {
                let numbers =
                    [known(starts, at), known(durations, at), known(own, at).or(known(sizes, at))];
                Row::new(numbers.map(|each| each.unwrap_or(NULL)), label, track)
            },
        ));
        let linked = 0..if launches.is_empty() && scheduled.is_empty() { 0 } else { list.len() };
        let links =
            linked.map(|at| known(launches, at).or(known(scheduled, at)).unwrap_or(NULL)).collect();
        Ok(Self { inner: reduce::Rows { list, links, ..Default::default() }, catalog })
    }

    fn __len__(&self) -> usize {
        self.inner.count()
    }

    fn take(&mut self, mut other: PyRefMut<'_, Self>) {
        self.inner.append(other.inner.split_off(0));
    }

    fn split_off(&mut self, py: Python<'_>, at: usize) -> Self {
        Self { inner: self.inner.split_off(at), catalog: self.catalog.clone_ref(py) }
    }

    fn divide(
        &mut self,
        steps: &Bound<'_, PyDict>,
        kept: Vec<usize>,
        is_continuous: bool,
    ) -> PyResult<()> {
        let [counts, sources, records, numbers, starts, walls] = [
            Column::Rows,
            Column::Source,
            Column::Record,
            Column::Step,
            Column::StartNs,
            Column::WallNs,
        ]
        .map(|column| listed(steps, column));
        let columns = [counts?, sources?, records?, numbers?, starts?, walls?];
        self.inner.is_continuous = is_continuous;
        let divided = self.inner.divide(columns.each_ref().map(Vec::as_slice), &kept);
        divided.ok_or_else(|| PyValueError::new_err("the steps do not count these rows"))
    }

    fn pools(&self, py: Python<'_>, events: &Bound<'_, PyDict>) -> PyResult<Vec<Pool>> {
        let events = reduce::Events {
            steps: self
                .inner
                .places(&listed(events, Column::Source)?, &listed(events, Column::Record)?),
            rows: listed(events, Column::Row)?,
            devices: listed(events, Column::Device)?,
            allocators: listed(events, Column::Allocator)?,
            times: listed(events, Column::TimeNs)?,
            sizes: listed(events, Column::Bytes)?,
            addresses: listed(events, Column::Address)?,
            levels: listed(events, Column::BytesInUse)?,
        };
        let bytes = |numbers: Vec<i64>| packed(py, numbers.into_iter()).map(Bound::unbind);
        let pools = py.detach(|| reduce::pools(&self.inner, &events)).into_iter().map(|pool| {
            let reduce::Pool { device, allocator, peak, others, .. } = pool;
            let (steps, times, levels) =
                (bytes(pool.steps)?, bytes(pool.times)?, bytes(pool.levels)?);
            let (owners, sizes) = (bytes(pool.owners)?, bytes(pool.sizes)?);
            Ok(Pool { device, allocator, steps, times, levels, peak, others, owners, sizes })
        });
        pools.collect()
    }

    fn select(&mut self, py: Python<'_>, threads: usize) -> PyResult<Selected> {
        let found = py.detach(|| self.inner.select(&self.catalog.get().inner, threads));
        let reduce::Selected {
            rows, unsound, off_clock, earliest, counts, tracks, restarted, ..
        } = found;
        let counts = packed(py, counts.into_iter().map(|count| count as i64))?.unbind();
        let mut tracks = Vec::from_iter(tracks);
        tracks.sort_unstable();
        Ok(Selected { rows, unsound, off_clock, earliest, counts, tracks, restarted })
    }

    fn account<'py>(
        &self,
        py: Python<'py>,
        layers: Vec<Layer>,
        pauses: i64,
        threads: usize,
    ) -> PyResult<(Bound<'py, PyDict>, Vec<Blame>)> {
        if layers.len() > reduce::MOST_LAYERS {
            return Err(PyValueError::new_err("there are too many layers"));
        }
        let layers = Vec::from_iter(layers.into_iter().map(
            |Layer { ranks, under, named, is_by_depth, has_stack }| reduce::Layer {
                ranks,
                under,
                named,
                is_by_depth,
                has_stack,
            },
        ));
        let found = py.detach(|| {
            reduce::account(&self.inner, &self.catalog.get().inner, &layers, pauses, threads.max(1))
        });
        let (steps, columns) = (|| found.steps.iter(), PyDict::new(py));
        columns.set_item("step", packed(py, steps().map(|each| each.step as i64))?)?;
        columns.set_item("length", packed(py, steps().map(|each| each.length))?)?;
        columns.set_item("pause", packed(py, steps().map(|each| each.pause))?)?;
        columns.set_item("compute", packed(py, steps().map(|each| each.compute))?)?;
        columns.set_item("collective", packed(py, steps().map(|each| each.collective))?)?;
        columns.set_item("copy", packed(py, steps().map(|each| each.copy))?)?;
        columns.set_item("infeed", packed(py, steps().map(|each| each.infeed))?)?;
        columns.set_item("short", packed(py, steps().map(|each| each.short))?)?;
        columns.set_item("calls", packed(py, steps().map(|each| each.calls))?)?;
        let blames = found.blames.into_iter().map(|reduce::Blame { winners, is_after, times }| {
            let steps = packed(py, times.iter().map(|each| each.0 as i64))?.unbind();
            let times = packed(py, times.iter().map(|each| each.1))?.unbind();
            Ok(Blame { winners, is_after, steps, times })
        });
        Ok((columns, blames.collect::<PyResult<_>>()?))
    }

    fn path<'py>(
        &self,
        py: Python<'py>,
        step: usize,
    ) -> PyResult<(Bound<'py, PyDict>, Vec<usize>)> {
        let (rows, chain) =
            py.detach(|| reduce::path(&self.inner, &self.catalog.get().inner, step));
        let columns = PyDict::new(py);
        columns.set_item("start", packed(py, rows.iter().map(|row| row.start))?)?;
        columns.set_item("duration", packed(py, rows.iter().map(|row| row.duration))?)?;
        columns.set_item("label", packed(py, rows.iter().map(|row| row.label.into()))?)?;
        columns.set_item("track", packed(py, rows.iter().map(|row| row.track().into()))?)?;
        Ok((columns, chain))
    }

    fn edges(&self, py: Python<'_>) -> Vec<(usize, usize)> {
        py.detach(|| reduce::edges(&self.inner.list, &self.catalog.get().inner))
    }

    fn dump<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        let (steps, [rows, links]) = self.inner.dump();
        PyBytes::new_with_writer(py, steps.len() + rows.len() + links.len(), |out| {
            Ok([&steps, rows, links].into_iter().try_for_each(|part| out.write_all(part))?)
        })
    }

    #[staticmethod]
    fn load(catalog: Py<Catalog>, bytes: &[u8]) -> Self {
        Self { inner: reduce::Rows::load(bytes), catalog }
    }
}
