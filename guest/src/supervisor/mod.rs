//! The sandbox's first process. It locks the sandbox down, tunnels connections to the broker, and
//! runs what the host orders. When the stream closes it exits, and the kernel then kills everything
//! else in its PID namespace.

mod boot;
mod launch;
mod layer;
mod lockdown;
mod watch;

use std::ffi::OsString;
use std::os::fd::AsFd;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use tokio::io::{self, AsyncRead, AsyncWrite, AsyncWriteExt, ReadHalf, WriteHalf};
use tokio::net::unix::pipe;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;

use self::layer::Layer;
use crate::hidden::Hidden;
use crate::mux::{self, Channel, Opener};
use crate::wire::{self, Notice, Order, Stamp};
use crate::{layout, pod};

struct Host {
    orders: wire::Receiver<ReadHalf<Channel>, Order>,
    notices: wire::Sender<WriteHalf<Channel>, Notice>,
}

/// Where the stream comes from.
enum Source {
    Standard,
    Loader,
}

pub fn main(args: &[OsString]) -> ExitCode {
    let start = || {
        if let [uid, gid] = args {
            boot::enter(
                uid.to_string_lossy().parse()?,
                gid.to_string_lossy().parse()?,
            )?;
        }
        run(Source::Standard, !args.is_empty())
    };
    exit(start())
}

/// In a pod, which has a user of its own.
pub fn serve() -> ExitCode {
    exit(run(Source::Loader, true))
}

fn exit(result: Result<()>) -> ExitCode {
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("supervisor: {error:#}");
            ExitCode::FAILURE
        }
    }
}

/// `own_user` says whether the kernel counts this user's tasks in the sandbox alone.
fn run(source: Source, own_user: bool) -> Result<()> {
    // It kills every process that it can see, which is only right in a namespace of its own.
    ensure!(
        rustix::process::getpid().is_init(),
        "not the first process of a PID namespace"
    );
    std::env::set_current_dir(layout::SCRATCH).context("cannot enter scratch")?;
    lockdown::apply()?;
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    runtime.block_on(async {
        let address = layout::BROKER_URL.trim_start_matches("http://");
        let listener = TcpListener::bind(address)
            .await
            .context("cannot listen on loopback")?;
        match source {
            Source::Standard => attend(standard_streams()?, listener, own_user).await,
            Source::Loader => {
                let (stream, _lifeline) = pod::await_host().await?;
                attend(stream, listener, own_user).await
            }
        }
    })
}

async fn attend(
    mut stream: impl AsyncRead + AsyncWrite + Unpin,
    listener: TcpListener,
    own_user: bool,
) -> Result<()> {
    wire::greet(&mut stream).await?;
    let (opener, drive) = mux::guest_side(stream);
    tokio::select! {
        biased;
        () = drive => Ok(()),
        result = obey(opener, listener, own_user) => result,
    }
}

/// Standard input and output as one stream, without the threads that tokio's own would start.
fn standard_streams() -> Result<impl AsyncRead + AsyncWrite + Unpin> {
    let input = std::io::stdin().as_fd().try_clone_to_owned()?;
    let output = std::io::stdout().as_fd().try_clone_to_owned()?;
    rustix::io::ioctl_fionbio(&input, true)?;
    rustix::io::ioctl_fionbio(&output, true)?;
    // Unchecked, because a backend may give a socket or a serial port where others give a pipe.
    Ok(tokio::io::join(
        pipe::Receiver::from_owned_fd_unchecked(input)?,
        pipe::Sender::from_owned_fd_unchecked(output)?,
    ))
}

async fn obey(opener: Opener, listener: TcpListener, own_user: bool) -> Result<()> {
    let (reader, writer) = tokio::io::split(opener.open().await?);
    let mut host = Host {
        orders: wire::Receiver::new(reader),
        notices: wire::Sender::new(writer),
    };
    host.notices.send(&Notice::Ready).await?;
    tokio::spawn(tunnel(listener, opener));
    let mut layer = None;
    while let Ok(order) = host.orders.receive().await {
        match order {
            Order::Launch(order) => {
                let launch = launch::run(&order, own_user, layer.as_ref(), &mut host);
                tokio::time::timeout(order.limits.lifetime, launch)
                    .await
                    .context("the host never ended this sandbox")??;
            }
            Order::Describe(paths) => {
                host.notices
                    .send(&Notice::Described(paths.iter().map(Stamp::of).collect()))
                    .await?
            }
            Order::Confirm(hidden) => {
                let exposed = hidden.iter().position(Hidden::is_exposed);
                host.notices.send(&Notice::Exposed(exposed)).await?
            }
            Order::FillLayer(plan) => {
                let filled = Layer::prepare(plan).map(|filled| layer = Some(filled));
                host.notices.send(&done(filled)).await?
            }
            Order::ListChanges => {
                let layer = layer.as_ref().context("there is no layer");
                let mut changes = layer.and_then(Layer::changes);
                for (path, change) in changes.iter_mut().flat_map(std::mem::take) {
                    let changed = Notice::Changed(path.into(), change);
                    host.notices.send(&changed).await?;
                }
                host.notices.send(&done(changes.map(drop))).await?
            }
            // It crossed the notice that the program had already ended.
            Order::Stop => {}
        }
    }
    Ok(())
}

fn done(result: Result<()>) -> Notice {
    Notice::Done(result.map_err(|error| format!("{error:#}")))
}

async fn tunnel(listener: TcpListener, opener: Opener) -> Result<()> {
    let room = Arc::new(Semaphore::new(mux::MAX_CONNECTIONS));
    loop {
        let permit = room.clone().acquire_owned().await?;
        // A failed accept concerns that one connection.
        let Ok((connection, _)) = listener.accept().await else {
            continue;
        };
        let opener = opener.clone();
        tokio::spawn(async move {
            let _permit = permit;
            relay(connection, &opener).await
        });
    }
}

async fn relay(mut connection: TcpStream, opener: &Opener) -> io::Result<()> {
    // The host would never learn of a channel that stayed empty, and so never close it.
    if connection.peek(&mut [0]).await? == 0 {
        return Ok(());
    }
    // Streamed replies are many small writes, which must not wait for each other.
    connection.set_nodelay(true)?;
    let (mut from_agent, mut to_agent) = connection.split();
    let (mut from_host, mut to_host) = io::split(opener.open().await?);
    let send = async {
        io::copy(&mut from_agent, &mut to_host).await?;
        to_host.shutdown().await?;
        std::future::pending().await
    };
    tokio::select! {
        biased;
        ended = io::copy(&mut from_host, &mut to_agent) => ended?,
        failed = send => return failed,
    };
    // The host reads no more once it has closed, and the agent may finish sending before it reads.
    drop((from_host, to_host));
    to_agent.shutdown().await?;
    io::copy(&mut from_agent, &mut io::sink()).await.map(drop)
}
