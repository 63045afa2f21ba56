//! `tidegate gateway`

use std::ffi::OsString;
use std::io::{ErrorKind, Read};
use std::net::TcpListener;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::Child;

use anyhow::Context as _;
use rustix::process::{Pid, Signal};
use tidegate::{Amount, Gate, Grouped, Ledger, LedgerError, Limits, Settings};
use tidegate_gateway::{Totals, Upstream, Wrapped};
use tidegate_hosts::Redirect;

use crate::context::Context;
use crate::output;

/// What ends a gateway that listens, and what a wrapped command is told of.
const STOPS: [Signal; 4] = [Signal::TERM, Signal::INT, Signal::HUP, Signal::QUIT];

#[derive(clap::Args)]
pub struct Gateway {
    /// The model API, to which each request's path is added. Without it, a command's requests go where they would have
    #[arg(long, value_name = "URL")]
    upstream: Option<String>,
    /// Serve at this address until stopped, in place of a command. A port alone is on loopback, and 0 picks one
    #[arg(long, value_name = "ADDRESS", requires = "upstream", conflicts_with = "command")]
    listen: Option<String>,
    /// The agent's program and its arguments
    #[arg(required_unless_present = "listen", trailing_var_arg = true)]
    command: Vec<OsString>,
}

impl Gateway {
    pub fn execute(self, context: &Context) -> anyhow::Result<u8> {
        let upstream = self.upstream.as_deref().map(Upstream::at).transpose()?;
        if self.upstream.as_ref().is_some_and(|url| url.trim_end().trim_end_matches('/').ends_with("/v1")) {
            output::complain(
                "--upstream ends in /v1, and each request's path is added to it: a client that sends /v1 too reaches /v1/v1",
            );
        }
        match self.listen.as_deref().zip(upstream) {
            Some((address, upstream)) => {
                let settings = context.settings()?;
                listen(address, gateway(settings.limits(Limits::default(), None), settings, upstream)?)
            }
            None => self.wrap(context),
        }
    }

    fn wrap(&self, context: &Context) -> anyhow::Result<u8> {
        let (settings, limits) = super::agent::accounts::hidden_from_commands(context)?;
        let listener = TcpListener::bind("127.0.0.1:0").context("cannot listen on loopback")?;
        let redirect = Redirect::new(&self.command, &base_url(&listener)?, self.upstream.as_deref())?;
        redirect.cautions().iter().for_each(|caution| output::complain(caution));
        let upstreams = redirect.upstreams();
        let upstream = Upstream::by(move |target, headers| {
            Ok(upstreams.url_for(target, |name| Some(headers.get(name)?.to_str().ok()?.to_owned()))?)
        });
        let wrapped = Wrapped::new(tidegate_hosts::own_command(), redirect.host().map(|host| host.name()));
        let (run, budget) = (wrapped.run.clone(), Amount::budget_of(&limits));
        let serving = gateway(limits, settings, upstream)?.wrapping(wrapped).serve(listener)?;

        let signals = Signals::catch(STOPS.into_iter().chain([Signal::CHILD]))?;
        // Its `tidegate recall` must look where we save.
        let code = match redirect
            .command()
            .envs(context.flag("store").map(|store| ("TIDEGATE_STORE", store)))
            .spawn()
        {
            Ok(child) => wait(child, signals)?,
            Err(error) => {
                output::complain(&format!("cannot run {}: {error}", self.command[0].display()));
                return Ok(if error.kind() == ErrorKind::NotFound { 127 } else { 126 });
            }
        };
        output::complain(&summary(&serving.stop(), budget, &run));
        Ok(code)
    }
}

fn gateway(
    limits: Limits,
    settings: Settings,
    upstream: Upstream,
) -> anyhow::Result<tidegate_gateway::Gateway> {
    // It still serves requests without tools.
    if let Err(error @ LedgerError::BudgetTooSmall { .. }) =
        Ledger::new(&Limits { context_window: None, ..limits.clone() }, "")
    {
        output::complain(&format!("{error}. Any request that offers tools will get status 402"));
    }
    let gate = Gate::new(limits.clone());
    let open = move || tidegate_accounts::open(&limits);
    let gateway = tidegate_gateway::Gateway::new(gate, upstream, open)?.settings(settings);
    if let Err(error) = gateway.check() {
        output::complain(&format!("{error}. While that lasts, a request under a budget gets status 503"));
    }
    Ok(gateway)
}

fn base_url(listener: &TcpListener) -> anyhow::Result<String> {
    Ok(format!("http://{}", listener.local_addr()?))
}

