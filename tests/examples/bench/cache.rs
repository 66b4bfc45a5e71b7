//! How much of what the model is sent a provider can serve from its cache.

use glovebox_tests::model::{APIS, Model, Request, bash, say};
use glovebox_tests::server::Server;

use crate::figures::Target::AtLeast;
use crate::figures::judge;
use crate::rig::Stage;

const TURNS: usize = 3;
const CALLS_IN_A_TURN: usize = 10;

/// Of the parts that begin the request as they began the one before, and of all. Bytes stand for tokens.
fn sizes(earlier: Option<&Request>, request: &Request) -> (usize, usize) {
    let (earlier, parts) = (earlier.map(Request::prefix).unwrap_or_default(), request.prefix());
    let shared = parts.iter().zip(&earlier).take_while(|(own, other)| own == other).count();
    let size = |count| parts.iter().take(count).map(|part| part.to_string().len()).sum();
    (size(shared), size(parts.len()))
}

pub async fn measure(stage: &Stage) {
    let mut least = f64::MAX;
    for api in APIS {
        let model = Model::start().await;
        let project = format!("[projects.default]\nsources = [{{ path = {:?} }}]", stage.trees.join("default/app"));
        let server = Server::with(&(model.config_for(api) + &project)).await;
        let session = server.session().await;
        for turn in 0..TURNS {
            let read =
                |call| bash(&format!("find app -name '*.rs' | sort | sed -n {turn}{call}1p | xargs head -n 120"));
            model.will((0..CALLS_IN_A_TURN).map(read).chain([say("That rules it out.")]));
            session.ask("Why is it slow?").await;
        }
        let requests = model.requests();
        let each = (0..requests.len()).map(|index| sizes(requests[..index].last(), &requests[index]));
        let (cached, all) = each.fold((0, 0), |sums, (cached, all)| (sums.0 + cached, sums.1 + all));
        println!("{api}: {cached} of {all} bytes in {} requests", requests.len());
        least = least.min(100.0 * cached as f64 / all as f64);
    }
    judge("Input that can come from the provider's cache, over 30 calls", least, "%", AtLeast(90.0));
}
