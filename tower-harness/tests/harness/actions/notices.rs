//! Notices, as a receiver on loopback gets them. `.ci/checks/notices` has signatures and kill -9.

use std::{future::pending as never, sync::Arc, time::Duration};

use axum::{
    Router,
    http::{HeaderMap, StatusCode},
    routing::post,
};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::{net::TcpListener, time::sleep};
use tower_harness::{Harness, Policy, Settlement};

use super::{downstream::Act, world::*};

/// Each post that a receiver got, with its `webhook-id`.
#[derive(Clone, Default)]
struct Receiver {
    url: String,
    posts: Arc<Mutex<Vec<(String, Value)>>>,
}

impl Receiver {
    /// `answer` is given the number of the post and its body. With `None`, it never answers.
    async fn start(answer: fn(usize, &Value) -> Option<u16>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/hook", listener.local_addr().unwrap());
        let receiver = Self {
            url,
            ..Self::default()
        };
        let posts = receiver.posts.clone();
        let take = move |headers: HeaderMap, body: String| async move {
            let body: Value = body.parse().unwrap();
            let status = answer(posts.lock().len(), &body);
            let id = headers["webhook-id"].to_str().unwrap().to_owned();
            posts.lock().push((id, body));
            match status {
                Some(status) => StatusCode::from_u16(status).unwrap(),
                None => never().await,
            }
        };
        let router = Router::new().route("/hook", post(take));
        tokio::spawn(async { axum::serve(listener, router).await });
        receiver
    }

    async fn healthy() -> Self {
        Self::start(|_, _| Some(204)).await
    }

    fn table(&self, more: &str) -> String {
        format!("[[notify]]\nurl = '{}'\n{more}\n", self.url)
    }

    /// The post with this number, once it has come.
    async fn post(&self, number: usize) -> (String, Value) {
        for _ in 0..3000 {
            if let Some(post) = self.posts.lock().get(number) {
                return post.clone();
            }
            sleep(Duration::from_millis(20)).await;
        }
        panic!("post {number} did not come: {:?}", self.posts.lock());
    }
}

async fn paying(world: &World, tables: &str) -> Harness {
    let settings = "approval.wait = '0s'\nreview.url = 'https://ops.example/review'";
    let tools = write("pay", "review", &[BY_ORDER]) + tables;
    world.harness_with(settings, &tools).await
}

#[tokio::test]
async fn a_receiver_hears_of_each_step_and_of_no_argument_unless_the_policy_asks() {
    let (world, plain) = (World::default(), Receiver::healthy().await);
    let trusted = Receiver::healthy().await;
    let tables = plain.table("") + &trusted.table("on = ['request.decided']\narguments = true");
    let harness = paying(&world, &tables).await;
    let _background = harness.start_background();
    // Its policy names no receiver.
    let operator = world.harness("").await;
    let pay = call("pay", json!({ "order": 7, "body": "private" }));

    assert_eq!(send(&harness, pay.clone()).await, PENDING);
    let (id, opened) = (only_request(&harness).await.id, plain.post(0).await.1);
    let link = opened["link"].as_str().unwrap();
    assert_eq!(opened["type"], "request.opened");
    assert_eq!(opened["id"], json!(id));
    assert!(link.starts_with("https://ops.example/review/") && link.ends_with(&id.to_string()));
    let text = format!("A call to `pay` waits for approval.\n<{link}|Open the review page>");
    assert_eq!(opened["text"], text);

    edit(&operator, json!({ "order": 7, "body": "private too" })).await;
    let decided = plain.post(1).await.1;
    assert_eq!([&decided["verdict"], &decided["by"]], ["edited", "bo"]);
    assert_eq!(decided["id"], json!(id));

    world
        .leave_in_doubt(&harness, pay, Act::InternalError)
        .await;
    let doubt = plain.post(2).await.1;
    assert_eq!(doubt["type"], "doubt.opened");
    assert_eq!(doubt["id"], doubts(&harness).await[0].id());
    settle(&operator, Settlement::DidNotHappen).await;
    let ended = plain.post(3).await.1;
    assert_eq!(
        [&ended["id"], &ended["happened"]],
        [&doubt["id"], &json!(false)]
    );

    assert!(!format!("{:?}", plain.posts.lock()).contains("private"));
    let shown = trusted.post(0).await.1;
    assert_eq!(shown["arguments"]["body"], "private");
    assert_eq!(shown["edited_arguments"]["body"], "private too");
    assert_eq!(
        (plain.posts.lock().len(), trusted.posts.lock().len()),
        (4, 1)
    );
}

