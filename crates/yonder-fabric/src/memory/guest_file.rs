//! A part of a memory file that a program keeps, and lets its node serve.

use std::ops::Range;
use std::os::fd::OwnedFd;

use super::Mapping;
use crate::{Result, error};

/// Peers on the same host map all of the file.
const LARGEST_FILE: u64 = 1 << 40;

/// The node never clears it, since the bytes stay the program's.
pub struct GuestFile {
    pub(super) mapping: Mapping,
    pub(super) fd: OwnedFd,
    pub(super) offset: u64,
}

impl GuestFile {
    /// Maps whole pages of a file whose size is sealed.
    pub fn open(fd: OwnedFd, range: Range<u64>) -> Result<Self> {
        let (size, page) = (Mapping::size_of_untrusted(&fd)? as u64, rustix::param::page_size());
        if size > LARGEST_FILE {
            return Err(error!(TooLarge, "a shared file can have {LARGEST_FILE} bytes"));
        }
        if range.is_empty() || range.end > size || !range.start.is_multiple_of(page as u64) {
            return Err(error!(OutOfRange, "{range:?} are not pages of a file of {size} bytes"));
        }
        Ok(Self { mapping: Mapping::open_part(&fd, range.clone())?, fd, offset: range.start })
    }
}

#[cfg(test)]
mod tests {
    use rustix::fs::{MemfdFlags, ftruncate, memfd_create};

    use super::*;
    use crate::ErrorKind::*;

    #[test]
    fn only_what_cannot_fault_is_mapped() {
        let page = rustix::param::page_size() as u64;
        let sealed = |len| Mapping::create("test", len as usize).unwrap().1;
        let loose = memfd_create("test", MemfdFlags::ALLOW_SEALING).unwrap();
        ftruncate(&loose, page).unwrap();
        let cases = [
            (loose, 0..page, InvalidInput),
            (sealed(page), 0..page + 1, OutOfRange),
            (sealed(page), 0..0, OutOfRange),
            (sealed(page), 8..page, OutOfRange),
            (sealed(LARGEST_FILE + page), 0..page, TooLarge),
        ];
        for (file, range, kind) in cases {
            assert_eq!(GuestFile::open(file, range).err().map(|error| error.kind()), Some(kind));
        }
        assert!(GuestFile::open(sealed(2 * page), page..2 * page).is_ok());
    }
}
