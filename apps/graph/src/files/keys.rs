//! Gives each id a 32-bit key as it is met, and turns the keys into vertex numbers at the end.

use std::hash::BuildHasher;

use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

use super::error::{Error, ErrorKind, Result};
use super::ids::{Id, Ids, Table, Texts, natural_order, rough_order};

/// A number below this is its own key, so most files need no hashing.
pub(super) const SMALL: u32 = 1 << 26;

/// The keys from `SMALL` on, in the order in which their ids were met.
#[derive(Debug, Default)]
pub(super) struct Keys {
    hasher: foldhash::fast::RandomState,
    numbers: HashTable<(u64, u32)>,
    names: HashTable<Name>,
    texts: Texts,
}

/// Most names are told apart without a look into `texts`, which would miss the cache twice more.
#[derive(Debug)]
struct Name {
    /// The length and bytes of a short name, or `LONG` and the hash of any other.
    digest: [u8; 16],
    index: u32,
    key: u32,
}

const LONG: u8 = 16;

impl Keys {
    #[inline]
    pub fn of(&mut self, id: Id) -> Result<u32> {
        match id {
            Id::Number(number) if number < SMALL.into() => Ok(number as u32),
            Id::Number(number) => self.of_large(number),
            Id::Name(name) => self.of_name(name),
        }
    }

    fn len(&self) -> usize {
        self.numbers.len() + self.names.len()
    }

    pub fn next_key(&self) -> Result<u32> {
        let key = SMALL + self.len() as u32;
        if key < u32::MAX - 1 {
            return Ok(key);
        }
        Err(too_many())
    }

    fn of_large(&mut self, number: u64) -> Result<u32> {
        let (key, hash) = (self.next_key()?, |number| self.hasher.hash_one(number));
        let entry = self.numbers.entry(hash(number), |it| it.0 == number, |it| hash(it.0));
        Ok(entry.or_insert((number, key)).get().1)
    }

    fn of_name(&mut self, name: &[u8]) -> Result<u32> {
        let (key, mut digest) = (self.next_key()?, [LONG; 16]);
        if name.len() < LONG.into() {
            digest[0] = name.len() as u8;
            digest[1..=name.len()].copy_from_slice(name);
        } else {
            digest[8..].copy_from_slice(&self.hasher.hash_one(name).to_ne_bytes());
        }
        let hash = |digest| self.hasher.hash_one(u128::from_ne_bytes(digest));
        let is_same = |it: &Name| {
            it.digest == digest && (digest[0] < LONG || self.texts.get(it.index as usize) == name)
        };
        match self.names.entry(hash(digest), is_same, |it| hash(it.digest)) {
            Entry::Occupied(entry) => Ok(entry.get().key),
            Entry::Vacant(entry) => {
                entry.insert(Name { digest, index: self.texts.len() as u32, key });
                self.texts.push(name);
                Ok(key)
            }
        }
    }

    /// Numbers the vertices in the order of their ids. `small` has the small keys that are in use.
    pub fn into_ranks(self, small: KeySet) -> (Ids, Ranks) {
        let mut large = vec![0; self.len()];
        let mut numbers: Vec<(u64, u32)> = self.numbers.into_iter().collect();
        numbers.sort_unstable();
        let count = small.len();
        for (rank, (_, key)) in numbers.iter().enumerate() {
            large[(key - SMALL) as usize] = (count + rank) as u32;
        }
        let numbers: Vec<u64> =
            small.iter().map(u64::from).chain(numbers.into_iter().map(|it| it.0)).collect();
        let mut ranks = Ranks::new(small, large);
        if self.names.is_empty() {
            return (Ids(Table::Numbers(numbers)), ranks);
        }
        for Name { index, key, .. } in self.names {
            ranks.large[(key - SMALL) as usize] = numbers.len() as u32 + index;
        }
        let mut texts = Texts::default();
        numbers.iter().for_each(|number| texts.push(number.to_string().as_bytes()));
        self.texts.iter().for_each(|name| texts.push(name));
        let (sorted, places) = sort(&texts);
        ranks.places = Some(places);
        (Ids(Table::Names(sorted)), ranks)
    }
}

pub(super) fn too_many() -> Error {
    Error::new(ErrorKind::TooLarge, "there are more vertices than 32 bits can number")
}

/// The texts in natural order, and the place that each went to.
pub(super) fn sort(texts: &Texts) -> (Texts, Vec<u32>) {
    let mut order: Vec<_> =
        texts.iter().zip(0..).map(|(it, at)| (rough_order(it), it, at)).collect();
    order.sort_unstable_by(|left, right| {
        left.0.cmp(&right.0).then_with(|| natural_order(left.1, right.1))
    });
    let (mut sorted, mut places) = (Texts::default(), vec![0; texts.len()]);
    for (_, text, index) in order {
        places[index] = sorted.len() as u32;
        sorted.push(text);
    }
    (sorted, places)
}

/// A bit for each key.
#[derive(Debug, Default)]
pub(super) struct KeySet(Vec<u64>);

impl KeySet {
    #[inline]
    pub fn insert(&mut self, key: u32) {
        let word = key as usize / 64;
        if word >= self.0.len() {
            self.0.resize(word + 1, 0);
        }
        self.0[word] |= 1 << (key % 64);
    }

    #[inline]
    pub fn contains(&self, key: u32) -> bool {
        self.0.get(key as usize / 64).is_some_and(|word| word >> (key % 64) & 1 == 1)
    }

    fn len(&self) -> usize {
        self.0.iter().map(|word| word.count_ones() as usize).sum()
    }

    fn iter(&self) -> impl Iterator<Item = u32> {
        let words = self.0.iter().zip(0u32..).filter(|(word, _)| **word != 0);
        words.flat_map(|(word, index)| {
            (0..64).filter(move |bit| word >> bit & 1 == 1).map(move |bit| index * 64 + bit)
        })
    }
}

/// The vertex number of each key.
pub(super) struct Ranks {
    small: KeySet,
    /// How many small keys come before each word of `small`.
    before: Vec<u32>,
    large: Vec<u32>,
    /// Where each vertex went when numbers and names were sorted together.
    places: Option<Vec<u32>>,
}

impl Ranks {
    fn new(small: KeySet, large: Vec<u32>) -> Self {
        let count =
            |sum: &mut u32, word: &u64| Some(std::mem::replace(sum, *sum + word.count_ones()));
        Self { before: small.0.iter().scan(0, count).collect(), small, large, places: None }
    }

    /// Whether each key is its own vertex number.
    pub fn are_keys(&self) -> bool {
        let end = self
            .small
            .0
            .last()
            .map_or(0, |it| 64 * self.small.0.len() - it.leading_zeros() as usize);
        self.large.is_empty() && self.small.len() == end
    }

    #[inline]
    pub fn of(&self, key: u32) -> u32 {
        let word = key as usize / 64;
        let rank = match key.checked_sub(SMALL) {
            None => self.before[word] + (self.small.0[word] & ((1 << (key % 64)) - 1)).count_ones(),
            Some(index) => self.large[index as usize],
        };
        self.places.as_ref().map_or(rank, |places| places[rank as usize])
    }
}
