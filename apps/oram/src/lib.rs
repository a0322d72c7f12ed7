//! Blocks in a region whose holder learns neither their contents nor which of them are used. This is
//! Path ORAM (Stefanov et al., CCS 2013) on [`yonder`], with the one-sided reads of Tsai's
//! dissertation (Purdue, 2019). `docs/oram.md` says what does leak.
//!
//! ```no_run
//! use yonder::RegionOptions;
//! use yonder_oram::{Oram, OramOptions};
//!
//! let client = yonder::attach()?;
//! let mut options = OramOptions::default();
//! options.one_sided_share = 0.5;
//!
//! let region = RegionOptions::named("vault");
//! let mut oram = Oram::create(&client, "vault.oram", &region, 32_000, 512, &options)?;
//! oram.write(7, &[1; 512])?;
//! oram.save()?;
//! drop(oram);
//!
//! let mut block = [0; 512];
//! Oram::open(&client, "vault.oram", &options)?.read(7, &mut block)?;
//! assert_eq!(block, [1; 512]);
//! # Ok::<(), yonder::Error>(())
//! ```

mod cipher;
mod engine;
mod file;
#[cfg(test)]
mod fuzz;
mod holder;
mod options;
mod oram;
mod positions;
mod random;
mod shape;
mod state;
mod tree;

pub use options::OramOptions;
pub use oram::{Oram, Stats};
