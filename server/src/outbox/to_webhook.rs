//! Posts to a source's webhook, signed as the Standard Webhooks specification says. A message that is sent again keeps its id.

use std::time::Duration;

use data_encoding::BASE64;
use serde_json::json;

use super::notices::Notice;
use super::{Attempt, Outbox};
use crate::config::{Notify, signing_key};
use crate::store::{OutboxRow, Outgoing, StoreError};
use crate::{clock, id};

/// In characters.
const LONGEST_TEXT: usize = 3500;
/// These are about the message itself. After any other, someone can mend the cause.
const FINAL_STATUSES: [u16; 4] = [400, 413, 415, 422];

/// For a chat that shows `text` as Markdown. In a code block that it cannot close, no mention or link takes effect.
fn as_code_block(title: &str, notice: &Notice) -> String {
    let parts = notice.parts.iter().map(|(label, text)| format!("\n\n{label}:\n{text}"));
    let whole = format!("{title}\n{}{}", notice.text, parts.collect::<String>());
    let inert = format!("{whole:.LONGEST_TEXT$}")
        .replace('`', "'")
        .replace('<', "<\u{200b}")
        .replace('@', "@\u{200b}")
        .replace("://", ":/\u{200b}/");
    format!("```\n{inert}\n```")
}

impl Outbox {
    pub(super) async fn send_to_webhook(&self, source: &str, row: &OutboxRow) -> Result<Attempt, StoreError> {
        let (Some(Notify::Webhook { url, key }), Some(http)) =
            (self.sources.get(source).and_then(|own| own.notify()), &self.http)
        else {
            return Ok(Attempt::Failed("its source no longer has a webhook".into(), None));
        };
        let done = Attempt::Done(Duration::ZERO);
        let Outgoing::Events { session_id, first_seq, seq } = row.content()? else { return Ok(done) };
        let found = self.events_notice(session_id, first_seq, seq).await?.zip(self.store.alert(session_id).await?);
        let Some(((notice, event), alert)) = found else { return Ok(done) };
        let session_url = self.session_url(session_id);
        let body = json!({
            "type": notice.kind,
            "at": event.at,
            "source": source,
            "title": alert.title,
            "session_id": session_id,
            "url": session_url,
            "actor": event.actor,
            "summary": notice.text,
            "report": notice.report,
            "text": format!("{}\n{session_url}", as_code_block(&alert.title, &notice)),
        });
        let body = body.to_string();
        let message_id = format!("{session_id}-{seq}");
        let time = (clock::now() / 1000).to_string();
        let signature =
            id::hmac_sha256(&signing_key(key).unwrap_or_default(), &[format!("{message_id}.{time}.{body}").as_bytes()]);
        let request = (http.post(url).header("content-type", "application/json"))
            .header("webhook-id", message_id)
            .header("webhook-timestamp", time)
            .header("webhook-signature", format!("v1,{}", BASE64.encode(&signature)));
        Ok(match request.body(body).send().await {
            Ok(answer) if answer.status().is_success() => done,
            Ok(answer) if FINAL_STATUSES.contains(&answer.status().as_u16()) => {
                Attempt::Refused(format!("it answered {}", answer.status()))
            }
            Ok(answer) => {
                Attempt::Failed(format!("it answered {}", answer.status()), clock::retry_after(answer.headers()))
            }
            Err(error) => Attempt::Failed(format!("{:#}", anyhow::Error::from(error.without_url())), None),
        })
    }
}
