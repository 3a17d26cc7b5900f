//! What host and supervisor say to each other.
//!
//! The supervisor writes one greeting line, and from then on the stream is multiplexed. Only the
//! supervisor opens channels: the first carries [`Order`]s and [`Notice`]s, and each later one is a
//! TCP connection that something in the sandbox made to the broker.

use std::ffi::OsString;
use std::io;
use std::marker::PhantomData;
use std::path::Path;
use std::time::Duration;

use futures::{SinkExt, StreamExt};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio_util::codec::{FramedRead, FramedWrite, LengthDelimitedCodec};

use crate::hidden::Hidden;
use crate::layer::{Change, LayerPlan};

/// Raised with any change to the messages below or to [`crate::layout`].
pub const VERSION: u32 = 4;

/// The largest file that the supervisor sends back.
pub const MAX_FILE_BYTES: usize = 4 << 20;

const GREETING: &str = "doublecheck-guest ";
const MAX_GREETING_BYTES: usize = 200;

/// A message with a bound on its encoded size, which the reader enforces before it allocates.
pub trait Message: Serialize + DeserializeOwned {
    const MAX_BYTES: usize;
}

/// From the host to the supervisor.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Order {
    /// Runs a program. Scratch lasts from one launch to the next; processes do not.
    Launch(Launch),
    /// Kills the running program and all that it started.
    Stop,
    /// Asks what is at these paths, between launches.
    Describe(Vec<String>),
    /// Asks whether all of these are hidden, before the first launch.
    Confirm(Vec<Hidden>),
    /// Fills the private layer that the backend has mounted, before the first launch.
    FillLayer(LayerPlan),
    /// Asks what has changed in that layer, between launches.
    ListChanges,
}

impl Message for Order {
    const MAX_BYTES: usize = 256 << 20;
}

/// The program that the supervisor is to run, and the files to give and collect.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Launch {
    /// Written before the program starts. A relative path is in scratch.
    pub files: Vec<(String, Vec<u8>)>,
    pub argv: Vec<String>,
    /// The program's whole environment.
    pub env: Vec<(String, String)>,
    /// The file in scratch that is the program's standard input.
    pub stdin: String,
    /// The files in scratch to send back once the program has ended.
    pub collect: Vec<String>,
    pub limits: Limits,
}

/// What a guest may use.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Limits {
    pub memory_bytes: u64,
    /// Processes and threads together.
    pub tasks: u64,
    /// The supervisor exits after this long, in case a dead host's stream never closes.
    pub lifetime: Duration,
}

/// From the supervisor to the host, which trusts none of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Notice {
    /// The sandbox is locked down and takes orders.
    Ready,
    Stdout(Vec<u8>),
    Stderr(Vec<u8>),
    /// One of [`Launch::collect`]. A file that does not exist gets no notice.
    File {
        name: String,
        /// The bytes, or why they were not read.
        content: Result<Vec<u8>, String>,
    },
    /// The last notice of a launch. No process of it is left.
    Ended(Ending),
    Described(Vec<Option<Stamp>>),
    /// The position of the first of [`Order::Confirm`] that is not hidden.
    Exposed(Option<usize>),
    /// At this path in the target.
    Changed(OsString, Change),
    /// The last notice for [`Order::FillLayer`] or [`Order::ListChanges`], with why it failed if it did.
    Done(Result<(), String>),
}

/// Enough to tell a file from another checkout's copy of it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stamp {
    bytes: u64,
    /// In whole seconds, which every way of sharing files keeps.
    modified: u64,
}

impl Stamp {
    pub fn of(path: impl AsRef<Path>) -> Option<Self> {
        let file = std::fs::symlink_metadata(path).ok()?;
        let modified = file
            .modified()
            .ok()?
            .duration_since(std::time::UNIX_EPOCH)
            .unwrap_or_default();
        Some(Self {
            bytes: file.len(),
            modified: modified.as_secs(),
        })
    }
}

impl Message for Notice {
    const MAX_BYTES: usize = MAX_FILE_BYTES + 8192;
}

/// How a guest's program ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Ending {
    Exited(i32),
    Signalled(i32),
    /// By [`Order::Stop`].
    Stopped,
    OutOfMemory,
    TooManyTasks,
    /// This writable directory filled up.
    DiskFull(String),
    NotStarted(String),
}

/// Why what answered is not a supervisor of this version.
#[derive(Debug, thiserror::Error)]
pub enum GreetingError {
    #[error("the supervisor did not start")]
    Silent,
    #[error("the sandbox said {0:?} where the supervisor's greeting was due")]
    Garbled(String),
    #[error("the guest speaks protocol {0} and this doublecheck speaks {VERSION}")]
    Version(u32),
}

pub async fn greet(stream: &mut (impl AsyncWrite + Unpin)) -> io::Result<()> {
    let line = format!("{GREETING}{VERSION}\n");
    stream.write_all(line.as_bytes()).await?;
    stream.flush().await
}

