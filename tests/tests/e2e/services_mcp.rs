//! The tools of real MCP servers: Grafana's, and two made with the official SDK.

use glovebox_tests::client::{Session, of_type, text};
use glovebox_tests::issuer::{CLIENT_SECRET, Issuer};
use glovebox_tests::model::{Model, call, say};
use glovebox_tests::production::{mcp_grafana, mcp_server};
use glovebox_tests::server::Server;
use glovebox_tests::{Value, assert_contains, json, listen, until};

async fn output(model: &Model, session: &Session, tool: &str, input: Value) -> String {
    text(&model.calls(session, tool, input).await["output"]).to_owned()
}

#[tokio::test]
async fn many_tools_cost_the_prompt_a_few_lines_and_a_result_is_evidence() {
    let found = json!([{ "uid": "shop", "title": "Checkout errors", "type": "dash-db" }]);
    let grafana =
        listen(axum::Router::new().route("/api/search", axum::routing::get(async || axum::Json(found)))).await;
    let (mcp, model) = (mcp_grafana(&grafana.url).await, Model::start().await);
    let mut server = Server::on_shared_host(&model.config()).await;
    let prompt_size = async |server: &Server| {
        model.will([say("Hello.")]);
        server.session().await.ask("Hello").await;
        Value::from(model.last_request().prefix()).to_string().len()
    };
    let without = prompt_size(&server).await;
    let service = format!("[projects.default.services.dashboards]\nkind = 'mcp'\nurl = '{}/mcp'\n", mcp.url);
    server.restart_with(&(model.config() + &service)).await;
    let added = prompt_size(&server).await - without;
    assert!(added < 1500, "{added}");
    assert_contains(&server.command(&["doctor"]).await.1, "it has 79 tools");

    let session = server.session().await;
    let list = output(&model, &session, "service_tools", json!({ "service": "dashboards" })).await;
    assert_contains(&list, "\nupdate_dashboard [needs approval]: ");
    assert_eq!(list.lines().count(), 79);
    let search = |arguments| json!({ "service": "dashboards", "tool": "search_dashboards", "arguments": arguments });
    let evidence = [json!({ "claim": "There is a dashboard", "quote": r#""title":"Checkout errors""# })];
    for (tool, input, expected) in [
        ("service_tools", json!({ "service": "dashboards", "tools": ["search_dashboards"] }), r#""query":{"#),
        ("service_tools", json!({ "service": "other" }), "The MCP services are: dashboards."),
        ("service_call", json!({ "service": "dashboards", "tool": "other" }), "has no tool `other`"),
        ("service_call", search(json!({ "querry": "x" })), "it has no argument"),
        ("service_call", search(json!({ "query": "Checkout" })), "Checkout errors"),
        ("report", json!({ "cause": "Errors", "evidence": evidence }), "Accepted"),
    ] {
        assert_contains(&output(&model, &session, tool, input).await, expected);
    }
    assert!(of_type(&session.events().await, "approval_requested").is_empty());
    assert_eq!(session.get("").await["sandbox"]["state"], "none");
}

#[tokio::test]
async fn each_user_calls_with_their_own_token_and_a_write_is_sent_once() {
    for has_old_sdk in [false, true] {
        let (issuer, provider, model) = (Issuer::start().await, Issuer::start().await, Model::start().await);
        let mut mcp = mcp_server(&provider.server.url, has_old_sdk).await;
        let config = format!(
            "{}{}allow = ['*']\n[login.deploys]\nclient_id = 'glovebox'\nclient_secret = '{CLIENT_SECRET}'\n\
             [projects.default.services.deploys]\nkind = 'mcp'\nurl = '{}/mcp'\nlogin = 'deploys'\n",
            model.config(),
            issuer.login("idp"),
            mcp.url
        );
        let mut server = Server::on_shared_host(&config).await;
        let input = |tool, service| json!({ "service": "deploys", "tool": tool, "arguments": { "service": service } });
        let mut sessions = Vec::new();
        for name in ["alice", "bob"] {
            let session = issuer.sign_in(&server, name).await.new_session().await;
            let read = async || output(&model, &session, "service_call", input("last_deploy", "shop")).await;
            assert_contains(&read().await, "deploys");
            provider.behaviour().claims = json!({ "sub": name });
            assert_eq!(session.client.visit("/login/deploys").await.status(), 200);
            assert_eq!(read().await, format!("shop 4.18.1 went out at 07:42, as {name} may know"));
            sessions.push(session);
        }
        let shared = format!(
            "[projects.a.services.b]\nkind = 'mcp'\nurl = '{}/mcp'\nsecret = '{}'",
            mcp.url,
            provider.latest_token()
        );
        let with_secret = Server::prepare().files(&[("glovebox.toml", &shared)]);
        assert_contains(&with_secret.command(&["doctor"]).await.1, "services.b: it has 2 tools");
        provider.remove("bob");
        let refused = output(&model, &sessions[1], "service_call", input("last_deploy", "shop")).await;
        assert_contains(&refused, "The service `deploys` refused the credential");

        let session = &sessions[0];
        let roll_back = |service| call("service_call", input("roll_back", service));
        let ask = async |allow| {
            let message = session.send("Roll it back").await;
            let held = session.stream(message["seq"].as_u64().unwrap()).await.until_type("approval_requested").await;
            assert_contains(text(&held["summary"]), ", on deploys as the owner's account at deploys");
            session.decide(&held, allow).await;
            message
        };
        for (allow, said) in [(false, "the user denied it"), (true, "done")] {
            model.will([roll_back("shop"), say("So be it.")]);
            assert_contains(&session.output_of(&ask(allow).await).await, said);
            assert_eq!(mcp.daemon.output().matches("rolled back").count(), usize::from(allow));
        }
        // The MCP server dies during the call. Once both servers have started again, the model tries once more.
        model.will([roll_back("fatal"), say("I cannot tell.")]);
        assert_contains(&session.output_of(&ask(true).await).await, "Its outcome is unknown");
        until("the server to die", async || mcp.daemon.exited().is_some()).await;
        mcp.start_again().await;
        server.restart().await;
        let repeated = output(&model, session, "service_call", input("roll_back", "fatal")).await;
        assert_contains(&repeated, "this call was sent before");
        assert!(!mcp.daemon.output().contains("rolled back"));
        session.assert_whole().await;
    }
}
