//! Writes the schema to standard output as a FileDescriptorSet, for `scripts/generate.py`.

use std::io::{self, Write};

fn main() -> io::Result<()> {
    io::stdout().write_all(include_bytes!(concat!(env!("OUT_DIR"), "/schema.binpb")))
}
