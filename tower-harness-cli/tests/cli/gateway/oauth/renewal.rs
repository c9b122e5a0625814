use std::{thread, time::Duration};

use super::*;

#[test]
fn a_token_that_has_ended_is_refreshed_before_it_is_sent() {
    let user = User::new("");
    user.provider.state().lifetime = 2;
    user.sign_in("crm").success();
    user.provider.state().lifetime = 3600;
    thread::sleep(Duration::from_secs(2));
    let before = user.provider.state().refusals;
    assert_works(&mut user.gateway(), "pay", 7);
    let state = user.provider.state();
    // The one refusal is of the ping, with no token, that finds the authorisation server.
    assert_eq!(
        (state.effects, state.token_requests, state.refusals - before),
        (1, 2, 1)
    );
}

#[test]
fn gateways_that_share_a_sign_in_use_each_refresh_token_once() {
    let user = User::signed_in();
    let mut gateways = [(); 4].map(|()| user.gateway());
    gateways
        .iter_mut()
        .for_each(|it| assert_works(it, "find", 0));
    user.provider.state().token_delay = Duration::from_millis(200);
    for round in 0..5 {
        user.provider.state().revoke_access();
        thread::scope(|scope| {
            for (place, gateway) in gateways.iter_mut().enumerate() {
                scope.spawn(move || assert_works(gateway, "pay", round * 4 + place));
            }
        });
    }
    let state = user.provider.state();
    assert_eq!((state.effects, state.token_requests), (20, 1 + 5));
}

#[test]
fn after_a_401_a_read_is_sent_again_and_a_write_is_not() {
    let user = User::signed_in();
    let mut gateway = user.gateway();
    user.provider.state().late_refusals = 1;
    assert_works(&mut gateway, "find", 7);

    user.provider.state().late_refusals = 1;
    let answer = ask(&mut gateway, "pay", 7);
    assert!(answer.contains("refused an old token"), "{answer}");
    assert_eq!(user.provider.state().effects, 1);
    assert_works(&mut gateway, "pay", 8);
    assert_eq!(user.provider.state().effects, 2);
}

#[test]
fn a_server_that_refuses_every_token_gets_few_refreshes() {
    let user = User::signed_in();
    let mut gateway = user.gateway();
    user.provider.state().late_refusals = usize::MAX;
    assert_names_the_command(&ask(&mut gateway, "find", 7));
    assert_eq!(user.provider.state().token_requests, 2);
}

#[test]
fn a_sign_in_that_has_ended_names_the_command_until_there_is_a_new_one() {
    let user = User::signed_in();
    let mut gateway = user.gateway();
    assert_works(&mut gateway, "find", 0);
    user.provider.state().revoke_all();
    for (order, tool) in ["pay", "find", "pay"].into_iter().enumerate() {
        assert_names_the_command(&ask(&mut gateway, tool, order));
    }
    let mut restarted = user.gateway();
    until(|| ask(&mut restarted, "pay", 0).contains("`tower-harness login crm`"));
    assert_eq!(user.provider.state().token_requests, 2);

    user.sign_in("crm").success();
    until(|| ask(&mut gateway, "find", 0).contains("it worked"));
    assert_works(&mut gateway, "pay", 0);
    assert_eq!(user.provider.state().effects, 1);
}

#[test]
fn an_authorisation_server_that_is_down_costs_no_sign_in() {
    let user = User::signed_in();
    let mut gateway = user.gateway();
    assert_works(&mut gateway, "find", 0);
    user.provider.state().is_token_endpoint_down = true;
    user.provider.state().revoke_access();
    assert_names_the_command(&ask(&mut gateway, "pay", 7));

    user.provider.state().is_token_endpoint_down = false;
    until(|| ask(&mut gateway, "find", 0).contains("it worked"));
    assert_works(&mut gateway, "pay", 7);
    assert_eq!(user.provider.state().effects, 1);
}

#[test]
fn a_write_whose_time_ends_during_a_refresh_is_not_sent_and_the_refresh_is_kept() {
    let user = User::signed_in();
    let mut gateway = user.gateway();
    assert_works(&mut gateway, "pay", 0);
    user.provider.state().token_delay = Duration::from_secs(2);
    user.provider.state().revoke_access();
    let answer = gateway.ask(&call("pay", json!({ "order": 7 }), 700));
    assert!(answer.contains("Error"), "{answer}");
    until(|| {
        fs::read_to_string(user.token_file())
            .unwrap()
            .contains("refresh-2")
    });
    assert_eq!(user.provider.state().effects, 1);
    assert_works(&mut gateway, "pay", 7);
    let state = user.provider.state();
    assert_eq!((state.effects, state.token_requests), (2, 2));
}

#[test]
fn a_gateway_that_stops_during_a_refresh_saves_the_new_token() {
    let user = User::signed_in();
    let mut gateway = user.gateway();
    assert_works(&mut gateway, "find", 0);
    user.provider.state().token_delay = Duration::from_secs(2);
    user.provider.state().revoke_access();
    gateway.send(&call("find", json!({}), 300));
    until(|| user.provider.state().token_requests == 2);
    drop(gateway.child.stdin.take());
    assert!(gateway.child.wait().unwrap().success());
    assert_works(&mut user.gateway(), "find", 0);
}

#[test]
fn a_missing_scope_is_named() {
    let user = User::signed_in();
    user.provider.state().wants_scope = true;
    let answer = ask(&mut user.gateway(), "pay", 7);
    let parts = ["FORBIDDEN", "admin", "oauth.scopes"];
    assert!(parts.iter().all(|it| answer.contains(it)), "{answer}");
}
