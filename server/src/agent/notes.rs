//! What the model is told of an event that is not part of the conversation.

use crate::event::{Body, Reason, Removal};

/// `is_shown` says whether the event's picture, if it has one, goes to the model.
pub fn note(body: &Body, is_shown: bool) -> Option<String> {
    let text = match body {
        Body::TurnFinished { reason: Reason::Stopped, .. } => "The user stopped that turn.",
        Body::TurnFinished { reason: Reason::Interrupted, detail: Some(detail), .. } => detail,
        Body::TurnFinished { reason: Reason::Interrupted, .. } => "That turn was cut short by a restart of the server.",
        Body::SandboxRemoved { cause } => {
            let cause = match cause {
                Removal::Archived => "when this session was archived",
                Removal::Reaped => "after lying idle",
                Removal::Lost => "unexpectedly",
            };
            &format!(
                "The sandbox was destroyed {cause}. What was written or installed in it is gone. \
                 The next command gets a new one, with the project's sources, the attachments and /workspace/out."
            )
        }
        Body::SandboxCreated { task, left_out, .. } if task.is_some() || !left_out.is_empty() => {
            let new = task.iter().map(|task| {
                format!("The task `{task}` has a new sandbox, with nothing from earlier work. It will persist.")
            });
            &new.chain(left_out.iter().cloned()).collect::<Vec<_>>().join("\n")
        }
        Body::SandboxResumed { task } => {
            &format!("This is the persistent sandbox of the task `{task}`. Other sessions may have changed its files.")
        }
        Body::AttachmentFailed { name, cause } => &format!("The attachment {name} is not in the sandbox: {cause}."),
        Body::JobFinished { job_id, .. } => &format!("The job {job_id} has ended."),
        Body::SandboxRolledBack => "The sandbox's machine crashed, and its most recent file changes may be gone.",
        Body::FileNotSaved { path, cause } => &format!("/workspace/out/{path} will not outlive the sandbox: {cause}."),
        Body::CopiedFrom { owner, .. } => &format!(
            "All above happened in a session of {owner}'s, and this is a copy. Commands now run as the present user, in a \
             new sandbox with the project's sources, the attachments and /workspace/out. Other files are not here."
        ),
        Body::AttachmentAdded { name, size, image } => {
            let unseen = if image.is_some() && !is_shown { " It is a picture that you are not shown." } else { "" };
            &format!("The user attached /workspace/attachments/{name} ({size} bytes).{unseen}")
        }
        _ => return None,
    };
    Some(format!("[{text}]"))
}
