use std::{collections::HashMap, env, error::Error, net::IpAddr, time::Duration};

use percent_encoding::percent_decode_str;
use tokio_postgres::{Config, config::Host};

use super::tls::Tls;
use crate::StoreError;

/// The parameters that the driver does not know, or not in full.
const OURS: [&str; 6] = [
    "schema",
    "table",
    "sslmode",
    "sslrootcert",
    "sslcert",
    "sslkey",
];

/// Short enough to keep a firewall from forgetting an idle connection.
const KEEPALIVE: Duration = Duration::from_secs(30);

const STRAY_AT: &str = "write an `@` in a name or password as `%40`";

/// What a `postgres://` URL says. No error quotes it, since it may hold a password.
pub(super) struct Url {
    pub(super) config: Config,
    pub(super) tls: Tls,
    /// No `sslmode` was given for a server elsewhere, so it is `verify-full`.
    pub(super) assumes_verify_full: bool,
    pub(super) schema: Option<String>,
    pub(super) table: Option<String>,
}

impl Url {
    pub(super) fn parse(url: &str) -> Result<Self, StoreError> {
        if !url.starts_with("postgres://") && !url.starts_with("postgresql://") {
            return Err(invalid("it must begin with `postgres://`"));
        }
        let (address, query) = url.split_at(query_start(url));
        // Otherwise a piece of the password would be taken for the host, and looked up.
        if address.matches('@').count() > 1 {
            return Err(invalid(STRAY_AT));
        }

        let (mut ours, mut theirs) = (HashMap::new(), Vec::new());
        for pair in query.trim_start_matches('?').split_terminator('&') {
            match pair.split_once('=') {
                Some((name, value)) if OURS.contains(&name) => {
                    let value = percent_decode_str(value).decode_utf8().map_err(invalid)?;
                    ours.insert(name, value.into_owned());
                }
                // The driver has only libpq's older names.
                Some(("target_session_attrs", "primary")) => {
                    theirs.push("target_session_attrs=read-write");
                }
                Some(("target_session_attrs", "standby" | "prefer-standby")) => {
                    return Err(invalid(
                        "a store writes, so use target_session_attrs=primary",
                    ));
                }
                _ => theirs.push(pair),
            }
        }
        // The driver takes all before the first `@` for a user and a password, wherever it is.
        let theirs = theirs.join("&").replace('@', "%40");
        let config = format!("{address}?{theirs}").parse::<Config>();
        let mut config = config.map_err(|error| match query.contains('@') {
            // What the driver would quote may be a piece of the password.
            true => invalid(format!("a parameter is wrong, or you need to {STRAY_AT}")),
            false => invalid(error.source().unwrap_or(&error)),
        })?;
        if config.get_hosts().is_empty() && config.get_hostaddrs().is_empty() {
            return Err(invalid("it names no host"));
        }

        let mut setting = |name| ours.remove(name).or_else(|| environment(name));
        let mode = setting("sslmode");
        // libpq's default would hand the password and the records to whoever answers.
        let assumes_verify_full = mode.is_none() && !is_local(&config);
        let tls = Tls::new(
            mode.as_deref()
                .or(assumes_verify_full.then_some("verify-full")),
            setting("sslrootcert"),
            (setting("sslcert"), setting("sslkey")),
        )?;
        config.ssl_mode(tls.mode());
        if let (None, Some(password)) = (config.get_password(), environment("password")) {
            config.password(password);
        }
        if config.get_application_name().is_none() {
            config.application_name("tower-state-store");
        }
        if !query.contains("keepalives_idle=") {
            config.keepalives_idle(KEEPALIVE);
        }
        Ok(Self {
            config,
            tls,
            assumes_verify_full,
            schema: ours.remove("schema"),
            table: ours.remove("table"),
        })
    }
}

/// Where the query begins. A password may hold a `?`, and a query an `@`, so a `?` before the first
/// `@` counts only if it follows hosts, and no `USER:PASSWORD`.
fn query_start(url: &str) -> usize {
    let after = |from: usize| url[from..].find('?').map_or(url.len(), |at| from + at);
    let is_host = |host: &str| {
        let after_address = host.rsplit(']').next().unwrap_or(host);
        (after_address.split_once(':')).is_none_or(|(_, port)| port.parse::<u16>().is_ok())
    };
    let hosts = url[..after(0)].split('/').nth(2).unwrap_or_default();
    match url.find('@') {
        Some(at) if !hosts.split(',').all(is_host) => after(at),
        _ => after(0),
    }
}

/// Whether every server that the URL names is on this machine.
fn is_local(config: &Config) -> bool {
    let is_loopback = |address: &IpAddr| address.to_canonical().is_loopback();
    let is_here = |host: &Host| match host {
        Host::Tcp(name) => {
            name.eq_ignore_ascii_case("localhost") || name.parse().is_ok_and(|ip| is_loopback(&ip))
        }
        #[cfg(unix)]
        Host::Unix(_) => true,
    };
    config.get_hosts().iter().all(is_here) && config.get_hostaddrs().iter().all(is_loopback)
}

fn environment(parameter: &str) -> Option<String> {
    let value = env::var(format!("PG{}", parameter.to_uppercase()));
    value.ok().filter(|value| !value.is_empty())
}

pub(super) fn invalid(reason: impl std::fmt::Display) -> StoreError {
    StoreError::Config(format!("the PostgreSQL URL cannot be used: {reason}"))
}
