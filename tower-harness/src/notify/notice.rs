//! What a notice says: fields for a program, and a `text` for a chat.

use std::time::SystemTime;

use serde::Serialize;
use serde_json::Value;
use tower_approval::{Request, Verdict, printable};
use tower_classify::text::shorten;
use tower_idempotent::{ActionRecord, Status};
use tower_state_store::events::EventKind;

use crate::{
    events::Confirmed,
    policy::{NoticeKind, ReviewPolicy, Reviewable, Risk},
};

/// How many characters of a name, or of the arguments, the text shows.
const NAME_SHOWN: usize = 100;
const ARGUMENTS_SHOWN: usize = 500;

#[derive(Serialize)]
pub(super) struct Notice<'a> {
    #[serde(rename = "type")]
    pub(super) kind: NoticeKind,
    #[serde(with = "humantime_serde")]
    timestamp: SystemTime,
    id: &'a str,
    link: Option<String>,
    text: String,
    tool: &'a str,
    run: Option<&'a str>,
    caller: Option<&'a str>,
    #[serde(flatten)]
    details: Details<'a>,
}

/// The fields that only some notices have.
#[derive(Default, Serialize)]
struct Details<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    risk: Option<Risk>,
    #[serde(skip_serializing_if = "Option::is_none")]
    verdict: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    happened: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    by: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    arguments: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    edited_arguments: Option<&'a Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<&'a str>,
}

impl<'a> Notice<'a> {
    pub(super) fn of(
        confirmed: &'a Confirmed,
        review: &ReviewPolicy,
        with_arguments: bool,
    ) -> Self {
        let event = &confirmed.queued.event;
        let kind = match event.kind {
            EventKind::RequestOpened => NoticeKind::RequestOpened,
            EventKind::RequestDecided => NoticeKind::RequestDecided,
            EventKind::DoubtOpened => NoticeKind::DoubtOpened,
            _ => NoticeKind::DoubtEnded,
        };
        let (page, mut details) = match &confirmed.request {
            Some(request) => (
                Reviewable::Request(&event.id),
                Details::of_request(request, kind),
            ),
            None => (
                Reviewable::Doubt(&event.id),
                Details::of_doubt(confirmed.record.as_ref(), event.happened),
            ),
        };
        if !with_arguments {
            (details.arguments, details.edited_arguments, details.reason) = (None, None, None);
        }
        let mut notice = Self {
            kind,
            timestamp: confirmed.queued.announced_at,
            id: &event.id,
            link: review.link(page),
            text: String::new(),
            tool: &event.tool,
            run: event.run.as_deref(),
            caller: event.caller.as_deref(),
            details,
        };
        notice.text = notice.text();
        notice
    }

    fn text(&self) -> String {
        let details = &self.details;
        let name = |lead: &str, name: Option<&str>| {
            name.map_or_else(String::new, |it| format!("{lead}{}", code(it, NAME_SHOWN)))
        };
        let call = name("A call to ", Some(self.tool)) + &name(" from ", self.caller);
        let by = name(" by ", details.by);
        let mut lines = vec![match (self.kind, details.verdict, details.happened) {
            (NoticeKind::RequestOpened, ..) => format!("{call} waits for approval."),
            (NoticeKind::DoubtOpened, ..) => format!("{call} may or may not have taken effect."),
            (_, Some("edited"), _) => format!("{call} was edited and approved{by}."),
            (_, Some(verdict), _) => format!("{call} was {verdict}{by}."),
            (.., Some(true)) => format!("{call} that was in doubt was found{by} to have happened."),
            _ => format!("{call} that was in doubt was found{by} not to have happened."),
        }];
        let arguments = details.edited_arguments.or(details.arguments.as_ref());
        lines.extend(arguments.map(|it| code(&it.to_string(), ARGUMENTS_SHOWN)));
        lines.push(match &self.link {
            Some(link) => format!(
                "<{}|Open the review page>",
                escape(link).replace('|', "%7C")
            ),
            None => name("Its id is ", Some(self.id)) + ".",
        });
        lines.join("\n")
    }
}

impl<'a> Details<'a> {
    fn of_request(request: &'a Request, kind: NoticeKind) -> Self {
        let decision = (request.decision.as_ref()).filter(|_| kind == NoticeKind::RequestDecided);
        Self {
            risk: Some(request.risk),
            verdict: decision.map(|it| it.verdict.as_str()),
            by: decision.map(|it| it.by.as_str()),
            arguments: Some(request.arguments.clone()),
            edited_arguments: decision.and(request.edit()),
            reason: decision.and_then(|it| match &it.verdict {
                Verdict::Denied { reason } => Some(reason.as_str()),
                _ => None,
            }),
            ..Self::default()
        }
    }

    /// `announced` is how the doubt was about to end, if the notice is of that. The record knows better.
    fn of_doubt(record: Option<&'a ActionRecord>, announced: Option<bool>) -> Self {
        let json = record.and_then(|it| it.request().or(it.identity().first().map(|it| &**it)));
        Self {
            happened: announced
                .map(|announced| record.map_or(announced, |it| it.status() != Status::NotDone)),
            by: announced.and(record).and_then(ActionRecord::settled_by),
            arguments: json.and_then(|json| serde_json::from_str(json.get()).ok()),
            ..Self::default()
        }
    }
}

/// The start of `text` as a code span, which it cannot leave to mention, link or format anything.
fn code(text: &str, most: usize) -> String {
    let shown = shorten(text, most);
    format!("`{}`", escape(&printable(&shown)).replace('`', r"\u0060"))
}

/// Slack reads these three as markup, and decodes no other entity.
fn escape(text: &str) -> String {
    let text = text.replace('&', "&amp;");
    text.replace('<', "&lt;").replace('>', "&gt;")
}
