//! The rules for names of regions, nodes and tenants.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::ffi::CStr;
use std::sync::Arc;

use serde::{Deserialize, Deserializer};
use yonder_fabric::{Result, error};

/// The longest name of a region, service, lock or barrier, in bytes of UTF-8. A name may hold anything but `/` and NUL.
pub const MAX_NAME_LEN: usize = 255;
const MAX_NODE_NAME_LEN: usize = 63;

/// Decodes the name of a node or tenant. Every region's record has those, so equal ones share their memory.
pub fn shared<'de, D: Deserializer<'de>>(from: D) -> Result<Arc<str>, D::Error> {
    const MOST_KEPT: usize = 16;
    thread_local!(static RECENT: RefCell<VecDeque<Arc<str>>> = RefCell::default());
    let name = Arc::<str>::deserialize(from)?;
    let known = RECENT.try_with(|recent| {
        let mut recent = recent.borrow_mut();
        let known = recent.iter().find(|known| **known == name).cloned();
        if known.is_none() && name.len() <= MAX_NAME_LEN {
            recent.truncate(MOST_KEPT - 1);
            recent.push_front(name.clone());
        }
        known
    });
    Ok(known.ok().flatten().unwrap_or(name))
}

/// Checks `NAME` or `TENANT/NAME` for a client of `tenant`, and returns the `NAME`.
pub fn own_name<'a>(tenant: &str, full: &'a str) -> Result<&'a str> {
    let (owner, name) = full.split_once('/').unwrap_or((tenant, full));
    check_name(owner).and(check_name(name))?;
    if owner != tenant {
        return Err(error!(
            PermissionDenied,
            "tenant {tenant:?} has no permission for {full:?}, which is {owner:?}'s"
        ));
    }
    Ok(name)
}

/// The `TENANT/NAME` of one of `tenant`'s own.
pub fn full_name(tenant: &str, name: &str) -> Result<Arc<str>> {
    Ok(format!("{tenant}/{}", own_name(tenant, name)?).into())
}

/// The `TENANT/NAME` that a client of `tenant` means, whoever's it is.
pub fn any_full_name(tenant: &str, name: &str) -> Result<Arc<str>> {
    let (owner, name) = name.split_once('/').unwrap_or((tenant, name));
    check_name(owner).and(check_name(name))?;
    Ok(format!("{owner}/{name}").into())
}

pub fn check_name(name: &str) -> Result<()> {
    match name.len() {
        0 => Err(error!(InvalidInput, "a name cannot be empty")),
        len if len > MAX_NAME_LEN => Err(error!(
            InvalidInput,
            "a name of {len} bytes is too long; the limit is {MAX_NAME_LEN}"
        )),
        _ if name.contains(['/', '\0']) => {
            Err(error!(InvalidInput, "the name {name:?} holds a `/` or a NUL"))
        }
        _ => Ok(()),
    }
}

/// Node names become file names and appear in lists, so they are kept plain.
pub fn check_node_name(name: &str) -> Result<()> {
    let plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
    if plain && (1..=MAX_NODE_NAME_LEN).contains(&name.len()) {
        return Ok(());
    }
    let name: String = name.chars().take(2 * MAX_NODE_NAME_LEN).collect();
    Err(error!(
        InvalidInput,
        "{name:?} is not a node name: use 1 to {MAX_NODE_NAME_LEN} letters, digits, `.`, `_` or `-`"
    ))
}

/// The tenant of a Unix user: its name, or its number if it has none.
pub fn tenant_of(uid: u32) -> Arc<str> {
    let mut text = vec![0; 16 << 10];
    let mut found = std::ptr::null_mut();
    // SAFETY: zeros are a valid record, and on success its name is a terminated string inside `text`.
    let name = unsafe {
        let mut record: libc::passwd = std::mem::zeroed();
        libc::getpwuid_r(uid, &mut record, text.as_mut_ptr(), text.len(), &mut found);
        (!found.is_null()).then(|| CStr::from_ptr(record.pw_name).to_str().map(Arc::from))
    };
    let usable = name.and_then(Result::ok).filter(|name: &Arc<str>| check_name(name).is_ok());
    usable.unwrap_or_else(|| uid.to_string().into())
}
