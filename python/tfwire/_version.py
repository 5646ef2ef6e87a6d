"""The version of the package. A test checks it against Cargo.toml, which the wheels take."""

VERSION = "0.1.0"
