//! Creates the Python classes, and keeps what their instances share.

use super::message::{self, Getter, MessageObject};
use super::sequence::{self, Cursor, Sequence};
use super::{Object, Strong, Type};
use pyo3::exceptions::{PyIndexError, PyRuntimeError, PyTypeError};
use pyo3::types::PyString;
use pyo3::{ffi, prelude::*};
use std::collections::BTreeMap;
use std::ffi::{CString, c_int, c_void};
use std::ptr;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use tfwire_core::message::schema::{Field, MessageType, types};
use tfwire_core::message::view::Slot;

/// Twice the most fields that a message can have, so a probe always meets an empty bucket.
const BUCKETS: usize = 128;

/// Each import of the package makes its own classes, since it has its own `tfwire.Message`. They
/// are never freed.
struct Made {
    by_address: BTreeMap<usize, &'static Class>,
    newest: Option<&'static Registry>,
}

fn made() -> MutexGuard<'static, Made> {
    static MADE: Mutex<Made> = Mutex::new(Made { by_address: BTreeMap::new(), newest: None });
    MADE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The parts that are written in Python, for both back ends.
#[derive(FromPyObject)]
pub struct Hooks<'py> {
    message_base: Bound<'py, PyAny>,
    sequence_base: Bound<'py, PyAny>,
    scalars: Bound<'py, PyAny>,
    most_scalars: usize,
    long_scalars: Bound<'py, PyAny>,
    mapping: Bound<'py, PyAny>,
    invalid: Bound<'py, PyAny>,
}

/// An interned name, its field, and what reads that.
type Named = (Strong, &'static Field, Getter);

pub struct Class {
    pub message: &'static MessageType,
    pub(super) own_type: Type,
    registry: &'static OnceLock<Registry>,
    /// An open-addressed table from the address of an interned name to its field.
    names: Box<[Option<Named>; BUCKETS]>,
}

pub struct Registry {
    pub classes: Vec<Class>,
    pub(super) sequence_type: Type,
    pub(super) cursor_type: Type,
    pub(super) scalars: Strong,
    pub(super) most_scalars: usize,
    pub(super) long_scalars: Strong,
    pub(super) mapping: Strong,
    invalid: Strong,
}

#[inline(always)]
fn bucket(name: *mut ffi::PyObject) -> usize {
    (name.addr() >> 4) % BUCKETS
}

unsafe extern "C" fn refuse_alloc(_: *mut ffi::PyTypeObject, _: isize) -> *mut ffi::PyObject {
    // SAFETY: the GIL is held, and both arguments are static.
    unsafe { ffi::PyErr_SetString(ffi::PyExc_TypeError, c"a view needs bytes to view".as_ptr()) };
    ptr::null_mut()
}

unsafe extern "C" fn traverse(_: *mut ffi::PyObject, _: ffi::visitproc, _: *mut c_void) -> c_int {
    0
}

/// Creates a final subclass of `base` whose instances are an `Object<T>` and `extra` more bytes.
fn new_type<T>(
    name: &str,
    base: &Bound<'_, PyAny>,
    extra: usize,
    dealloc: ffi::destructor,
    slots: &[(c_int, *mut c_void)],
) -> PyResult<Type> {
    if base.getattr("__basicsize__")?.extract::<usize>()? != size_of::<ffi::PyObject>() {
        return Err(PyTypeError::new_err("a view's base class must have empty __slots__"));
    }
    let common = [
        (ffi::Py_tp_dealloc, dealloc as *mut c_void),
        (ffi::Py_tp_free, ffi::PyObject_Free as *mut c_void),
        // `object.__new__` would otherwise hand out an instance with no contents.
        (ffi::Py_tp_alloc, refuse_alloc as *mut c_void),
        // A type with its own traversal does not inherit GC tracking from its base.
        (ffi::Py_tp_traverse, traverse as *mut c_void),
        (0, ptr::null_mut()),
    ];
    let slots = slots.iter().chain(&common).map(|&(slot, pfunc)| ffi::PyType_Slot { slot, pfunc });
    let mut slots: Vec<_> = slots.collect();
    let size = size_of::<Object<T>>() + extra;
    let mut spec = ffi::PyType_Spec {
        name: CString::new(format!("tfwire.{name}"))?.into_raw(),
        basicsize: size as c_int,
        itemsize: 0,
        flags: ffi::Py_TPFLAGS_DEFAULT as _,
        slots: slots.as_mut_ptr(),
    };
    // SAFETY: the slots end with a zero entry and hold functions of the right signatures, the name
    // is never freed, and the base adds nothing to the instances' layout.
    let class = unsafe { Strong::take(ffi::PyType_FromSpecWithBases(&mut spec, base.as_ptr())) };
    let object = class.ok_or_else(|| PyErr::fetch(base.py()))?;
    Ok(Type { object, size, spares: Default::default() })
}

impl Class {
    fn new(
        message: &'static MessageType,
        base: &Bound<'_, PyAny>,
        registry: &'static OnceLock<Registry>,
    ) -> PyResult<Self> {
        let mut names = Box::new([const { None }; BUCKETS]);
        let mut getters = Vec::new();
        for field in message.fields {
            let name = Strong::of(&PyString::intern(base.py(), field.name));
            let mut index = bucket(name.as_ptr());
            while names[index].is_some() {
                index = (index + 1) % BUCKETS;
            }
            names[index] = Some((name, field, message::getter(field)));
            getters.push(ffi::PyGetSetDef {
                name: CString::new(field.name)?.into_raw(),
                get: Some(message::get),
                closure: ptr::from_ref(field).cast_mut().cast(),
                ..Default::default()
            });
        }
        getters.push(Default::default());
        let slots = [
            (ffi::Py_tp_getattro, message::getattr as *mut c_void),
            (ffi::Py_tp_getset, getters.leak().as_mut_ptr().cast()),
        ];
        let name = message.name.rsplit('.').next().unwrap_or_default();
        let index_bytes = message.fields.len() * size_of::<Slot>();
        let own_type =
            new_type::<MessageObject>(name, base, index_bytes, message::DEALLOC, &slots)?;
        Ok(Self { message, own_type, registry, names })
    }

    /// Checks that an object is a message class.
    pub fn of(type_object: &Bound<'_, PyAny>) -> PyResult<&'static Self> {
        let class = made().by_address.get(&type_object.as_ptr().addr()).copied();
        class.ok_or_else(|| PyTypeError::new_err("expected a tfwire message class"))
    }

    /// For code that runs on a view: no view exists before its registry does.
    #[inline(always)]
    pub(super) fn registry(&self) -> &'static Registry {
        self.registry.get().unwrap_or_else(|| self.registry.wait())
    }

    /// The function that makes the error for invalid bytes.
    pub fn invalid<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        Strong::bind(py, Some(self.registry().invalid.clone()))
    }

    /// The field with this name, if the name is interned, as those in source code are.
    #[inline(always)]
    pub(super) fn field(&self, name: *mut ffi::PyObject) -> Option<(&'static Field, Getter)> {
        let mut index = bucket(name);
        loop {
            match self.names[index].as_ref()? {
                (known, field, get) if known.as_ptr() == name => return Some((field, *get)),
                _ => index = (index + 1) % BUCKETS,
            }
        }
    }

    pub fn type_object<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        Strong::bind(py, Some(self.own_type.object.clone()))
    }
}

