//! Which server owns each partition, and how that is mended after a move or a death. It does no I/O.

use serde::{Deserialize, Serialize};

use super::ServerId;

pub const MOST_PARTITIONS: usize = 1024;

#[derive(Debug, Default, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    /// At first 0, which is nobody.
    pub owner: ServerId,
    /// Where the owner is moving it. That server may have it already.
    pub next: Option<ServerId>,
}

/// In the order in which servers are given partitions that need an owner.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Role {
    Active,
    Drained,
    Leaving,
}

/// A server whose record is in the directory.
#[derive(Debug, Clone, Copy)]
pub struct Candidate {
    pub id: ServerId,
    pub role: Role,
    pub limit: u64,
}

/// What a server knows of a partition that the map has it moving.
pub enum Progress {
    UnderWay,
    Kept,
    Gone,
}

/// Settles the moves that have ended, and gives the partitions of dead servers to live ones.
pub fn mend(
    map: &mut [Entry],
    servers: &[Candidate],
    me: ServerId,
    progress: impl Fn(usize) -> Progress,
) {
    let lives = |id| servers.iter().any(|server| server.id == id);
    for (number, entry) in map.iter_mut().enumerate() {
        let Some(next) = entry.next else { continue };
        match (entry.owner == me).then(|| progress(number)) {
            Some(Progress::Kept) => entry.next = None,
            None if lives(entry.owner) => {}
            Some(Progress::UnderWay) => {}
            Some(Progress::Gone) | None => *entry = Entry { owner: next, next: None },
        }
    }
    for number in 0..map.len() {
        if !lives(map[number].owner) {
            map[number].owner = neediest(map, servers).map_or(0, |server| server.id);
        }
    }
}

/// How many partitions a server has, once the moves under way are done.
pub fn share(map: &[Entry], id: ServerId) -> usize {
    map.iter().filter(|entry| entry.next.unwrap_or(entry.owner) == id).count()
}

/// Partitions for each byte of a server's limit, if it had `more` than now.
fn crowding(map: &[Entry], server: &Candidate, more: i32) -> f64 {
    (share(map, server.id) as f64 + f64::from(more)) / server.limit as f64
}

/// The server that should get the next partition.
pub fn neediest<'a>(map: &[Entry], servers: &'a [Candidate]) -> Option<&'a Candidate> {
    servers.iter().min_by(|a, b| {
        a.role.cmp(&b.role).then_with(|| crowding(map, a, 1).total_cmp(&crowding(map, b, 1)))
    })
}

/// The fullest servers, if `taker` needs a partition of theirs to have a share in step with its memory.
pub fn givers(map: &[Entry], servers: &[Candidate], taker: ServerId) -> Vec<ServerId> {
    let Some(taker) = servers.iter().find(|it| it.id == taker && it.role == Role::Active) else {
        return vec![];
    };
    let others = servers.iter().filter(|it| it.id != taker.id && share(map, it.id) > 0);
    let need =
        |it: &Candidate| if it.role == Role::Active { crowding(map, it, 0) } else { f64::MAX };
    let most = others.clone().map(need).fold(0.0, f64::max);
    let is_wanted = most > crowding(map, taker, 1);
    others.filter(|it| is_wanted && need(it) == most).map(|it| it.id).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn servers(ids: &[ServerId]) -> Vec<Candidate> {
        ids.iter().map(|&id| Candidate { id, role: Role::Active, limit: 1 }).collect()
    }

    #[test]
    fn a_moving_partition_stays_with_its_two_servers_while_either_lives() {
        let moving = Entry { owner: 1, next: Some(2) };
        let settled = |owner| Entry { owner, next: None };
        for (live, me, progress, wanted) in [
            (&[1, 2, 3][..], 3, (|_| Progress::Gone) as fn(usize) -> _, moving),
            (&[1, 2, 3], 2, |_| Progress::Kept, moving),
            (&[1, 3], 3, |_| Progress::Gone, moving),
            (&[1, 3], 1, |_| Progress::UnderWay, moving),
            (&[3, 1], 1, |_| Progress::Kept, settled(1)),
            (&[1, 2], 1, |_| Progress::Gone, settled(2)),
            (&[3, 2], 3, |_| Progress::Gone, settled(2)),
            (&[3], 3, |_| Progress::Gone, settled(3)),
        ] {
            let mut map = [moving];
            mend(&mut map, &servers(live), me, progress);
            assert_eq!(map, [wanted], "as {me} of {live:?}");
        }
    }

    #[test]
    fn shares_follow_memory_and_spare_the_drained() {
        let (mut map, mut servers) = ([Entry::default(); 120], servers(&[1, 2, 3, 4]));
        (servers[1].limit, servers[2].role) = (2, Role::Drained);
        mend(&mut map, &servers[..3], 1, |_| Progress::Gone);
        assert_eq!([1, 2, 3].map(|id| share(&map, id)), [40, 80, 0]);
        while let Some(giver) = givers(&map, &servers, 4).pop() {
            map.iter_mut().find(|entry| entry.owner == giver).unwrap().owner = 4;
        }
        assert_eq!([1, 2, 3, 4].map(|id| share(&map, id)), [30, 60, 0, 30]);
    }
}
