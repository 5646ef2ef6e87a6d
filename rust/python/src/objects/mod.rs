//! The Python objects that are views over validated bytes.
//!
//! They use the C API directly, because a row costs about 100 ns and `#[pyclass]` would add a
//! panic guard, a GIL count and a type check to each access. Everything here runs with the GIL
//! held, which is all the locking that the lazy indexes need. A view refers only to its bytes and
//! to views of parts of them, never to its parent, so there are no cycles and no GC tracking.

mod classes;
mod message;
mod sequence;

pub use classes::{Class, Hooks, Registry};
pub use message::{MessageObject, text};

use pyo3::exceptions::PyImportError;
use pyo3::prelude::*;
use pyo3::{ffi, types::PyBytes};
use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::ptr::{self, NonNull};
use tfwire_core::message::{schema::Kind, wire::Span};

/// Views of at least this many bytes are remembered by their parents, so that
/// `stats.dev_stats[0].node_stats[i]` does not index the device again for each `i`.
const REMEMBER_BYTES: usize = 4096;

/// A free-threaded Python turns the GIL on for this module, unless `PYTHON_GIL=0` forbids that.
pub fn require_gil(py: Python<'_>) -> PyResult<()> {
    match py.import("sys")?.getattr_opt("_is_gil_enabled")? {
        Some(is_enabled) if !is_enabled.call0()?.is_truthy()? => {
            Err(PyImportError::new_err("it needs the GIL, which is off"))
        }
        _ => Ok(()),
    }
}

/// Sets `MemoryError`. A failed allocation of Rust's own would abort the process.
#[cold]
fn no_memory<T>() -> Option<T> {
    // SAFETY: the GIL is held.
    unsafe { ffi::PyErr_NoMemory() };
    None
}

/// The `count` items in a box, or `None` with `MemoryError` set.
fn boxed<T>(count: usize, items: impl Iterator<Item = T>) -> Option<Box<[T]>> {
    let mut all = Vec::new();
    all.try_reserve_exact(count).ok().or_else(no_memory)?;
    all.extend(items.take(count));
    Some(all.into())
}

/// A strong reference. Unlike `Py`, it is released at once where PyO3 has not counted the GIL.
pub struct Strong(NonNull<ffi::PyObject>);

// SAFETY: a `Strong` is private to this crate, which clones and drops it only with the GIL held.
unsafe impl Send for Strong {}
// SAFETY: as for `Send`.
unsafe impl Sync for Strong {}

impl Strong {
    /// # Safety
    /// `object` is a new reference, or null with an exception set.
    #[inline(always)]
    unsafe fn take(object: *mut ffi::PyObject) -> Option<Self> {
        NonNull::new(object).map(Self)
    }

    /// # Safety
    /// `object` is a live object.
    #[inline(always)]
    unsafe fn share(object: *mut ffi::PyObject) -> Self {
        // SAFETY: a live object is not null, and the GIL is held.
        unsafe {
            ffi::Py_INCREF(object);
            Self(NonNull::new_unchecked(object))
        }
    }

    fn of(object: &Bound<'_, PyAny>) -> Self {
        // SAFETY: a `Bound` is live.
        unsafe { Self::share(object.as_ptr()) }
    }

    #[inline(always)]
    fn as_ptr(&self) -> *mut ffi::PyObject {
        self.0.as_ptr()
    }

    /// Hands a result to the interpreter. `None` becomes null.
    #[inline(always)]
    fn release(result: Option<Self>) -> *mut ffi::PyObject {
        result.map_or(ptr::null_mut(), |object| ManuallyDrop::new(object).as_ptr())
    }

    /// Hands a result to PyO3. `None` becomes the exception that is set.
    pub fn bind(py: Python<'_>, result: Option<Self>) -> PyResult<Bound<'_, PyAny>> {
        // SAFETY: `release` gives a new reference or null.
        unsafe { Bound::from_owned_ptr_or_err(py, Self::release(result)) }
    }
}

impl Clone for Strong {
    #[inline(always)]
    fn clone(&self) -> Self {
        // SAFETY: `self` keeps the object alive.
        unsafe { Self::share(self.as_ptr()) }
    }
}

impl Drop for Strong {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: this gives up the reference that `self` owns, with the GIL held.
        unsafe { ffi::Py_DECREF(self.as_ptr()) }
    }
}

