//! Reduces rows to totals. Nothing here knows a format: the caller says what each label means.
//!
//! A format fills [`Rows`], whose labels and tracks a [`Catalog`] numbers. They are then divided
//! into steps and selected, and each kernel reads them: [`account`] shares out each step's time,
//! a [`Tally`] totals, unites and ranks by key, [`pools`] follows memory, [`path`] walks edges
//! back, and a [`Canvas`] lays them out and prints them. `tfwire._schema.rows` explains the terms.

mod account;
mod blame;
mod canvas;
mod catalog;
mod contest;
mod cover;
mod graph;
mod handovers;
mod launches;
mod path;
mod pools;
mod print;
mod rows;
mod spans;
mod stacks;
mod tally;

pub use account::{Account, Accounts, account};
pub use blame::{Blame, Layer, MOST_LAYERS};
pub use canvas::{Boards, Canvas};
pub use catalog::{Catalog, Label, Sort, Track};
pub(crate) use cover::seek;
pub use graph::edges;
pub use path::path;
pub use pools::{Events, Pool, pools};
pub use print::Style;
pub use rows::{Row, Rows, Selected, Step};
pub use spans::Winner;
pub use tally::{Grouping, Keys, Measure, Quantile, Spread, Tally};
