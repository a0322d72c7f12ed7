//! The store's client, used as a program that wants speed would use it.

use anyhow::Result;
use yonder_store::Store;

use super::driver::Connection;
use super::records::{Check, KEY_LEN, Values, Version};

pub struct StoreConnection<'a> {
    store: &'a Store,
    values: &'a Values,
    /// These two keep their memory from call to call.
    value: Vec<u8>,
    pairs: Vec<([u8; KEY_LEN], Vec<u8>)>,
}

impl<'a> StoreConnection<'a> {
    pub fn new(store: &'a Store, values: &'a Values) -> Self {
        Self { store, values, value: Vec::new(), pairs: Vec::new() }
    }

    #[inline]
    fn read(&mut self, reads: &[Version], check: Check) -> Result<()> {
        match reads {
            [] => Ok(()),
            [read] => {
                let exists = self.store.get_into(read, &mut self.value)?;
                self.values.check(read, exists.then_some(&self.value), check)
            }
            _ => {
                let mut verdict = Ok(());
                self.store.get_each(reads, |index, value| {
                    if let Err(error) = self.values.check(&reads[index], value, check) {
                        verdict = Err(error);
                    }
                })?;
                verdict
            }
        }
    }

    fn write(&mut self, writes: &[Version]) -> Result<()> {
        if self.pairs.len() < writes.len() {
            self.pairs.resize_with(writes.len(), Default::default);
        }
        for (write, (key, value)) in writes.iter().zip(&mut self.pairs) {
            *key = write.key;
            value.clear();
            self.values.append(write, value);
        }
        match &self.pairs[..writes.len()] {
            [(key, value)] => Ok(self.store.put(key, value)?),
            pairs => Ok(self.store.put_many(pairs)?),
        }
    }
}

impl Connection for StoreConnection<'_> {
    const NAME: &'static str = "the store";

    #[inline]
    fn exchange(&mut self, reads: &[Version], writes: &[Version], check: Check) -> Result<()> {
        self.read(reads, check)?;
        if writes.is_empty() { Ok(()) } else { self.write(writes) }
    }
}
