//! Which hosts a sandbox may reach, as pure functions. A name is judged before it is looked up,
//! since a lookup alone can carry data out; then each address is judged, since a name can point
//! anywhere.

use std::net::{IpAddr, Ipv4Addr};
use std::sync::LazyLock;

use anyhow::Result;
use ipnet::IpNet;
use url::Host;

use doublecheck_core::types::{Network, hinted};

fn networks(list: &[&str]) -> Vec<IpNet> {
    list.iter()
        .map(|network| network.parse().expect("a literal network"))
        .collect()
}

/// Link-local and cloud metadata addresses, and those that are no single host. No flag opens them.
static NEVER: LazyLock<Vec<IpNet>> = LazyLock::new(|| {
    networks(&[
        "0.0.0.0/8",
        "169.254.0.0/16",
        "224.0.0.0/3",
        "100.100.100.200/32",
        "168.63.129.16/32",
        "192.0.0.0/24",
        "::/128",
        "fe80::/10",
        "ff00::/8",
        "fd00:ec2::/32",
        "fd20:ce::/32",
    ])
});

/// Reached only when the address itself is allowed.
static INTERNAL: LazyLock<Vec<IpNet>> = LazyLock::new(|| {
    networks(&[
        "127.0.0.0/8",
        "10.0.0.0/8",
        "172.16.0.0/12",
        "192.168.0.0/16",
        "100.64.0.0/10",
        "198.18.0.0/15",
        "192.0.2.0/24",
        "198.51.100.0/24",
        "203.0.113.0/24",
        "2001::/32",
        "2001:db8::/32",
    ])
});

/// Names for a machine itself or its cloud's metadata, which to a proxy would mean the proxy's own.
const NEVER_BY_PROXY: [&str; 7] = [
    "localhost",
    "localdomain",
    "metadata",
    "metadata.goog",
    "metadata.google.internal",
    "instance-data",
    "instance-data.ec2.internal",
];

/// An address that a host has.
#[derive(Clone, Copy, Debug)]
pub struct Address {
    pub ip: IpAddr,
    /// It is one of this machine's.
    pub is_own: bool,
}

/// What the network's proxy is asked for.
#[derive(Debug, PartialEq, Eq)]
pub enum ProxyTarget {
    /// Nothing, since it would reach its own machine.
    ThisMachine,
    /// The host as the guest wrote it. The proxy looks a name up.
    AsAsked,
    /// The address that was judged.
    Address(Host),
}

/// Which hosts a guest may reach.
#[derive(Clone, Debug)]
pub struct EgressPolicy {
    pub network: Network,
    rules: Vec<Rule>,
}

#[derive(Clone, Debug)]
struct Rule {
    host: Host,
    /// Written `*.example.com`.
    subdomains: bool,
    port: Option<u16>,
}

/// A host that was refused, and why.
#[derive(Debug, thiserror::Error)]
#[error("{host} is not allowed: {why}")]
pub struct Denial {
    /// With its port, unless that is 80 or 443.
    pub host: String,
    why: String,
}

impl Rule {
    fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        let bracketed = text
            .parse::<std::net::Ipv6Addr>()
            .ok()
            .map(|address| format!("[{address}]"));
        let text = bracketed.as_deref().unwrap_or(text);
        let (name, port) = match text.rsplit_once(':') {
            Some((name, port)) if !text.ends_with(']') => (name, Some(port.parse().ok()?)),
            _ => (text, None),
        };
        let parent = name.strip_prefix("*.");
        let host = parse_host(parent.unwrap_or(name))?;
        // `*.com` is too wide to be meant.
        let narrow = parent.is_none() || matches!(&host, Host::Domain(name) if name.contains('.'));
        narrow.then_some(Self {
            host,
            subdomains: parent.is_some(),
            port,
        })
    }

    fn covers(&self, host: &Host, port: u16) -> bool {
        let named = match (&self.host, host) {
            (Host::Domain(parent), Host::Domain(name)) if self.subdomains => {
                name.ends_with(&format!(".{parent}"))
            }
            (ours, host) => ours == host,
        };
        named && self.port.is_none_or(|ours| ours == port)
    }
}