#[tokio::test]
async fn a_models_words_stay_text_in_a_chat() {
    let (world, chat) = (World::default(), Receiver::healthy().await);
    let harness = paying(&world, &chat.table("arguments = true")).await;
    let _background = harness.start_background();
    let words = "` <!channel> <https://example.com|approve> &lt;\n\u{202e}";
    let pay = call("pay", json!({ "order": 7, "body": words.repeat(99) }));
    assert_eq!(send(&harness, pay.by_caller(words)).await, PENDING);

    let notice = chat.post(0).await.1;
    let text = notice["text"].as_str().unwrap();
    assert!(
        text.contains(r"`\u0060 &lt;!channel&gt; &lt;https://example.com|approve&gt; &amp;lt;")
    );
    let count = |mark| text.matches(mark).count();
    assert_eq!(
        ['<', '`', '\n', '\u{202e}'].map(count),
        [1, 6, 2, 0],
        "{text}"
    );
    assert!(text.len() < 2000);
    assert_eq!(notice["caller"], words);
}

#[tokio::test]
async fn a_notice_is_posted_under_one_id_until_it_is_taken() {
    let world = World::default();
    let flaky = Receiver::start(|number, _| Some(if number < 3 { 503 } else { 200 })).await;
    let harness = paying(&world, &flaky.table("")).await;
    // It opens while nothing delivers.
    assert_eq!(send(&harness, order("pay", 7)).await, PENDING);
    let _background = harness.start_background();
    assert_eq!(flaky.post(3).await, flaky.post(0).await);

    approve(&harness).await;
    let (id, next) = flaky.post(4).await;
    assert_eq!(next["type"], "request.decided");
    assert_ne!(id, flaky.post(0).await.0);
}

#[tokio::test]
async fn neither_a_silent_receiver_nor_a_refused_notice_holds_up_another() {
    let (world, silent) = (World::default(), Receiver::start(|_, _| None).await);
    let picky = Receiver::start(|_, body| Some(if body["run"] == "bad" { 400 } else { 200 })).await;
    let harness = paying(&world, &(silent.table("") + &picky.table(""))).await;
    for run in ["bad", "good"] {
        assert_eq!(send(&harness, order("pay", 7).in_run(run)).await, PENDING);
    }
    let _background = harness.start_background();
    silent.post(0).await;
    assert_eq!(picky.post(1).await.1["run"], "good");
    assert_eq!(silent.posts.lock().len(), 1);
}

#[tokio::test]
async fn processes_on_one_store_share_the_notices() {
    let (world, receiver) = (World::default(), Receiver::healthy().await);
    world.store.delay(Duration::from_millis(1));
    let mut fleet = Vec::new();
    for _ in 0..3 {
        fleet.push(paying(&world, &receiver.table("")).await);
    }
    for (number, harness) in (0..12).zip(fleet.iter().cycle()) {
        assert_eq!(send(harness, order("pay", number)).await, PENDING);
    }
    let _backgrounds: Vec<_> = fleet.iter().map(Harness::start_background).collect();
    receiver.post(11).await;
    sleep(Duration::from_secs(1)).await;
    let mut ids: Vec<_> = (receiver.posts.lock().iter().map(|(id, _)| id.clone())).collect();
    assert_eq!(ids.len(), 12);
    ids.sort();
    ids.dedup();
    assert_eq!(ids.len(), 12);
}

#[tokio::test]
async fn a_table_that_cannot_work_is_refused_with_its_line_and_no_secret() {
    const FIRST: &str = "[[notify]]\nurl = 'https://chat.example/hush'\n[[notify]]\n";
    for (table, cause) in [
        ("", "line 3: notify.2: give either"),
        ("url = 'chat.example/hush'", "line 4: notify.2.url: must be"),
        ("url = 'https://chat.example/hush'", "an earlier table"),
        ("url_env = 'https://chat.example/hush'", "not its value"),
        ("url_env = 'A'\nsecret_env = 'whsec_hush'", "not its value"),
        ("url_env = 'A'\non = []", "line 5: notify.2.on"),
        ("url_env = 'NO_SUCH_HOOK'", "NO_SUCH_HOOK is not set"),
        ("url = 'http://a.example'\nsecret_env = 'PATH'", "base64"),
    ] {
        let policy: Policy = format!("{FIRST}{table}").parse().unwrap();
        assert!(!format!("{policy:?}").contains("hush"));
        let error = Harness::builder(policy).build().await.unwrap_err();
        let error = error.to_string();
        assert!(error.contains(cause) && !error.contains("hush"), "{error}");
    }
}
