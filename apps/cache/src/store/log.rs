//! Where a partition's items lie: a queue of bytes that grows at its back and gives pages up at its
//! front. So memory that one partition frees can serve another, whatever the sizes of their items.
//!
//! The back returns to the lowest addresses once they are free, which bounds the page tables. If it
//! then meets the front, it goes on above everything. That makes at most three spans, which share no page.

use std::ops::Range;

use rustix::param::page_size;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Log {
    area: Range<usize>,
    /// The oldest first. Only a sole one can be empty.
    spans: Vec<Range<usize>>,
    len: usize,
}

fn page_below(at: usize) -> usize {
    at & !(page_size() - 1)
}

fn page_above(at: usize) -> usize {
    at.next_multiple_of(page_size())
}

impl Log {
    pub fn new(area: Range<usize>) -> Self {
        let empty = area.start..area.start;
        Self { spans: vec![empty], area, len: 0 }
    }

    pub fn is_sound(&self, area: &Range<usize>) -> bool {
        let is_inside = |it: &Range<usize>| area.start <= it.start && it.end <= area.end;
        self.area == *area
            && (1..=3).contains(&self.spans.len())
            && self.spans.iter().all(|span| span.start <= span.end && is_inside(span))
            && self.spans.iter().map(Range::len).sum::<usize>() == self.len
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// Up to this length the spans always find room.
    pub fn capacity(&self) -> usize {
        self.area.len() / 7 * 2
    }

    /// The oldest bytes that lie together.
    pub fn front(&self) -> Range<usize> {
        self.spans[0].clone()
    }

    /// The whole pages that it uses.
    pub fn pages(&self) -> impl Iterator<Item = Range<usize>> {
        self.spans.iter().map(|span| page_below(span.start)..page_above(span.end))
    }

    /// Adds `len` bytes at the back, and gives their offset.
    pub fn push(&mut self, len: usize) -> Option<usize> {
        if self.len + len > self.capacity() {
            return None;
        }
        let (front, back) = (self.front(), self.spans.last()?.clone());
        let room_below = page_below(front.start) - self.area.start;
        let at = if self.spans.len() == 1 && !front.is_empty() && room_below >= self.len + len {
            self.area.start
        } else if back.start < front.start && back.end + len > page_below(front.start) {
            page_above(front.end)
        } else {
            back.end
        };
        if at + len > self.area.end {
            return None;
        }
        match self.spans.last_mut() {
            Some(back) if back.end == at => back.end += len,
            _ => self.spans.push(at..at + len),
        }
        self.len += len;
        Some(at)
    }

    /// Drops the first `len` bytes of the [front](Self::front), and gives the pages that this frees.
    pub fn pop(&mut self, len: usize) -> Range<usize> {
        let front = self.front();
        let len = len.min(front.len());
        self.len -= len;
        if len < front.len() {
            self.spans[0].start += len;
            return page_below(front.start)..page_below(front.start + len);
        }
        self.spans.remove(0);
        if self.spans.is_empty() {
            self.spans.push(self.area.start..self.area.start);
        }
        page_below(front.start)..page_above(front.end)
    }
}