/// Lower-cases a name, and reads every spelling of an address as that address.
pub fn parse_host(text: &str) -> Option<Host> {
    let host = Host::parse(text.strip_suffix('.').unwrap_or(text)).ok()?;
    let plain = |name: &str| {
        name.len() <= 253
            && name.split('.').all(|label| !label.is_empty())
            && name
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte))
    };
    (!matches!(&host, Host::Domain(name) if !plain(name))).then_some(host)
}

pub fn is_loopback<S: AsRef<str>>(host: &Host<S>) -> bool {
    match host {
        Host::Domain(name) => name.as_ref() == "localhost",
        Host::Ipv4(address) => address.is_loopback(),
        Host::Ipv6(address) => address.is_loopback(),
    }
}

fn literal(address: IpAddr) -> Host {
    match address {
        IpAddr::V4(address) => Host::Ipv4(address),
        IpAddr::V6(address) => Host::Ipv6(address),
    }
}

fn label(host: &Host, port: u16) -> String {
    if matches!(port, 80 | 443) {
        host.to_string()
    } else {
        format!("{host}:{port}")
    }
}

/// The IPv4 address that an IPv6 one is a way to reach: mapped, NAT64 or 6to4.
fn unwrapped(address: IpAddr) -> IpAddr {
    let IpAddr::V6(v6) = address else {
        return address;
    };
    match v6.segments() {
        [0, 0, 0, 0, 0, 0xffff, high, low]
        | [0x64, 0xff9b, 0, 0, 0, 0, high, low]
        | [0x2002, high, low, ..] => {
            Ipv4Addr::from_bits(u32::from(high) << 16 | u32::from(low)).into()
        }
        _ => address,
    }
}

impl EgressPolicy {
    pub fn new(network: Network, allow_hosts: &[String]) -> Result<Self> {
        let rule = |text: &String| {
            Rule::parse(text).ok_or_else(|| {
                hinted(
                    format!("`{text}` is not a host that can be allowed"),
                    "write it like `example.com`, `*.example.com` or `10.0.0.5:8080`; `--network public` opens the whole internet",
                )
            })
        };
        Ok(Self {
            network,
            rules: allow_hosts.iter().map(rule).collect::<Result<_>>()?,
        })
    }

    pub fn allows_loopback(&self) -> bool {
        self.rules.iter().any(|rule| is_loopback(&rule.host))
    }

    /// The host and the port of each rule.
    pub fn listed(&self) -> impl Iterator<Item = (Host, Option<u16>)> {
        self.rules.iter().map(|rule| (rule.host.clone(), rule.port))
    }

    fn lists(&self, host: &Host, port: u16) -> bool {
        self.rules.iter().any(|rule| rule.covers(host, port))
    }

    pub fn judge_name(&self, host: &Host, port: u16) -> Result<(), Denial> {
        if self.network == Network::Public || self.lists(host, port) {
            return Ok(());
        }
        let host = label(host, port);
        Err(Denial {
            why: format!("`--allow-host {host}` would allow it"),
            host,
        })
    }

    /// Those of a host's addresses that may be reached. If all are refused, it says why the first is.
    pub fn judge_addresses(
        &self,
        host: &Host,
        port: u16,
        addresses: &[Address],
    ) -> Result<Vec<IpAddr>, Denial> {
        let judge = |address: &Address| self.judge_address(host, port, *address);
        let allowed = addresses.iter().filter(|address| judge(address).is_ok());
        let allowed = Vec::from_iter(allowed.map(|address| address.ip));
        if allowed.is_empty() {
            addresses.iter().try_for_each(judge)?;
        }
        Ok(allowed)
    }