fn listen(address: &str, gateway: tidegate_gateway::Gateway) -> anyhow::Result<u8> {
    let listener = match address.trim().trim_start_matches(':').parse::<u16>() {
        Ok(port) => TcpListener::bind(("127.0.0.1", port)),
        Err(_) => TcpListener::bind(address.trim()),
    };
    let listener = listener.with_context(|| format!("cannot listen on `{address}`"))?;
    // The standard library's queue of 128 is too short for a burst of connections. The system may cap this one.
    rustix::net::listen(&listener, i32::MAX)?;
    let (url, mut signals) = (base_url(&listener)?, Signals::catch(STOPS)?);
    let serving = gateway.serve(listener)?;
    output::print(&format!("{url}\n"))?;
    signals.next()?;
    // A second signal does not wait. The leases of what it breaks off are charged when they end.
    std::thread::spawn(move || signals.next().map(|signal| std::process::exit(128 + signal.as_raw())));
    serving.drain();
    Ok(0)
}

/// Signals as they arrive, each through a socket of its own.
struct Signals(Vec<(Signal, UnixStream)>);

impl Signals {
    fn catch(signals: impl IntoIterator<Item = Signal>) -> std::io::Result<Self> {
        let catch = |signal: Signal| {
            let (ours, handlers) = UnixStream::pair()?;
            signal_hook::low_level::pipe::register(signal.as_raw(), handlers).map(|_| (signal, ours))
        };
        let heeded = signals.into_iter().filter(|signal| !tidegate::is_ignored(signal.as_raw()));
        heeded.map(catch).collect::<Result<_, _>>().map(Self)
    }

    fn next(&mut self) -> std::io::Result<Signal> {
        use rustix::event::{PollFd, PollFlags, poll};
        let mut sockets: Vec<_> =
            self.0.iter().map(|(_, socket)| PollFd::new(socket, PollFlags::IN)).collect();
        rustix::io::retry_on_intr(|| poll(&mut sockets, None))?;
        let ready = sockets.iter().position(|socket| !socket.revents().is_empty()).unwrap_or_default();
        let (signal, socket) = &mut self.0[ready];
        socket.read_exact(&mut [0]).map(|()| *signal)
    }
}

/// Passes signals on until the command ends, and gives its exit code.
fn wait(mut child: Child, mut signals: Signals) -> anyhow::Result<u8> {
    loop {
        if let Some(status) = child.try_wait()? {
            return Ok(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8);
        }
        match signals.next()? {
            Signal::CHILD => (),
            // The terminal has sent it to the command too, and a host takes a second one for an order to quit.
            Signal::INT | Signal::QUIT if is_in_foreground() => (),
            signal => drop(rustix::process::kill_process(Pid::from_child(&child), signal)),
        }
    }
}

fn is_in_foreground() -> bool {
    let terminal = std::fs::File::open("/dev/tty");
    terminal.is_ok_and(|terminal| rustix::termios::tcgetpgrp(terminal) == Ok(rustix::process::getpgrp()))
}

fn summary(totals: &Totals, budget: Option<Amount>, run: &str) -> String {
    if totals.requests == 0 {
        return "the command sent no request to a model through the gateway, so no budget was kept. If it did reach one, \
                it takes its base URL from somewhere else: see docs/gateway.md"
            .to_owned();
    }
    let (tokens, cost) = (totals.charged, totals.cost.unwrap_or_default());
    let spent = match budget {
        Some(Amount::Tokens(budget)) => format!("{tokens} of {budget} tokens"),
        _ => format!("{tokens} tokens"),
    };
    let cost = match budget {
        Some(Amount::Usd(budget)) => format!(" ({cost} of {budget})"),
        _ => totals.cost.map(|cost| format!(" ({cost})")).unwrap_or_default(),
    };
    let counts = [
        (totals.agents, "agent", ""),
        (totals.cut, "result", " cut"),
        (totals.warnings, "warning", ""),
        (totals.reports, "final report", ""),
        (totals.refused, "request", " refused"),
        (totals.failed, "request", " failed"),
        (totals.changes, "change", " of history"),
    ];
    let counts = counts.iter().filter(|count| count.0 > 0);
    let counts: String =
        counts.map(|(count, noun, rest)| format!(", {}{rest}", Grouped(*count).of(noun))).collect();
    let requests = Grouped(totals.requests).of("request");
    format!("spent {spent}{cost} in {requests}{counts}. More: tidegate report --run {run}")
}
