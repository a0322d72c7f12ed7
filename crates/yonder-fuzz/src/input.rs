//! Ways to read an input as more than bytes.

/// A mark between steps keeps the others whole when one grows or shrinks, as a length would not.
pub(crate) const MARK: [u8; 2] = [0xf5, 0x5f];
const MOST_STEPS: usize = 64;

/// Reads an input as a series of steps, each a choice and its bytes.
pub fn steps(input: &[u8]) -> impl Iterator<Item = (u8, &[u8])> {
    let mut rest = Some(input);
    let parts = std::iter::from_fn(move || {
        let input = rest?;
        let end = input.windows(MARK.len()).position(|pair| pair == MARK);
        rest = end.map(|end| &input[end + MARK.len()..]);
        Some(&input[..end.unwrap_or(input.len())])
    });
    parts.filter_map(<[u8]>::split_first).map(|(&choice, bytes)| (choice, bytes)).take(MOST_STEPS)
}

/// The input that has these [`steps`].
pub fn script(steps: impl IntoIterator<Item = (u8, Vec<u8>)>) -> Vec<u8> {
    let steps = steps.into_iter().map(|(choice, bytes)| [vec![choice], bytes].concat());
    steps.collect::<Vec<_>>().join(&MARK[..])
}

/// Reads little-endian words, with zeros for the bytes that are missing.
pub fn words<const N: usize>(bytes: &[u8]) -> [u64; N] {
    let mut words = [[0; 8]; N];
    let len = bytes.len().min(8 * N);
    words.as_flattened_mut()[..len].copy_from_slice(&bytes[..len]);
    words.map(u64::from_le_bytes)
}

/// The reverse of [`words`].
pub fn to_bytes(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

/// Lets inputs name things that are random in each run, such as keys and ids, by their order here.
#[derive(Default)]
pub struct Aliases(Vec<Vec<u8>>);

impl Aliases {
    const ESCAPE: [u8; 2] = [0xa1, 0x1a];

    /// Takes the things as they are encoded. One that contains another must come before it.
    pub fn new(encodings: impl IntoIterator<Item = Vec<u8>>) -> Self {
        Self(encodings.into_iter().collect())
    }

    /// Puts aliases in place of the things, for a seed.
    pub fn hide(&self, bytes: &[u8]) -> Vec<u8> {
        replace(bytes, |rest| {
            let index = self.0.iter().position(|thing| rest.starts_with(thing))?;
            Some((self.0[index].len(), [&Self::ESCAPE[..], &[index as u8]].concat()))
        })
    }

    /// Puts the things in place of their aliases.
    pub fn resolve(&self, bytes: &[u8]) -> Vec<u8> {
        replace(bytes, |rest| {
            let index = *rest.strip_prefix(&Self::ESCAPE)?.first()?;
            Some((Self::ESCAPE.len() + 1, self.0.get(usize::from(index))?.clone()))
        })
    }
}

/// `matched` says how many bytes at the start to replace, and with what.
fn replace(mut rest: &[u8], matched: impl Fn(&[u8]) -> Option<(usize, Vec<u8>)>) -> Vec<u8> {
    let mut result = vec![];
    while let [first, ..] = *rest {
        let (len, with) = matched(rest).unzip();
        result.extend_from_slice(with.as_deref().unwrap_or(&[first]));
        rest = &rest[len.unwrap_or(1)..];
    }
    result
}
