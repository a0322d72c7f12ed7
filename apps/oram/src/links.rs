//! Whether a read of the region is hidden from its holder's CPU.

use std::time::{Duration, Instant};

use yonder::{LinkKind, Region};

/// Handles follow a move by themselves, and finding the links takes a call to the holder. So a yes
/// is trusted only for this many times as long as that call took, which bounds the cost at 5%.
const YES_LASTS_CALLS: u32 = 20;
const LONGEST_YES: Duration = Duration::from_millis(100);
/// A no is safe however old it is.
const NO_LASTS: Duration = Duration::from_secs(1);

/// The last answer, and when it runs out.
#[derive(Default)]
pub struct Links(Option<(bool, Instant)>);

impl Links {
    pub fn hide_reads(&mut self, region: &Region) -> bool {
        if region.is_mapped() {
            self.0 = None;
            return true;
        }
        if let Some((answer, _)) = self.0.filter(|(_, end)| Instant::now() < *end) {
            return answer;
        }
        let hides = |link| matches!(link, Some(LinkKind::Shm | LinkKind::Verbs));
        let start = Instant::now();
        let answer = region.placement().iter().all(|run| hides(run.link));
        let yes_lasts = LONGEST_YES.min(YES_LASTS_CALLS * start.elapsed());
        self.0 = Some((answer, Instant::now() + if answer { yes_lasts } else { NO_LASTS }));
        answer
    }
}
