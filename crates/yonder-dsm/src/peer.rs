//! Finding homes, and telling one that is gone from one that is slow.

use std::time::Duration;

use serde::de::DeserializeOwned;
use yonder::{Address, Client, ErrorKind, Result, Target};
use yonder_fabric::error;

use crate::wire::{self, Description, Request};

/// Between two tries to reach a home.
pub const PAUSE: Duration = Duration::from_millis(10);

pub fn ask<T: DeserializeOwned>(home: &Target, request: &Request) -> Result<T> {
    wire::answer(home.call(&wire::encode(request)))
}

/// A space's first home, and what it says of the space.
pub fn describe(client: &Client, name: &str) -> Result<(Target, Description)> {
    let first = client.connect(&wire::service_name(name)?).map_err(|cause| match cause.kind() {
        ErrorKind::NotFound => {
            error!(NotFound, "there is no such space, or its first home is gone")
        }
        _ => cause,
    })?;
    let description = ask::<Description>(&first, &Request::Describe);
    Ok((first, description.map_err(|cause| cause.uncertain(false))?.checked()?))
}

/// Whether a home is known to have ended for good, as its region does with it.
pub fn is_gone(client: &Client, home: Address) -> bool {
    let region = client.open(&wire::region_name(home));
    region.is_err_and(|cause| cause.kind() == ErrorKind::NotFound)
}

/// Whether a client is of no further use, so that there is no point in trying again.
pub fn has_ended(client: &Client) -> bool {
    let own_end = client.watch(client.id());
    own_end.map_or_else(|cause| cause.kind() != ErrorKind::TimedOut, |it| it.has_happened())
}
