//! Which moves even out the load. It does no I/O.

/// A server counts as overloaded from this multiple of the mean on...
const TRIGGER: f64 = 1.15;
/// ...and then sheds down to this one. The gap keeps partitions from going to and fro.
const GOAL: f64 = 1.03;

#[derive(Debug, Clone, Copy)]
pub struct Piece {
    pub number: usize,
    pub server: usize,
    /// A count of recent requests.
    pub load: f64,
    pub may_move: bool,
}

/// Pairs of a partition and the server that it should go to. The servers are `0..servers`.
pub fn plan(mut pieces: Vec<Piece>, servers: usize) -> Vec<(usize, usize)> {
    let mut loads = vec![0.0; servers];
    pieces.iter().for_each(|piece| loads[piece.server] += piece.load);
    let total: f64 = loads.iter().sum();
    let mean = total / servers as f64;
    // Counts of random requests differ by about their square root anyway.
    let is_overloaded = |load: &f64| *load > mean * TRIGGER + 3.0 * mean.sqrt();
    let mut overloaded: Vec<_> = (0..servers).filter(|&it| is_overloaded(&loads[it])).collect();
    let (mut moves, least_gain) = (vec![], total / pieces.len() as f64 / 4.0);
    let by_load = |loads: &[f64], a: &usize, b: &usize| loads[*a].total_cmp(&loads[*b]);
    while let Some(hot) = overloaded.iter().copied().max_by(|a, b| by_load(&loads, a, b)) {
        let cold = (0..servers).min_by(|a, b| by_load(&loads, a, b)).unwrap_or(hot);
        // By how much the busier of the two gets less busy.
        let gain = |piece: &Piece| piece.load.min(loads[hot] - loads[cold] - piece.load);
        let movable = pieces.iter_mut().filter(|piece| piece.server == hot && piece.may_move);
        let best = movable.max_by(|a, b| gain(a).total_cmp(&gain(b)));
        match best.filter(|best| loads[hot] > mean * GOAL && gain(best) > least_gain) {
            Some(best) => {
                (loads[hot], loads[cold]) = (loads[hot] - best.load, loads[cold] + best.load);
                (best.server, best.may_move) = (cold, false);
                moves.push((best.number, cold));
            }
            None => overloaded.retain(|&server| server != hot),
        }
    }
    moves
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Plans 200 times on counts that vary by a tenth, and gives the moves of each and the last shares.
    fn settle(weights: &[f64], mut owners: Vec<usize>) -> (Vec<usize>, [f64; 4]) {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut round = || {
            let mut piece = |(number, weight): (usize, &f64)| {
                let load = weight * 10_000.0 * (0.9 + rng.f64() / 5.0);
                Piece { number, server: owners[number], load, may_move: true }
            };
            let moves = plan(weights.iter().enumerate().map(&mut piece).collect(), 4);
            moves.iter().for_each(|&(number, to)| owners[number] = to);
            moves.len()
        };
        let (moves, mut shares) = ((0..200).map(|_| round()).collect(), [0.0; 4]);
        let total: f64 = weights.iter().sum();
        owners.iter().zip(weights).for_each(|(&owner, weight)| shares[owner] += weight / total);
        (moves, shares)
    }

    #[test]
    fn skew_is_mended_with_few_moves_and_then_all_rests() {
        let weights: Vec<_> = (1..=128).map(|rank| 1.0 / f64::from(rank)).collect();
        let (moves, shares) = settle(&weights, (0..128).map(|number| number / 32).collect());
        assert!((1..20).contains(&moves[0]) && moves[3..].iter().sum::<usize>() == 0, "{moves:?}");
        assert!(shares.iter().all(|&share| share < 0.25 * TRIGGER), "{shares:?}");
    }

    #[test]
    fn a_partition_that_outweighs_all_others_is_not_passed_round() {
        let weights: Vec<_> =
            (0..128).map(|number| if number == 0 { 500.0 } else { 1.0 }).collect();
        let (moves, shares) = settle(&weights, (0..128).map(|number| number % 4).collect());
        assert!(moves[0] <= 32 && moves[2..].iter().sum::<usize>() == 0, "{moves:?}");
        assert!(shares.iter().all(|&share| share < 0.85), "{shares:?}");
    }

    #[test]
    fn an_even_load_moves_nothing() {
        let (moves, _) = settle(&[1.0; 128], (0..128).map(|number| number % 4).collect());
        assert_eq!(moves.iter().sum::<usize>(), 0);
    }
}
