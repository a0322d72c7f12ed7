//! How to make a space, and how to open one.

/// The shape of a new space.
#[derive(Debug, Clone)]
#[must_use]
pub struct SpaceOptions {
    pub(crate) size: usize,
    pub(crate) homes: usize,
    pub(crate) stripe: usize,
}

impl SpaceOptions {
    /// A space of `size` zeros with one home.
    pub fn new(size: usize) -> Self {
        Self { size, homes: 1, stripe: 64 << 10 }
    }

    /// How many homes share its pages, with the one that creates it.
    pub fn homes(self, homes: usize) -> Self {
        Self { homes, ..self }
    }

    /// How many bytes in a row have one home, before it is the next one's turn. It is rounded up to
    /// whole pages, and is 64 KiB by default.
    pub fn stripe(self, stripe: usize) -> Self {
        Self { stripe, ..self }
    }
}

/// How one process uses a space.
#[derive(Debug, Clone)]
#[must_use]
pub struct OpenOptions {
    pub(crate) cache: usize,
    pub(crate) is_explicit: bool,
    pub(crate) is_anywhere: bool,
}

impl Default for OpenOptions {
    fn default() -> Self {
        Self { cache: 1 << 30, is_explicit: false, is_anywhere: false }
    }
}

impl OpenOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// The most bytes to cache, from 256 pages on. The default is 1 GiB. Acquired pages stay until
    /// their release, even beyond this.
    pub fn cache(self, bytes: usize) -> Self {
        Self { cache: bytes, ..self }
    }

    /// Does without `userfaultfd`. Only pages that have been [pulled](crate::Space::pull) or acquired
    /// can then be touched. They stay, and are kept up to date, until they are
    /// [evicted](crate::Space::evict).
    pub fn explicit_pull(self) -> Self {
        Self { is_explicit: true, ..self }
    }

    /// Maps the space wherever there is room, and not where the other processes have it. That needs no
    /// arena, and lets one process open a space more than once. Other calls of Yonder's do not bring in
    /// such pages, so give them only bytes that are there.
    pub fn any_address(self) -> Self {
        Self { is_anywhere: true, ..self }
    }
}
