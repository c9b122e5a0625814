use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    process::{Child, Stdio},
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
        let mut server = desk
            .command(&["review"])
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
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
            &format!("id={id}&button={button}&input={input}"),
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
    assert!(page.press(&first, "did-not", "").contains("has changed"));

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
        [first, second].map(|page| page.matches("<article>").count()),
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
