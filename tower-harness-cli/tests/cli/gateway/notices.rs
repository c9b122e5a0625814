//! `.ci/checks/notices` has the rest.

use std::{
    io::{BufRead, BufReader},
    net::TcpListener,
    time::Duration,
};

use super::rig::*;

#[test]
fn a_notice_links_to_the_gateways_own_page_if_the_policy_names_no_other() {
    let (site, receiver) = (Site::new(""), TcpListener::bind("127.0.0.1:0").unwrap());
    let (shop, hook) = (Site::server("shop"), receiver.local_addr().unwrap());
    site.write(
        "harness.toml",
        &format!("{shop}\n[[notify]]\nurl = 'http://{hook}/'"),
    );
    let mut command = site.command();
    command.env("TOWER_HARNESS_REVIEW_TOKEN", "the-reviewers-own-token");
    let mut gateway = Gateway::start(command.args(["--review", "127.0.0.1:0"]));
    assert!(gateway.ask(&refund("late")).contains("APPROVAL_PENDING"));

    receiver.set_nonblocking(true).unwrap();
    let mut post = None;
    until(|| {
        post = receiver.accept().ok();
        post.is_some()
    });
    let (stream, _) = post.unwrap();
    stream.set_nonblocking(false).unwrap();
    stream
        .set_read_timeout(Some(Duration::from_mins(1)))
        .unwrap();
    let post = BufReader::new(stream).split(b'}').next().unwrap().unwrap();
    let link = format!(
        r#""link":"http://{}/request"#,
        gateway.address("the review page")
    );
    assert!(String::from_utf8_lossy(&post).contains(&link));
}
