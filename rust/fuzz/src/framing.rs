#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| tfwire_fuzz::checks::framing(data));