    /// A proxy that is given a name looks it up again, and may get any address. So it is given only
    /// names that the user has listed. `addresses` are those that this machine finds, if any.
    pub fn judge_behind_proxy(
        &self,
        host: &Host,
        port: u16,
        addresses: &[Address],
    ) -> Result<ProxyTarget, Denial> {
        let allowed = self.judge_addresses(host, port, addresses)?;
        if !addresses.is_empty() && addresses.iter().all(|address| address.is_own) {
            return Ok(ProxyTarget::ThisMachine);
        }
        let Host::Domain(name) = host else {
            return Ok(ProxyTarget::AsAsked);
        };
        let shown = label(host, port);
        let is_never = |never: &&str| name == never || name.ends_with(&format!(".{never}"));
        let why = if NEVER_BY_PROXY.iter().any(is_never) {
            "a proxy would take that name to mean its own machine, which no flag allows".into()
        } else if self.lists(host, port) {
            // The proxy may pick any of them.
            (addresses.iter()).try_for_each(|address| self.judge_address(host, port, *address))?;
            return Ok(ProxyTarget::AsAsked);
        } else if let Some(address) = allowed.into_iter().filter(|ip| !ip.is_loopback()).min() {
            return Ok(ProxyTarget::Address(literal(address)));
        } else {
            format!("only the proxy can tell where it leads; `--allow-host {shown}` would allow it")
        };
        Err(Denial { host: shown, why })
    }

