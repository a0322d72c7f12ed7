//! Telling scans from single touches, and choosing what to read ahead of them.

use std::ops::Range;

use crate::layout::Layout;

/// So many scans are followed at once.
const SCANS: usize = 8;
const FIRST_WINDOW: usize = 64 << 10;
const LARGEST_WINDOW: usize = 1 << 20;

/// All sizes are in pages.
pub struct Scans {
    scans: Vec<Scan>,
    first: usize,
    largest: usize,
    end: usize,
}

/// A touch, or several that have followed each other upwards.
struct Scan {
    /// The pages that were last chosen for it.
    window: Range<usize>,
    /// A page that is left missing, so that its touch tells how far the scan has come.
    marker: usize,
}

impl Scans {
    pub fn new(layout: &Layout, capacity: usize) -> Self {
        let largest = (LARGEST_WINDOW / layout.page).min(capacity / SCANS);
        Self {
            scans: vec![],
            first: (FIRST_WINDOW / layout.page).max(2),
            largest,
            end: layout.pages(),
        }
    }

    /// The pages to read because of a touch, which may be of one that `is_coming` already.
    pub fn follow(&mut self, page: usize, is_coming: bool) -> [Range<usize>; 2] {
        let continues = |it: &Scan| (it.marker..it.window.end + it.window.len()).contains(&page);
        let mut wanted = [0..0, 0..0];
        let Some(at) = self.scans.iter().position(continues) else {
            if !is_coming {
                self.add(Scan { window: page..page + 1, marker: page + 1 });
            }
            return wanted;
        };
        let mut window = self.scans.remove(at).window;
        if page >= window.end {
            window = self.after(&window);
            wanted[0] = window.clone();
        }
        let mut marker = window.end;
        // Two touches in a row may be chance, so only a third has the next window read as well.
        if window.len() > self.first {
            window = self.after(&window);
            (marker, wanted[1]) = (window.start, window.end.min(window.start + 1)..window.end);
        }
        self.add(Scan { window, marker });
        wanted
    }

    /// The window that follows, which is larger.
    fn after(&self, window: &Range<usize>) -> Range<usize> {
        let len = (window.len() * 4).max(self.first).min(self.largest);
        window.end..self.end.min(window.end + len)
    }

    fn add(&mut self, scan: Scan) {
        if self.scans.len() == SCANS {
            // Single touches make way for each other first, unless the scans have most of the room.
            let is_single = |scan: &Scan| scan.window.len() == 1;
            let are_many = self.scans.iter().filter(|it| is_single(it)).count() > SCANS / 4;
            self.scans
                .remove(self.scans.iter().position(|it| is_single(it) == are_many).unwrap_or(0));
        }
        self.scans.push(scan);
    }
}
