//! `yonder bench serve`: the far end of the benchmarks of calls, messages and migration.

use std::{mem, slice, thread};

use anyhow::{Context, Result};
use signal_hook::iterator::Signals;
use yonder::{Buffer, Client, ErrorKind, Offer, Request, Service, ServiceOptions};

use super::{Tally, cpu_time, echo_name, sink_name, values, values_name};
use crate::bench::{migrate, pages, rig};
use crate::options::{AddressArgs, Location, NodeArgs};
use crate::{interrupt, output};

#[derive(Debug, clap::Args)]
pub struct ServeArgs {
    /// Serve from a client attached to the daemon, not from an embedded node beside it
    #[arg(long, conflicts_with_all = ["listen", "advertise"])]
    attached: bool,
    /// The echo's name, for a server that belongs to one benchmark
    #[arg(long, hide = true)]
    name: Option<String>,
    /// Another tenant that may call the echo
    #[arg(long, hide = true)]
    allow: Option<String>,
    #[command(flatten)]
    address: AddressArgs,
    #[command(flatten)]
    node: NodeArgs,
}

pub fn serve(args: &ServeArgs, location: &Location) -> Result<()> {
    let mut client = location.attach()?;
    let daemon = client.node_name().to_owned();
    if !args.attached {
        client = rig::embed(&location.dir(), Vec::new(), &args.node, &args.address)?;
    }
    let client = client.with_timeout(rig::TIMEOUT);
    let mut signals = Signals::new(interrupt::signals())?;
    let name = args.name.clone().unwrap_or_else(|| echo_name(&daemon));
    // Whoever finds the echo counts on the others.
    let (sink, values) = (client.serve(&sink_name(&name))?, client.serve(&values_name(&name))?);
    let segments = client.serve(&migrate::service_name(&name))?;
    let echo = client.serve_with(&ServiceOptions::named(&name).allow(args.allow.clone()))?;
    // It serves whether or not anybody reads its output.
    let _ = output::print(format_args!("ready for `yonder bench rpc|message --on {daemon}`"));

    let waiting = signals.handle();
    let until_closed = |run: &dyn Fn() -> yonder::Result<()>| {
        let end = run();
        waiting.close();
        end.or_else(
            |error| if error.kind() == ErrorKind::Interrupted { Ok(()) } else { Err(error) },
        )
    };
    thread::scope(|scope| {
        let threads = [
            scope.spawn(|| until_closed(&|| run_echo(&echo))),
            scope.spawn(|| until_closed(&|| Sink::new(&client).run(&sink))),
            scope.spawn(|| until_closed(&|| values::serve(&values))),
            scope.spawn(|| until_closed(&|| migrate::serve(&client, &segments))),
        ];
        signals.forever().next();
        [&echo, &sink, &values, &segments].into_iter().for_each(Service::interrupt);
        threads.into_iter().try_for_each(|thread| {
            thread.join().ok().context("the server panicked")?.context("cannot serve any longer")
        })
    })
}

fn run_echo(service: &Service) -> yonder::Result<()> {
    answer_all(service, |request| service.reply_and_receive(request, request.bytes()))
}

/// `answer` replies to one request, and returns the next.
pub(super) fn answer_all(
    service: &Service,
    answer: impl Fn(&Request) -> yonder::Result<Request>,
) -> yonder::Result<()> {
    let mut request = service.receive()?;
    loop {
        request = match answer(&request) {
            Ok(next) => next,
            Err(error) if error.kind() == ErrorKind::Interrupted => return Err(error),
            // If the service has failed and not just this reply, the receive says so again.
            Err(error) => {
                let _ = request.refuse(&error.to_string());
                service.receive()?
            }
        };
    }
}

struct Sink<'a> {
    client: &'a Client,
    window: Option<Buffer>,
    messages: u64,
}

impl<'a> Sink<'a> {
    fn new(client: &'a Client) -> Self {
        Self { client, window: None, messages: 0 }
    }

    fn run(&mut self, service: &Service) -> yonder::Result<()> {
        loop {
            let offer = service.receive_offer()?;
            let len = offer.lens().next();
            let handled = match len {
                Some(len) => self.take(offer, len),
                None => self.tally(offer),
            };
            // One benchmark's failure must not end the server for the next.
            if let Err(error) = handled {
                output::note(output::escape(&format!("the server dropped a request: {error:#}")));
            }
        }
    }

    fn take(&mut self, offer: Offer, len: usize) -> Result<()> {
        let window = self.window.take().filter(|window| window.len() == len);
        let window = window.map_or_else(|| self.client.buffer(len), Ok)?;
        let pulled = offer.pull_into_ranges(window, slice::from_ref(&(0..len)));
        self.window = Some(pulled.map_err(yonder::Error::from)?.1);
        self.messages += 1;
        Ok(())
    }

    /// Also gives up the window, so that the next benchmark's starts as zeros.
    fn tally(&mut self, offer: Offer) -> Result<()> {
        let intact = self.window.take().is_some_and(|window| pages::is_pattern(&window));
        let tally = Tally { messages: mem::take(&mut self.messages), intact, cpu_time: cpu_time() };
        Ok(offer.pull()?.reply(&serde_json::to_vec(&tally)?)?)
    }
}
