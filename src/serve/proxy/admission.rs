//! Which clients the guard turns away, whatever the server would say.

use super::{Settings, failure::Failure, newcomer::Newcomer};
use crate::{
    policy::{Finding, Mode},
    protocol::{Rules, startup::Startup},
    serve::monitor::Cause,
};
use ipnet::IpNet;
use std::net::{IpAddr, SocketAddr};

/// A dual-stack socket shows an IPv4 client under an IPv6 address, which no IPv4 network holds.
pub(super) fn canonical(address: SocketAddr) -> SocketAddr {
    SocketAddr::new(address.ip().to_canonical(), address.port())
}

fn contains(networks: &[IpNet], address: IpAddr) -> bool {
    networks.iter().any(|network| network.contains(&address))
}

pub(super) fn is_balancer(settings: &Settings, address: IpAddr) -> bool {
    contains(&settings.options.proxy_protocol_from, address)
}

pub(super) fn check_network(settings: &Settings, address: IpAddr) -> Result<(), Failure> {
    if settings.options.allow_from.is_empty() || contains(&settings.options.allow_from, address) {
        return Ok(());
    }
    Err(Failure::denied(format!("{address} is not in allow_from")))
}

/// Whether a socket is worth a task. A balancer's clients are checked once it has named them.
pub(super) fn check_peer(settings: &Settings, address: IpAddr) -> Result<(), Failure> {
    if is_balancer(settings, address) {
        return Ok(());
    }
    check_network(settings, address)
}

/// Whether a startup packet may be sent on to the server.
pub(super) fn check_startup(
    settings: &Settings,
    client: &Newcomer,
    startup: &Startup,
    marker: &str,
) -> Result<(), Failure> {
    check_network(settings, client.address.ip())?;
    if settings.options.tls_required && !client.is_encrypted() {
        return Err(Failure::denied(
            "TLS is required; connect with sslmode=require",
        ));
    }
    if let Some(finding) = forbidden_setting(&settings.rules, startup, marker) {
        let sqlstate = finding.rule.sqlstate();
        return Err(Failure::new(
            Cause::Denied,
            sqlstate,
            finding.startup_message(),
        ));
    }
    Ok(())
}

fn forbidden_setting(rules: &Rules, startup: &Startup, marker: &str) -> Option<Finding> {
    if rules.mode == Mode::Audit {
        return None;
    }
    let mut settings = startup.settings.iter();
    settings.find_map(|setting| {
        rules
            .policy
            .judge_startup_setting(&setting.name, &setting.value, marker)
    })
}

/// Whether a client may go on after the server has admitted it without asking for credentials.
pub(super) fn check_passwordless(settings: &Settings, address: IpAddr) -> Result<(), Failure> {
    if address.is_loopback() || settings.options.allow_passwordless {
        return Ok(());
    }
    Err(Failure::denied(
        "the server admits the guard without a password, which a remote client may not inherit; \
        require a password for the guard's address in pg_hba.conf, or set allow_passwordless",
    ))
}
