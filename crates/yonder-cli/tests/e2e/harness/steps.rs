//! Seeing, and stopping at, the steps that a protocol logs after each round trip.

use std::fmt::Debug;

use tracing::field::Field;
use tracing::{Event, Metadata, Subscriber};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

struct Steps<F>(F);

/// A subscriber that runs `on_step` on the thread that has taken a step, with the step's name.
pub fn subscriber(on_step: impl Fn(&str) + Send + Sync + 'static) -> impl Subscriber + Send + Sync {
    tracing_subscriber::registry().with(Steps(on_step))
}

impl<S: Subscriber, F: Fn(&str) + 'static> Layer<S> for Steps<F> {
    fn enabled(&self, metadata: &Metadata, _: Context<S>) -> bool {
        metadata.target().ends_with("::step")
    }

    fn on_event(&self, event: &Event, _: Context<S>) {
        event.record(&mut |_: &Field, name: &dyn Debug| {
            self.0(format!("{name:?}").trim_matches('"'))
        });
    }
}
