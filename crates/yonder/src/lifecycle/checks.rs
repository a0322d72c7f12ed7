//! Records and descriptions are checked as they are decoded, so that all code can rely on them.

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Description, Record, Spec};

/// No epoch or stamp gets here by counting, and below it there is room to count on.
const COUNT_LIMIT: u64 = 1 << 62;

/// Whether runs, each a start and a length, cover a region once and in order.
fn covers(spec: &Spec, mut runs: impl Iterator<Item = (u64, u64)>) -> bool {
    let next = |end: u64, (start, len)| end.checked_add(len).filter(|_| start == end && len > 0);
    runs.try_fold(0, next) == Some(spec.span())
}

impl Record {
    fn is_sound(&self) -> bool {
        let (holdings, mut rights) = (self.holdings.iter(), self.rights.values());
        covers(&self.spec, holdings.clone().map(|it| (it.start, it.len)))
            && holdings
                .clone()
                .all(|it| it.offset <= it.place.len && it.len <= it.place.len - it.offset)
            && holdings.clone().all(|it| it.epoch < COUNT_LIMIT)
            && rights.all(|right| right.stamp.0 < COUNT_LIMIT)
    }
}

impl Description {
    fn is_sound(&self) -> bool {
        let mut pieces = self.pieces.iter();
        covers(&self.spec, pieces.clone().map(|it| (it.start, it.len)))
            && pieces.all(|it| {
                (it.extent as usize) < self.extents.len() && it.offset.checked_add(it.len).is_some()
            })
    }
}

/// `#[serde(remote = "Self")]` derives plain functions, which these wrap.
macro_rules! checked {
    ($($type:ty),*) => {$(
        impl Serialize for $type {
            fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
                Self::serialize(self, to)
            }
        }

        impl<'de> Deserialize<'de> for $type {
            fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                let sound = Some(Self::deserialize(from)?).filter(Self::is_sound);
                sound.ok_or_else(|| D::Error::custom("its parts don't make up its region"))
            }
        }
    )*};
}

checked!(Record, Description);

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Access;
    use crate::lifecycle::sample_record;

    fn decodes<T: Serialize + for<'a> Deserialize<'a>>(mut value: T, damage: fn(&mut T)) -> bool {
        damage(&mut value);
        postcard::from_bytes::<T>(&postcard::to_stdvec(&value).unwrap()).is_ok()
    }

    #[test]
    fn a_damaged_record_is_refused() {
        let record = |damage| decodes(sample_record(0), damage);
        assert!(record(|_| {}));
        assert!(!record(|it| it.holdings.clear()));
        assert!(!record(|it| it.holdings.truncate(2)));
        assert!(!record(|it| it.holdings.swap(0, 1)));
        assert!(!record(|it| it.holdings[1].offset = u64::MAX));
        assert!(!record(|it| it.holdings[1].epoch = u64::MAX));
        assert!(!record(|it| it.rights.values_mut().for_each(|right| right.stamp.0 = u64::MAX)));
    }

    #[test]
    fn a_damaged_description_is_refused() {
        let description = |damage| decodes(sample_record(0).describe(0, Access::Read), damage);
        assert!(description(|_| {}));
        assert!(!description(|it| it.extents.clear()));
        assert!(!description(|it| it.pieces[1].len = 1));
        assert!(!description(|it| it.pieces[1].offset = u64::MAX));
    }
}