/// A range of a `bytes` object, which it keeps alive.
pub struct Pinned {
    owner: Strong,
    buffer: *const [u8],
    start: u32,
    end: u32,
}

impl Pinned {
    /// The object is under 4 GiB.
    pub fn new(owner: &Bound<'_, PyBytes>, start: usize, end: usize) -> Self {
        let buffer = owner.as_bytes();
        Self { owner: Strong::of(owner), buffer, start: start as u32, end: end as u32 }
    }

    #[inline(always)]
    pub fn span(&self) -> Span<'_> {
        // SAFETY: `owner` is the immutable `bytes` object that holds the buffer.
        let buffer = unsafe { &*self.buffer };
        Span { buffer, start: self.start as usize, end: self.end as usize }
    }

    #[inline(always)]
    fn part(&self, part: Span<'_>) -> Self {
        let (start, end) = (part.start as u32, part.end as u32);
        Self { owner: self.owner.clone(), buffer: self.buffer, start, end }
    }

    #[inline(always)]
    fn is_large(&self) -> bool {
        self.end.wrapping_sub(self.start) as usize >= REMEMBER_BYTES
    }

    /// The range as a `bytes` object: the owner itself if it is all of it, else a copy.
    pub fn to_bytes<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        match self.span().bytes() {
            all if all.len() == self.buffer.len() => Strong::bind(py, Some(self.owner.clone())),
            part => Strong::bind(py, text(Kind::Bytes, part)),
        }
    }
}

/// A debug build keeps none, so that a sanitizer sees each view being freed.
const SPARES: usize = if cfg!(debug_assertions) { 0 } else { 2 };

/// A type, and the memory of its last instances to be freed. A loop frees one view and makes the
/// next, and the allocator's share of that was a tenth of a walk.
pub struct Type {
    object: Strong,
    size: usize,
    spares: [Cell<*mut ffi::PyObject>; SPARES],
}

// SAFETY: the spare blocks belong to this value, and are touched only with the GIL held.
unsafe impl Send for Type {}
// SAFETY: as for `Send`.
unsafe impl Sync for Type {}

/// The contents of a Python object.
trait Contents {
    /// The type of the object that holds this.
    fn own_type(&self) -> &'static Type;
}

/// A Python object whose contents are a `T`.
#[repr(C)]
struct Object<T> {
    header: ffi::PyObject,
    contents: T,
}

impl<T: Contents> Object<T> {
    /// Allocates an instance. Any bytes that its type has after the contents are initialised.
    #[inline(always)]
    fn create(contents: T) -> Option<Strong> {
        let Type { object: class, size, spares } = contents.own_type();
        let spare = spares.iter().find(|spare| !spare.get().is_null());
        // SAFETY: `new_type` sized the type for a `T`. The block is unused, checked, and filled in
        // before anyone sees it.
        unsafe {
            let object = spare.map_or_else(|| ffi::PyObject_Calloc(1, *size).cast(), Cell::take);
            if object.is_null() {
                return no_memory();
            }
            (&raw mut (*object.cast::<Self>()).contents).write(contents);
            Strong::take(ffi::PyObject_Init(object, class.as_ptr().cast()))
        }
    }

    /// # Safety
    /// `object` was made by [`Self::create`] and outlives `'a`.
    #[inline(always)]
    unsafe fn contents<'a>(object: *mut ffi::PyObject) -> &'a T {
        // SAFETY: by the caller's promise. Contents change only through their cells.
        unsafe { &(*object.cast::<Self>()).contents }
    }

    unsafe extern "C" fn dealloc(object: *mut ffi::PyObject) {
        // SAFETY: the interpreter calls this once, for an object that `create` made; each instance
        // of a heap type owns a reference to that type.
        unsafe {
            let class = ffi::Py_TYPE(object);
            let spares = &Self::contents(object).own_type().spares;
            (&raw mut (*object.cast::<Self>()).contents).drop_in_place();
            match spares.iter().find(|spare| spare.get().is_null()) {
                Some(spare) => spare.set(object),
                None => ffi::PyObject_Free(object.cast()),
            }
            ffi::Py_DECREF(class.cast());
        }
    }
}