impl Registry {
    /// Creates a new set of classes.
    pub fn create(hooks: &Hooks<'_>) -> PyResult<&'static Self> {
        let cell = &*Box::leak(Box::default());
        let classes = types::ALL.iter().map(|each| Class::new(each, &hooks.message_base, cell));
        let sequence_slots = [
            (ffi::Py_sq_length, sequence::length as *mut c_void),
            (ffi::Py_mp_subscript, sequence::subscript as *mut c_void),
            (ffi::Py_sq_item, sequence::item as *mut c_void),
            (ffi::Py_tp_iter, sequence::iterate as *mut c_void),
        ];
        let cursor_slots = [
            (ffi::Py_tp_iter, ffi::PyObject_SelfIter as *mut c_void),
            (ffi::Py_tp_iternext, sequence::next as *mut c_void),
        ];
        let (base, object) = (&hooks.sequence_base, hooks.scalars.py().get_type::<PyAny>());
        let registry = Self {
            classes: classes.collect::<PyResult<_>>()?,
            sequence_type: new_type::<Sequence>(
                "RepeatedMessages",
                base,
                0,
                Object::<Sequence>::dealloc,
                &sequence_slots,
            )?,
            cursor_type: new_type::<Cursor>(
                "MessageIterator",
                &object,
                0,
                Object::<Cursor>::dealloc,
                &cursor_slots,
            )?,
            scalars: Strong::of(&hooks.scalars),
            most_scalars: hooks.most_scalars,
            long_scalars: Strong::of(&hooks.long_scalars),
            mapping: Strong::of(&hooks.mapping),
            invalid: Strong::of(&hooks.invalid),
        };
        let (registry, mut made) = (cell.get_or_init(|| registry), made());
        made.by_address
            .extend(registry.classes.iter().map(|c| (c.own_type.object.as_ptr().addr(), c)));
        made.newest = Some(registry);
        Ok(registry)
    }

    /// The classes of the latest import.
    pub fn get() -> PyResult<&'static Self> {
        made().newest.ok_or_else(|| PyRuntimeError::new_err("make_classes has not been called"))
    }

    /// The class at a position of the schema's list.
    pub fn class(&self, index: usize) -> PyResult<&Class> {
        self.classes.get(index).ok_or_else(|| PyIndexError::new_err("no such message class"))
    }
}
