//! Where a sign-in's requests go, and which answers they take.

use std::{io::ErrorKind, net::TcpListener};

use super::*;

const AS_CLIENT: &str =
    "oauth = { grant = 'client_credentials', client_id = 'app', client_secret = 'hunter2' }";

fn through(proxy: &str, mut command: Command) -> Output {
    command.env("HTTP_PROXY", proxy).env("http_proxy", proxy);
    Output::of(command.env_remove("NO_PROXY").env_remove("no_proxy"))
}

#[test]
fn a_lifetime_may_be_a_string() {
    let user = User::new("");
    user.provider.state().quotes_lifetime = true;
    user.sign_in("crm").success();
    let saved = fs::read_to_string(user.token_file()).unwrap();
    assert!(saved.replace(' ', "").contains(r#""expires_in":3600"#));

    user.provider.state().revoke_access();
    assert_works(&mut user.gateway(), "find", 7);
    assert_eq!(user.provider.state().token_requests, 2);
}

#[test]
fn a_lifetime_may_be_a_string_on_a_private_network() {
    let user = User::new("oauth = { private_network = true }");
    user.provider.state().quotes_lifetime = true;
    user.sign_in("crm").success();
    assert_works(&mut user.gateway(), "find", 7);
}

#[test]
fn a_server_on_loopback_is_reached_without_the_proxy() {
    assert_needs_no_proxy(AS_CLIENT);
    assert_needs_no_proxy(&AS_CLIENT.replace(" }", ", private_network = true }"));
}

fn assert_needs_no_proxy(settings: &str) {
    let (user, proxy) = (
        User::new(settings),
        TcpListener::bind("127.0.0.1:0").unwrap(),
    );
    let address = format!("http://{}", proxy.local_addr().unwrap());
    through(&address, user.command(&["login", "crm"])).success();
    assert!(
        through(&address, user.command(&["tools"]))
            .success()
            .contains("pay")
    );
    proxy.set_nonblocking(true).unwrap();
    assert_eq!(proxy.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

/// The provider is its own proxy here, so it can pass for a remote server.
#[test]
fn a_remote_server_cannot_have_a_secret_sent_to_loopback() {
    for host in ["127.0.0.1", "localhost"] {
        let (user, remote) = (User::new(AS_CLIENT), "http://crm.example");
        let local = user.provider.state().origin.clone();
        let policy = user.site.read("harness.toml").replace(&local, remote);
        user.site.write("harness.toml", &policy);
        user.provider.state().origin = remote.into();
        user.provider.state().endpoints = local.replace("127.0.0.1", host);

        // By its name, since the check must not refuse a proxy for its address.
        let proxy = local.replace("127.0.0.1", "localhost");
        through(&proxy, user.command(&["login", "crm"])).assert_fails_with("Token exchange failed");
        assert_eq!(user.provider.state().token_requests, 0);
    }
}
