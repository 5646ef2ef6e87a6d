#![no_main]

#[path = "../../core/tests/profile/checks.rs"]
mod checks;

libfuzzer_sys::fuzz_target!(|data: &[u8]| checks::profile(data));
