use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    process::{Child, Command, Stdio},
};

use serde_json::json;

use super::desk::Desk;

struct Page {
    server: Child,
    address: String,
    token: String,
}

impl Page {
    fn serve(desk: &Desk) -> Self {
        Self::start(&mut desk.command(&["review"]))
    }

    fn start(command: &mut Command) -> Self {
        let mut server = command.stdout(Stdio::piped()).spawn().unwrap();
        let mut invitation = String::new();
        BufReader::new(server.stdout.take().unwrap())
            .read_line(&mut invitation)
            .unwrap();
        let address = invitation.split('/').nth(2).unwrap().into();
        let token = invitation.split_whitespace().last().unwrap().into();
        Self {
            server,
            address,
            token,
        }
    }

    fn send(&self, request: &str, form: &str) -> String {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        let login = base64_simd::STANDARD.encode_to_string(format!("on-call:{}", self.token));
        let message = format!(
            "{request} HTTP/1.0\r\nauthorization: Basic {login}\r\nsec-fetch-site: same-origin\r\n\
             content-type: application/x-www-form-urlencoded\r\ncontent-length: {}\r\n\r\n{form}",
            form.len()
        );
        stream.write_all(message.as_bytes()).unwrap();
        let mut response = String::new();
        stream.read_to_string(&mut response).unwrap();
        response
    }

    fn press(&self, id: &str, button: &str, input: &str) -> String {
        self.send(
            "POST /doubts",
            &format!("id={id}&button={button}&input={input}&confirmed=yes"),
        )
    }
}

impl Drop for Page {
    fn drop(&mut self) {
        let _ = self.server.kill();
        let _ = self.server.wait();
    }
}

#[tokio::test]
async fn the_page_settles_only_the_record_that_it_showed() {
    let desk = Desk::new().await;
    desk.ship(1).await.unwrap_err();
    let (page, first) = (Page::serve(&desk), desk.only_id("ledger"));
    let shown = page.send("GET /doubts", "");
    assert!(shown.contains(&first) && shown.contains("forged") && !shown.contains("<script>"));

    assert!(page.press(&first, "did-not", "7").contains("has no result"));
    assert!(page.press(&first, "happened", "oops").contains("not JSON"));
    assert!(page.press(&first, "did-not", "").contains("303 See Other"));
    desk.ship(1).await.unwrap_err();
    assert!(
        page.press(&first, "happened", "")
            .contains("on-call said that it did not happen")
    );

    page.press(&desk.only_id("ledger"), "happened", "7");
    assert_eq!(desk.ship(1).await.unwrap().value(), &json!(7));
    assert_eq!(desk.received().len(), 2);
    assert_eq!(
        desk.json(&["ledger", "show", &first])[0]["settled_by"],
        "on-call"
    );
}

#[tokio::test]
async fn doubts_come_a_page_at_a_time() {
    let desk = Desk::new().await;
    for order in 0..26 {
        desk.ship(order).await.unwrap_err();
    }
    let page = Page::serve(&desk);
    let first = page.send("GET /doubts", "");
    let next = first
        .split(r#"rel="next" href=""#)
        .nth(1)
        .unwrap()
        .split('"')
        .next()
        .unwrap();
    let second = page.send(&format!("GET /{next}"), "");
    assert_eq!(
        [first, second].map(|page| page.matches("<article").count()),
        [25, 1]
    );
}

#[tokio::test]
async fn each_start_has_its_own_token_and_stays_on_loopback() {
    let desk = Desk::new().await;
    let (earlier, mut page) = (Page::serve(&desk), Page::serve(&desk));
    assert!(page.address.starts_with("127.0.0.1:"));
    assert!(page.send("GET /queue", "").contains("200 OK"));
    page.token.clone_from(&earlier.token);
    assert!(page.send("GET /queue", "").contains("401 Unauthorized"));
    desk.fails(&["review", "--listen", "0.0.0.0:0"], "only on loopback");
}

const TOKEN: &str = "the-token-of-on-call";
const REVIEWERS: &str = "review.url = 'https://ops.example/tools/review/'\n\
    review.token_env = { on-call = 'ON_CALL_TOKEN', finance = 'FINANCE_TOKEN' }";

fn reviewing(desk: &Desk, finance: &str) -> Command {
    let mut command = desk.command(&["review"]);
    command.envs([("ON_CALL_TOKEN", TOKEN), ("FINANCE_TOKEN", finance)]);
    command
}

#[tokio::test]
async fn named_reviewers_sign_in_with_or_without_the_prefix() {
    let desk = Desk::new().await;
    desk.rewrite_policy(REVIEWERS);
    let mut page = Page::start(&mut reviewing(&desk, "the-token-of-finance"));
    page.token = TOKEN.into();
    for path in [
        "/queue",
        "/tools/review/queue",
        "/tools/review/api/requests",
    ] {
        assert!(
            page.send(&format!("GET {path}"), "").contains("200 OK"),
            "{path}"
        );
    }
    assert!(
        page.send("GET /tools/review", "")
            .contains("location: ./review/queue")
    );
    page.token = "the-token-of-finance".into();
    assert!(page.send("GET /queue", "").contains("401 Unauthorized"));
}

#[tokio::test]
async fn a_token_that_cannot_name_one_reviewer_is_refused_at_the_start() {
    let desk = Desk::new().await;
    desk.rewrite_policy(REVIEWERS);
    for (finance, why) in [
        (
            "",
            "review.token_env.finance: this reviewer's variable must be set",
        ),
        ("short", "at least 16 characters"),
        (TOKEN, "nobody could tell who decided"),
        ("the-token-of-an-agent", "approve its own calls"),
    ] {
        let mut command = reviewing(&desk, finance);
        let output = (command.env("TOWER_HARNESS_TOKEN", "the-token-of-an-agent")).output();
        let said = String::from_utf8(output.unwrap().stderr).unwrap();
        assert!(
            said.contains(why) && !said.contains("the-token-of"),
            "{said}"
        );
    }
    // With a `url`, any address gets past its check. The unset tokens then stop it before it listens.
    desk.fails(&["review", "--listen", "0.0.0.0:0"], "variable must be set");

    for (table, why) in [
        (
            "token_env.al = 'TOWER_HARNESS_TOKEN'",
            "approve its own calls",
        ),
        ("token_env.al = 'a-token-in-the-file'", "and not the token"),
        ("token_env.'a:l' = 'AL'", "has a colon"),
        ("url = 'https://al:secret@ops.example'", "with no password"),
        ("url = 'ops.example'", "must be an address"),
    ] {
        desk.rewrite_policy(&format!("[review]\n{table}"));
        desk.fails(&["review"], why);
    }
}

#[tokio::test]
async fn the_command_checks_an_edit_and_says_who_was_first() {
    let desk = Desk::new().await;
    desk.call("refund", json!({ "order": 7 }))
        .await
        .unwrap_err();
    let id = desk.only_id("approvals");
    let edit = [
        "approvals",
        "approve",
        &id,
        "--arguments",
        r#"{"note": "x"}"#,
    ];
    desk.fails(&edit, "`order` says which action this is");

    desk.succeeds(&["approvals", "deny", &id, "--by", "finance"]);
    let second = desk.succeeds(&["approvals", "deny", &id]);
    assert!(second.contains("already denied by finance"), "{second}");
    assert!(desk.received().is_empty());
}
