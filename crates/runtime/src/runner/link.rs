//! The host's end of a sandbox's stream, from the handshake to the teardown.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use doublecheck_guest::mux::{self, Channel};
use doublecheck_guest::wire::{self, GreetingError, Notice, Order, Stamp};
use futures::future::BoxFuture;
use tokio::io::{ReadHalf, WriteHalf};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use crate::sandbox::{Backend, Guest, GuestSpec, SHARE_THE_TARGET, Stream};
use doublecheck_core::types::{hinted, text};

const START_DEADLINE: Duration = Duration::from_secs(120);
/// A layer may be a copy, and a machine may be emulated.
pub const LAYER_DEADLINE: Duration = Duration::from_secs(600);

/// A started guest, and the channels to it.
pub struct GuestConnection {
    pub channels: Channels,
    teardown: BoxFuture<'static, Option<anyhow::Error>>,
}

/// The parts of a guest's one stream.
pub struct Channels {
    pub orders: wire::Sender<WriteHalf<Channel>, Order>,
    pub notices: wire::Receiver<ReadHalf<Channel>, Notice>,
    /// The guest's connections to the broker.
    pub connections: mpsc::Receiver<Channel>,
    /// It owns the stream, which so closes with it.
    _driver: AbortOnDropHandle<()>,
}

impl GuestConnection {
    /// Starts a sandbox, and has it confirm that it sees nothing that should be hidden.
    pub async fn open(backend: &dyn Backend, spec: &GuestSpec) -> Result<Self> {
        let mut link = Self::start(backend, spec).await?;
        if let Some(layer) = &spec.view.private {
            let fill = Order::FillLayer(layer.plan.clone());
            let failure = match link.ask_within(LAYER_DEADLINE, fill).await {
                Some(Notice::Done(Ok(()))) => None,
                Some(Notice::Done(Err(why))) => Some(anyhow::anyhow!(text::one_line(&why, 600))),
                _ => Some(silent()),
            };
            if let Some(failure) = failure {
                return Err(link.close().await.unwrap_or(failure));
            }
        }
        let hidden = spec.view.hidden(&spec.logins);
        if hidden.is_empty() {
            return Ok(link);
        }
        let exposed = match link.ask(Order::Confirm(hidden.clone())).await {
            Some(Notice::Exposed(None)) => return Ok(link),
            Some(Notice::Exposed(Some(position))) => hidden.get(position),
            _ => None,
        };
        let said = link.close().await;
        let Some(exposed) = exposed else {
            return Err(said.unwrap_or_else(silent));
        };
        Err(hinted(
            format!(
                "`{}` should be hidden and is not, so no agent was started",
                Path::new(&exposed.path).display()
            ),
            "move it out of what agents are shown, or pick another sandbox with `--sandbox`",
        ))
    }

    /// Waits until the sandbox takes orders.
    async fn start(backend: &dyn Backend, spec: &GuestSpec) -> Result<Self> {
        let Guest { stream, teardown } = backend.start(spec).await?;
        let shaken = tokio::time::timeout(START_DEADLINE, shake_hands(stream)).await;
        match shaken
            .context("doublecheck's program in the sandbox did not answer")
            .flatten()
        {
            Ok(channels) => Ok(Self { channels, teardown }),
            Err(error) => Err(match (error.downcast_ref(), teardown.await) {
                (Some(GreetingError::Version(_)), _) => hinted(
                    error.to_string(),
                    "rebuild the guest's image from this version's Dockerfile.guest, or unset DOUBLECHECK_GUEST_IMAGE",
                ),
                (_, said) => said.unwrap_or(error),
            }),
        }
    }

    /// Also makes sure that the guest sees the host's files. An engine in a virtual machine or on
    /// another host may have an empty folder, or another checkout, at the same path.
    pub async fn open_first(backend: &dyn Backend, spec: &GuestSpec) -> Result<Self> {
        let mut link = Self::open(backend, spec).await?;
        let landmarks = &spec.view.landmarks;
        let place = |path: &String| {
            spec.view
                .place(path.as_ref())
                .to_string_lossy()
                .into_owned()
        };
        let places = landmarks.iter().map(place).collect();
        let answer = link.ask(Order::Describe(places)).await;
        // One that is being edited just now may differ.
        let agree = |theirs: &[Option<Stamp>]| {
            let same = landmarks
                .iter()
                .zip(theirs)
                .filter(|(path, theirs)| Stamp::of(path) == **theirs);
            same.count() * 2 > landmarks.len() || landmarks.is_empty()
        };
        let error = match answer {
            Some(Notice::Described(theirs)) if agree(&theirs) => return Ok(link),
            Some(_) => hinted(
                format!(
                    "it does not see the files that are in `{}`",
                    spec.view.target.display()
                ),
                SHARE_THE_TARGET,
            ),
            None => silent(),
        };
        Err(link.close().await.unwrap_or(error))
    }

    async fn ask(&mut self, order: Order) -> Option<Notice> {
        self.ask_within(START_DEADLINE, order).await
    }

    async fn ask_within(&mut self, deadline: Duration, order: Order) -> Option<Notice> {
        let ask = async {
            self.channels.orders.send(&order).await?;
            self.channels.notices.receive().await
        };
        tokio::time::timeout(deadline, ask).await.ok()?.ok()
    }

    /// Ends the sandbox, and gives what its backend had to say.
    pub async fn close(self) -> Option<anyhow::Error> {
        drop(self.channels);
        self.teardown.await
    }
}

fn silent() -> anyhow::Error {
    anyhow::anyhow!("doublecheck's program in the sandbox stopped answering")
}

async fn shake_hands(mut stream: Box<dyn Stream>) -> Result<Channels> {
    wire::expect_greeting(&mut stream).await?;
    let (mut connections, drive) = mux::host_side(stream);
    let _driver = AbortOnDropHandle::new(tokio::spawn(drive));
    let (reader, writer) = tokio::io::split(
        connections
            .recv()
            .await
            .context("doublecheck's program in the sandbox closed its connection")?,
    );
    let mut notices = wire::Receiver::new(reader);
    anyhow::ensure!(
        notices.receive().await? == Notice::Ready,
        "doublecheck's program in the sandbox sent an unexpected message"
    );
    Ok(Channels {
        orders: wire::Sender::new(writer),
        notices,
        connections,
        _driver,
    })
}
