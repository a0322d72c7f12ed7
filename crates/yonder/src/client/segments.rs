//! What the `yonder-segment` crate needs of the core. None of it is a stable API.

#![allow(missing_docs)]

use std::ops::Range;
use std::os::fd::BorrowedFd;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use yonder_fabric::wait::Deadline;
use yonder_fabric::{Result, error};

use super::{Claim, Client, patience};
use crate::protocol::{Errand, Kind};
use crate::{Region, RegionOptions, names};

/// `len` bytes of addresses, somewhere `within` a range. One that was granted fills its range.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Plot {
    /// A secret, with which others can join in holding it.
    pub id: [u8; 16],
    /// From the directory's clock, in nanoseconds, when it was first granted. A new one has 0.
    pub stamp: u64,
    pub len: u64,
    pub align: u64,
    pub within: Range<u64>,
}

impl Plot {
    pub fn start(&self) -> u64 {
        self.within.start
    }
}

/// Keeps a plot and its name taken, until it is dropped or its client ends.
pub struct Stake {
    pub plot: Plot,
    claim: Option<Claim>,
    patience: Duration,
}

impl Drop for Stake {
    fn drop(&mut self) {
        self.claim.take().map(|claim| claim.release(Deadline::after(self.patience)));
    }
}

impl Client {
    /// Has the directory place a new plot under a name, or joins those who hold a granted one.
    #[doc(hidden)]
    pub fn stake(&self, name: &str, wanted: Plot) -> Result<Stake> {
        names::check_name(name)?;
        let claim = Claim::new(&self.core);
        let errand = Errand::Stake(claim.token, name.into(), wanted);
        match self.core.run(errand, self.deadline()).map_err(|cause| cause.uncertain(false))? {
            Kind::Plot(plot) => {
                Ok(Stake { plot, claim: Some(claim), patience: patience(self.timeout) })
            }
            _ => Err(error!(InvalidInput, "the directory granted something else")),
        }
    }

    /// Makes a region of pages of a memory file whose size is sealed. The region is tied to this
    /// client and cannot be moved, and freeing it leaves the file as it is.
    #[doc(hidden)]
    pub fn share(&self, file: BorrowedFd<'_>, range: Range<u64>, name: &str) -> Result<Region> {
        let file =
            yonder_fabric::Context::context(file.try_clone_to_owned(), "cannot share a file")?;
        let options = RegionOptions::named(name).tied_to_client();
        self.make(&options, |backend, deadline| backend.share(file, range, &options, deadline))
    }
}