/// Reads the greeting and not one byte more.
pub async fn expect_greeting(stream: &mut (impl AsyncRead + Unpin)) -> Result<(), GreetingError> {
    let mut line = Vec::new();
    while line.len() < MAX_GREETING_BYTES {
        match stream.read_u8().await {
            Ok(b'\n') => break,
            Ok(byte) => line.push(byte),
            Err(_) if line.is_empty() => return Err(GreetingError::Silent),
            Err(_) => break,
        }
    }
    let line = String::from_utf8_lossy(&line);
    match line.strip_prefix(GREETING).map(str::parse) {
        Some(Ok(VERSION)) => Ok(()),
        Some(Ok(other)) => Err(GreetingError::Version(other)),
        _ => Err(GreetingError::Garbled(line.into_owned())),
    }
}

fn codec<M: Message>() -> LengthDelimitedCodec {
    LengthDelimitedCodec::builder()
        .max_frame_length(M::MAX_BYTES)
        .new_codec()
}

/// Writes messages to a channel.
pub struct Sender<W, M>(FramedWrite<W, LengthDelimitedCodec>, PhantomData<M>);

impl<W: AsyncWrite + Unpin, M: Message> Sender<W, M> {
    pub fn new(writer: W) -> Self {
        Self(FramedWrite::new(writer, codec::<M>()), PhantomData)
    }

    pub async fn send(&mut self, message: &M) -> io::Result<()> {
        let frame = postcard::to_stdvec(message).map_err(io::Error::other)?;
        self.0.send(bytes::Bytes::from(frame)).await
    }
}

/// Reads messages from a channel.
pub struct Receiver<R, M>(FramedRead<R, LengthDelimitedCodec>, PhantomData<M>);

impl<R: AsyncRead + Unpin, M: Message> Receiver<R, M> {
    pub fn new(reader: R) -> Self {
        Self(FramedRead::new(reader, codec::<M>()), PhantomData)
    }

    /// The next message. A closed stream is `UnexpectedEof`. Safe to cancel.
    pub async fn receive(&mut self) -> io::Result<M> {
        let frame = self.0.next().await.ok_or(io::ErrorKind::UnexpectedEof)??;
        postcard::from_bytes(&frame)
            .map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn block_on<T>(future: impl Future<Output = T>) -> T {
        let runtime = tokio::runtime::Builder::new_current_thread().build();
        runtime.unwrap().block_on(future)
    }

    fn notice() -> impl Strategy<Value = Notice> {
        prop_oneof![
            any::<Vec<u8>>().prop_map(Notice::Stdout),
            any::<(String, Result<Vec<u8>, String>)>()
                .prop_map(|(name, content)| Notice::File { name, content }),
            any::<i32>().prop_map(|code| Notice::Ended(Ending::Exited(code))),
        ]
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, ..Default::default() })]

        #[test]
        fn notices_survive_any_chunking(sent in prop::collection::vec(notice(), 0..8), chunk in 1..64usize) {
            let (near, far) = tokio::io::duplex(chunk);
            let send = async {
                let mut sender = Sender::new(near);
                for notice in &sent {
                    sender.send(notice).await.unwrap();
                }
            };
            let receive = async {
                let mut receiver = Receiver::<_, Notice>::new(far);
                let mut got = Vec::new();
                while let Ok(notice) = receiver.receive().await {
                    got.push(notice);
                }
                got
            };
            let ((), got) = block_on(futures::future::join(send, receive));
            prop_assert_eq!(got, sent);
        }

        #[test]
        fn a_cut_frame_is_never_a_notice(notice in notice(), cut in 1..5usize) {
            let mut bytes = Vec::new();
            block_on(Sender::new(&mut bytes).send(&notice)).unwrap();
            let cut = &bytes[..bytes.len() - cut];
            prop_assert!(block_on(Receiver::<_, Notice>::new(cut).receive()).is_err());
        }
    }

    #[test]
    fn an_oversized_frame_is_refused_from_its_length_alone() {
        let header = (Notice::MAX_BYTES as u32 + 1).to_be_bytes();
        let error = block_on(Receiver::<_, Notice>::new(&header[..]).receive()).unwrap_err();
        assert_eq!(error.kind(), io::ErrorKind::InvalidData);
    }

    #[test]
    fn only_this_versions_greeting_is_accepted() {
        let hear = |mut bytes: &[u8]| block_on(expect_greeting(&mut bytes));
        let mut ours = Vec::new();
        block_on(greet(&mut ours)).unwrap();
        assert!(hear(&ours).is_ok());
        assert!(matches!(
            hear(b"doublecheck-guest 999\n"),
            Err(GreetingError::Version(999))
        ));
        assert!(matches!(hear(b""), Err(GreetingError::Silent)));
        assert!(matches!(
            hear(&[b'x'; 4096]),
            Err(GreetingError::Garbled(_))
        ));
    }
}
