//! The HTTP proxy for all that is not a model call. It never adds the model's credential.

mod policy;
mod relay;

use std::io;
use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::time::Duration;

use anyhow::Result;
use hyper::body::Incoming;
use hyper::{Method, Request, Response, StatusCode};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use url::{Host, Url};

pub(super) use self::policy::is_loopback;
use self::policy::{Address, Denial, EgressPolicy, ProxyTarget};
use self::relay::Way;
use super::network::{HostNetwork, Proxy, tls_advice};
use super::{Body, error_reply};
use doublecheck_core::types::{Environment, Hinted, Network};

#[cfg(fuzzing)]
pub use self::policy::{EgressPolicy as AllowedHosts, parse_host as parse_allowed_host};

/// Where only the proxy can look names up, the host's own question may get no answer at all.
const LOOKUP_DEADLINE_BEHIND_PROXY: Duration = Duration::from_secs(5);

/// Makes a guest's connections to the hosts that are allowed.
pub struct Egress(EgressPolicy);

/// Why a guest's request goes nowhere.
enum Failure {
    Denied(Denial),
    Unreachable(anyhow::Error),
}

impl Egress {
    /// Fails if an allowed host would need a proxy or certificates that cannot be used.
    pub fn new(network: Network, allow_hosts: &[String], env: &Environment) -> Result<Self> {
        let egress = Self(EgressPolicy::new(network, allow_hosts)?);
        if egress.is_open() {
            let host_network = HostNetwork::new(env);
            host_network.check_certificates()?;
            let any = (Host::Domain("any.invalid".into()), None);
            for (host, port) in egress.0.listed().chain(egress.is_public().then_some(any)) {
                proxy_for(&host_network, &host, port.unwrap_or(443), true)?;
            }
        }
        Ok(egress)
    }

    pub fn is_public(&self) -> bool {
        self.0.network == Network::Public
    }

    /// Whether a guest may reach any host at all.
    pub(super) fn is_open(&self) -> bool {
        self.is_public() || self.0.listed().next().is_some()
    }

    /// Whether `localhost` in a guest should mean the host's rather than its own.
    pub fn allows_loopback(&self) -> bool {
        self.0.allows_loopback()
    }

    /// Answers a proxy request. What it leaves running ends with `closed`, and `unreachable` is told
    /// why an allowed host was not reached.
    pub(super) async fn relay(
        &self,
        request: Request<Incoming>,
        network: &HostNetwork,
        closed: CancellationToken,
        unreachable: impl FnOnce(&str),
    ) -> Result<Response<Body>, Denial> {
        let tunnel = request.method() == Method::CONNECT;
        let host = request.uri().host().and_then(policy::parse_host);
        let Some(host) = host.filter(|_| tunnel || request.uri().scheme_str() == Some("http"))
        else {
            return Ok(error_reply(
                StatusCode::BAD_REQUEST,
                "the proxy takes CONNECT and http URLs",
            ));
        };
        let port = request
            .uri()
            .port_u16()
            .unwrap_or(if tunnel { 443 } else { 80 });
        self.0.judge_name(&host, port)?;
        let relayed = match self.way_to(&host, port, tunnel, network).await {
            Ok(way) => relay::relay(request, way, network, closed).await,
            Err(Failure::Unreachable(error)) => Err(error),
            Err(Failure::Denied(denial)) => return Err(denial),
        };
        Ok(relayed.unwrap_or_else(|error| {
            let advice = tls_advice(&error).map(|advice| format!("; {advice}"));
            let (cause, advice) = (Hinted::flatten(&error), advice.unwrap_or_default());
            let message = format!("cannot reach {host}: {cause}{advice}");
            unreachable(&message);
            error_reply(StatusCode::BAD_GATEWAY, &message)
        }))
    }

    async fn way_to(
        &self,
        host: &Host,
        port: u16,
        tunnel: bool,
        network: &HostNetwork,
    ) -> Result<Way, Failure> {
        let direct = |addresses: &[Address]| {
            let allowed = self.0.judge_addresses(host, port, addresses);
            let allowed = allowed.map_err(Failure::Denied)?.into_iter();
            Ok(Way::Direct(
                allowed.map(|ip| SocketAddr::new(ip, port)).collect(),
            ))
        };
        let proxy = proxy_for(network, host, port, tunnel).map_err(Failure::Unreachable)?;
        let Some(proxy) = proxy else {
            let addresses = resolve(host).await;
            return direct(&addresses.map_err(|error| Failure::Unreachable(error.into()))?);
        };
        let addresses = timeout(LOOKUP_DEADLINE_BEHIND_PROXY, resolve(host)).await;
        let addresses = addresses.ok().and_then(Result::ok).unwrap_or_default();
        let target = self.0.judge_behind_proxy(host, port, &addresses);
        Ok(match target.map_err(Failure::Denied)? {
            ProxyTarget::ThisMachine => direct(&addresses)?,
            ProxyTarget::AsAsked if tunnel => Way::Tunnel(proxy, host.clone(), port),
            ProxyTarget::AsAsked => Way::Forwarded(proxy, host.clone(), port),
            ProxyTarget::Address(address) => Way::Tunnel(proxy, address, port),
        })
    }
}

/// A tunnel is taken to be for TLS.
fn proxy_for(network: &HostNetwork, host: &Host, port: u16, tunnel: bool) -> Result<Option<Proxy>> {
    let scheme = if tunnel { "https" } else { "http" };
    network.proxy_for(&Url::parse(&format!("{scheme}://{host}:{port}"))?)
}

async fn resolve(host: &Host) -> io::Result<Vec<Address>> {
    let ips = match host {
        Host::Domain(name) => {
            let found = tokio::net::lookup_host((name.as_str(), 0)).await?;
            found.map(|address| address.ip()).collect()
        }
        Host::Ipv4(address) => vec![IpAddr::from(*address)],
        Host::Ipv6(address) => vec![IpAddr::from(*address)],
    };
    let address = |ip| Address {
        ip,
        is_own: is_own(ip),
    };
    Ok(ips.into_iter().map(address).collect())
}

/// Only an address of this machine can be bound. Nothing is sent.
fn is_own(address: IpAddr) -> bool {
    UdpSocket::bind((address.to_canonical(), 0)).is_ok()
}
