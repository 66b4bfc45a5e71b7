//! Answering what waits for a person.

use axum::Json;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::routes;

use crate::auth::{SecondApproval, User};
use crate::event::Event;
use crate::gate::Answer;
use crate::http::access::{Approver, writable};
use crate::http::app::{AppState, Routes};
use crate::http::extract::{Input, Segments};
use crate::http::problem::{Problem, Result};
use crate::id::{ApprovalId, SessionId};

const LONGEST_REASON: usize = 2000;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(decide)).routes(routes!(second_approvals))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Decision {
    allow: bool,
    /// With a no: what the model should know.
    reason: Option<String>,
    /// With a yes: it covers the approval's `scope` for the rest of the turn.
    #[serde(default)]
    for_turn: bool,
}

#[derive(Serialize, ToSchema)]
struct Decided {
    approval_id: ApprovalId,
    allow: bool,
}

/// Allow or deny what is waiting for approval
#[utoipa::path(post, path = "/sessions/{id}/approvals/{approval_id}", request_body = Decision, responses((status = 200, body = Decided)))]
async fn decide(
    app: AppState,
    approver: Approver,
    path: Segments,
    Input(decision): Input<Decision>,
) -> Result<Json<Decided>> {
    let Decision { allow, reason, for_turn } = decision;
    let reason = reason.map(|reason| reason.trim().to_owned()).filter(|reason| !reason.is_empty());
    if allow && reason.is_some() || !allow && for_turn {
        return Err(Problem::bad_request("`reason` goes with a no, and `for_turn` with a yes"));
    } else if reason.as_ref().is_some_and(|reason| reason.chars().count() > LONGEST_REASON) {
        return Err(Problem::bad_request(format!("a reason may have {LONGEST_REASON} characters")));
    }
    match approver {
        Approver::Owner(own) if allow => app.sessions.allow(&writable(*own)?, path.id("approval_id"), for_turn).await?,
        Approver::Owner(own) => app.sessions.deny(&own, path.id("approval_id"), reason).await?,
        Approver::Second(approval) => {
            app.sessions.decide_as_second(&approval, Answer { allow, reason, for_turn }).await?
        }
    }
    Ok(Json(Decided { approval_id: path.id("approval_id"), allow }))
}

#[derive(Serialize, ToSchema)]
struct Waiting {
    session_id: SessionId,
    /// The name of the session's owner, who has said yes.
    owner: String,
    /// Its `approval_requested`.
    event: Event,
}

#[derive(Serialize, ToSchema)]
struct WaitingList {
    approvals: Vec<Waiting>,
}

/// List the approvals in other people's sessions that you can give as the second person
#[utoipa::path(get, path = "/approvals", responses((status = 200, body = WaitingList)))]
async fn second_approvals(app: AppState, user: User) -> Result<Json<WaitingList>> {
    let describe = |approval: SecondApproval| Waiting {
        session_id: approval.session_id().clone(),
        owner: approval.owner_name,
        event: approval.event,
    };
    Ok(Json(WaitingList { approvals: app.auth.second_approvals(&user).await?.into_iter().map(describe).collect() }))
}
