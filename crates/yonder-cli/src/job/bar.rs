//! A job's progress, which is drawn only if standard error is a terminal.

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use yonder_workers::Progress;

#[derive(Default)]
pub struct Bar {
    stage: String,
    bar: Option<ProgressBar>,
}

impl Bar {
    pub fn show(&mut self, progress: &Progress) {
        if progress.stage != self.stage {
            self.stage.clone_from(&progress.stage);
            // The old one must clear its line first.
            self.bar = None;
            self.bar = (!self.stage.is_empty()).then(|| bar_for(progress));
        }
        if let Some(bar) = &self.bar {
            bar.set_position(progress.done.min(progress.total.unwrap_or(u64::MAX)));
        }
    }
}

fn bar_for(progress: &Progress) -> ProgressBar {
    let template = match (progress.unit == "bytes", progress.total) {
        (true, Some(_)) => "{prefix} {wide_bar} {bytes} of {total_bytes}, {eta} left",
        (true, None) => "{prefix} {bytes}, {bytes_per_sec}",
        (false, Some(_)) => "{prefix} {wide_bar} {human_pos} of {human_len} {msg}, {eta} left",
        (false, None) => "{prefix} {human_pos} {msg}, {elapsed}",
    };
    let style = ProgressStyle::with_template(template).expect("the templates are well formed");
    let bar = progress.total.map_or_else(ProgressBar::no_length, ProgressBar::new);
    let bar = bar.with_style(style).with_finish(ProgressFinish::AndClear);
    bar.with_prefix(progress.stage.clone()).with_message(progress.unit.clone())
}