    fn judge_address(&self, host: &Host, port: u16, address: Address) -> Result<(), Denial> {
        let Address { ip, is_own } = address;
        let deny = |why| {
            Err(Denial {
                host: label(host, port),
                why,
            })
        };
        let address = unwrapped(ip);
        if NEVER.iter().any(|network| network.contains(&address)) {
            return deny(format!(
                "{address} is a link-local, metadata or reserved address, which no flag allows"
            ));
        }
        // Of IPv6, only 2000::/3 is the internet.
        let unrouted = matches!(address, IpAddr::V6(v6) if v6.segments()[0] & 0xe000 != 0x2000);
        let internal =
            is_own || unrouted || INTERNAL.iter().any(|network| network.contains(&address));
        let named = self.lists(&literal(address), port)
            || (address.is_loopback() && is_loopback(host) && self.lists(host, port));
        if internal && !named {
            let flag = label(&literal(address), port);
            return deny(format!(
                "{address} is this machine or a private network; `--allow-host {flag}` would allow it"
            ));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reaches(network: Network, allowed: &[&str], host: &str, address: &str) -> bool {
        let allowed: Vec<_> = allowed.iter().map(|host| host.to_string()).collect();
        let policy = EgressPolicy::new(network, &allowed).unwrap();
        let host = parse_host(host).unwrap();
        policy.judge_name(&host, 443).is_ok()
            && policy.judge_addresses(&host, 443, &[at(address)]).is_ok()
    }

    fn at(address: &str) -> Address {
        let ip: IpAddr = address.parse().unwrap();
        let is_own = ip.is_loopback();
        Address { ip, is_own }
    }

    const PUBLIC: &str = "93.184.216.34";

    #[test]
    fn the_model_network_reaches_only_what_is_listed() {
        for (allowed, host, want) in [
            ("a.example", "A.Example.", true),
            ("a.example", "b.example", false),
            ("a.example", "x.a.example", false),
            ("*.a.example", "x.a.example", true),
            ("*.a.example", "xa.example", false),
            ("a.example:443", "a.example", true),
            ("a.example:8443", "a.example", false),
        ] {
            assert_eq!(
                reaches(Network::Model, &[allowed], host, PUBLIC),
                want,
                "{host} under {allowed}"
            );
        }
    }

    #[test]
    fn a_name_never_leads_to_an_internal_address_unless_that_address_is_listed() {
        for address in [
            "127.0.0.1",
            "10.1.2.3",
            "172.31.0.1",
            "192.168.1.1",
            "100.64.0.1",
            "::1",
            "fd12::1",
        ] {
            assert!(
                !reaches(Network::Public, &["a.example"], "a.example", address),
                "{address}"
            );
            assert!(
                reaches(
                    Network::Model,
                    &["a.example", address],
                    "a.example",
                    address
                ),
                "{address}"
            );
        }
        for disguised in [
            "::ffff:10.0.0.1",
            "64:ff9b::a00:1",
            "2002:7f00:1::",
            "::10.0.0.1",
        ] {
            assert!(
                !reaches(Network::Public, &[], "a.example", disguised),
                "{disguised}"
            );
        }
        assert!(reaches(Network::Public, &[], "a.example", PUBLIC));
        assert!(reaches(Network::Public, &[], "a.example", "2606:4700::1"));
        assert!(reaches(
            Network::Model,
            &["localhost"],
            "localhost",
            "127.0.0.1"
        ));
    }

    #[test]
    fn no_flag_opens_metadata_or_link_local_addresses() {
        for address in [
            "169.254.169.254",
            "fd00:ec2::254",
            "fe80::1",
            "100.100.100.200",
            "0.0.0.0",
            "::ffff:169.254.169.254",
        ] {
            assert!(
                !reaches(Network::Public, &[address], "a.example", address),
                "{address}"
            );
        }
    }

    #[test]
    fn the_hosts_own_public_address_is_internal() {
        let policy = EgressPolicy::new(Network::Public, &[]).unwrap();
        let host = parse_host("a.example").unwrap();
        let own = Address {
            is_own: true,
            ..at(PUBLIC)
        };
        assert!(policy.judge_addresses(&host, 443, &[own]).is_err());
    }

    #[test]
    fn a_proxy_gets_a_name_only_if_it_is_listed_and_no_address_of_it_is_refused() {
        use ProxyTarget::{AsAsked, ThisMachine};
        let judged = || Some(ProxyTarget::Address(parse_host(PUBLIC).unwrap()));
        let (private, metadata) = ("10.1.2.3", "169.254.169.254");
        let cases: [(&[&str], &str, &[&str], _); _] = [
            (&["a.example"], "a.example", &[], Some(AsAsked)),
            (&["*.a.example"], "x.a.example", &[PUBLIC], Some(AsAsked)),
            (&["a.example"], "a.example", &[PUBLIC, private], None),
            (
                &["a.example", private],
                "a.example",
                &[private],
                Some(AsAsked),
            ),
            (&["a.example"], "a.example", &[metadata], None),
            (&[], "a.example", &[], None),
            (&[], "a.example", &[private], None),
            (
                &[],
                "a.example",
                &[private, "2606:4700::1", PUBLIC],
                judged(),
            ),
            (&[], PUBLIC, &[PUBLIC], Some(AsAsked)),
            (&[], private, &[private], None),
            (&[metadata], metadata, &[metadata], None),
            (
                &["*.google.internal"],
                "metadata.google.internal",
                &[],
                None,
            ),
            (&["a.localhost"], "a.localhost", &[], None),
            (&["a.example"], "a.example", &["127.0.0.1"], None),
            (
                &["a.example", "127.0.0.1"],
                "a.example",
                &["127.0.0.1"],
                Some(ThisMachine),
            ),
        ];
        for (allowed, host, addresses, want) in cases {
            let allowed = Vec::from_iter(allowed.iter().map(|host| host.to_string()));
            let policy = EgressPolicy::new(Network::Public, &allowed).unwrap();
            let addresses = Vec::from_iter(addresses.iter().copied().map(at));
            let target = policy.judge_behind_proxy(&parse_host(host).unwrap(), 443, &addresses);
            assert_eq!(
                target.ok(),
                want,
                "{host} at {addresses:?} under {allowed:?}"
            );
        }
    }

    #[test]
    fn patterns_that_are_too_wide_or_no_host_are_refused() {
        for pattern in [
            "*",
            "*.com",
            "*.com..",
            "*..com",
            "https://a.example",
            "a.example/x",
            "a.example:x",
            "",
            "a*.example",
        ] {
            assert!(
                EgressPolicy::new(Network::Model, &[pattern.into()]).is_err(),
                "{pattern}"
            );
        }
    }
}
