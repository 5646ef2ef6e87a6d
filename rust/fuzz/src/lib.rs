//! The fuzz targets run the same checks as the core's seeded tests.

#[path = "../../core/tests/checks/mod.rs"]
pub mod checks;
