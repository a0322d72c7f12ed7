//! The homes of a shared space.

use yonder_dsm::{Home, SpaceOptions};

use crate::arguments::{In, Out, Text, timeout};
use crate::error::{Error, Result, guard, yonder_status_t};
use crate::handle::{Handle, yonder_client_t, yonder_home_t};

/// The shape of a new shared space.
#[repr(C)]
pub struct yonder_home_options_t {
    pub struct_size: usize,
    /// How many homes share its pages, with the one that creates it. The default is 1.
    pub homes: usize,
    /// How many bytes in a row have one home, rounded up to whole pages. The default is 64 KiB.
    pub stripe: usize,
}

impl yonder_home_t {
    fn new(home: Home) -> Result<Self> {
        Ok(Self { index: home.index(), id: Self::issue(home)? })
    }
}

/// Makes a shared space of `size` zeros, and serves its share of the pages on a thread of its own,
/// from the memory of the client's node. The space can be opened once its other homes have joined.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_home_create(
    client: yonder_client_t,
    name: Text,
    size: usize,
    options: In<yonder_home_options_t>,
    home: Out<yonder_home_t>,
) -> yonder_status_t {
    guard(|| {
        home.fill("home", || {
            // SAFETY: it is an option struct.
            let given = unsafe { options.options(3 * size_of::<usize>()) }?;
            let mut options = SpaceOptions::new(size).homes(given.homes.max(1));
            if given.stripe != 0 {
                options = options.stripe(given.stripe);
            }
            yonder_home_t::new(Home::create(&*client.get()?, name.get("name")?, &options)?)
        })
    })
}

/// Becomes the home of this `index`, or with 0 the next one. It waits for the space, up to the
/// client's timeout.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_home_join(
    client: yonder_client_t,
    name: Text,
    index: usize,
    home: Out<yonder_home_t>,
) -> yonder_status_t {
    guard(|| {
        home.fill("home", || {
            let (client, name) = (client.get()?, name.get("name")?);
            yonder_home_t::new(match index {
                0 => Home::join(&client, name)?,
                _ => Home::join_as(&client, name, index)?,
            })
        })
    })
}

/// Waits until the space is removed, or returns `YONDER_NOT_READY` after the timeout, whose default is
/// none. It fails if the home has ended for another reason, such as the death of its daemon.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_home_wait(home: yonder_home_t, timeout_us: i64) -> yonder_status_t {
    guard(|| {
        let limit = timeout(timeout_us)?.unwrap_or(std::time::Duration::MAX);
        home.get()?.wait(limit)?.then_some(()).ok_or(Error::NotReady)
    })
}

/// Ends a home, once no thread waits through this handle. Its pages are lost.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_home_close(home: yonder_home_t) -> yonder_status_t {
    guard(|| home.close())
}

/// Stops all homes of a space, and returns once its memory and its name are free.
#[unsafe(no_mangle)]
pub extern "C" fn yonder_space_free(client: yonder_client_t, name: Text) -> yonder_status_t {
    guard(|| Ok(yonder_dsm::Space::free(&*client.get()?, name.get("name")?)?))
}
