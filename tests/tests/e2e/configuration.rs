//! Mistakes in the configuration, and the forms in which people save it.

use glovebox_tests::server::Server;
use glovebox_tests::{Value, assert_contains};

const ALERTS: &str = "[alerts.a]\nkind = 'json'\nsecret = 'hunter2-hunter2'\n";
const LOGIN: &str = "[login.forge]\nissuer = 'http://127.0.0.1:1'\nclient_id = 'x'";

#[tokio::test]
async fn a_mistake_is_told_with_its_line_key_and_remedy() {
    let mut server = Server::prepare().files(&[("a/shop/x", ""), ("b/shop/x", ""), ("key", "hunter2-hunter2")]);
    for (config, place, advice) in [
        ("\nlisen = '127.0.0.1:1'", "line 2: `lisen`", "expected one of `listen`"),
        ("listen = 8080", "line 1: `listen`", "socket address"),
        ("\n\n[models.default\n", "line 3", "mend the TOML"),
        ("database_url = hunter2-hunter2", "line 1", "quotes"),
        ("public_url = 'ops.example.com'", "line 1: `public_url`", "https://"),
        ("[models.default]\nname = 'x'\napi = 'gemini'", "line 3: `models.default.api`", "`anthropic`"),
        (
            "[models.default]\napi = 'openai'\nname = 'x'\napi_key = { env = 'NOPE' }",
            "line 4: `models.default.api_key`",
            "NOPE is not set",
        ),
        ("[models.default]\napi_key = { fiel = 'hunter2-hunter2' }", "line 2: `models.default.api_key`", "{ file ="),
        (LOGIN, "line 1: `login.forge.allow`", "admits everyone"),
        (&format!("{LOGIN}\nallow = ['ops']"), "line 4: `login.forge.allow[0]`", "group:NAME"),
        (
            &format!("{LOGIN}\nallow = ['*']\nauthorize_params = {{ state = 'x' }}"),
            "line 5: `login.forge.authorize_params.state`",
            "remove it",
        ),
        ("[sandboxes.default]\nreap_after = 120", "line 2: `sandboxes.default.reap_after`", "\"2h\""),
        (
            "[sandboxes.default]\nbackend = 'sprites'\ntoken = 'x'\nmemory = '1GiB'",
            "line 4: `sandboxes.default.memory`",
            "own command line",
        ),
        ("[alerts.a]\nkind = 'json'", "line 1: `alerts.a`", "missing field `secret`"),
        ("[alerts.a]\nkind = 'json'\nsecret = 'abc'", "line 3: `alerts.a.secret`", "openssl rand"),
        (&format!("{ALERTS}project = 'shop'"), "line 4: `alerts.a.project`", "name one of `default`"),
        (&format!("{ALERTS}groups = ['oncall']"), "line 4: `alerts.a.groups`", "no group `oncall`"),
        (&format!("{ALERTS}notify = 'slack:#ops'"), "line 4: `alerts.a.notify`", "slack:C0123456"),
        (&format!("{ALERTS}notify = 'slack:C1'"), "line 4: `alerts.a.notify`", "no [slack] table"),
        (&format!("{ALERTS}notify = 'hunter2-hunter2'"), "line 4: `alerts.a.notify`", "a webhook's URL"),
        (&format!("{ALERTS}max_at_once = 0"), "line 4: `alerts.a.max_at_once`", "above zero"),
        (
            &format!("{ALERTS}[sandboxes.default]\nmax_total = 2"),
            "line 5: `sandboxes.default.max_total`",
            "leave people none",
        ),
        (&format!("{ALERTS}[sandboxes.default]\nbackend = 'local'"), "line 1: `alerts.a.project`", "isolates nothing"),
        (
            "[slack]\napp_token = 'xoxb-hunter2-hunter2'\nbot_token = 'xoxb-x'",
            "line 2: `slack.app_token`",
            "starts with xapp-",
        ),
        (
            "[projects.a.services.b]\nkind = 'http'\nurl = 'https://a.test'\npersonal = 'Token'\nunattended = true",
            "line 5: `projects.a.services.b.unattended`",
            "give it a `secret`",
        ),
        ("public_url = 'http://a.test/api/v1'", "line 1: `public_url`", "choose another"),
        ("[outbound]\nca_file = 'key'", "line 2: `outbound.ca_file`", "certificate"),
        (
            "[[projects.a.credentials]]\nenv = 'T'\nsecret = 'abcd'\nwrites = 'ask'",
            "line 1: `projects.a.credentials[0].hosts`",
            "list the hosts",
        ),
        (
            "[[projects.a.credentials]]\nenv = 'T'\nsecret = 'abcd'\nmode = 'sealed'",
            "line 1: `projects.a.credentials[0].hosts`",
            "list the hosts",
        ),
        (
            "[[projects.a.credentials]]\nenv = 'T'\nhosts = ['*.a.test']",
            "line 3: `projects.a.credentials[0].hosts[0]`",
            "no wildcard",
        ),
        ("[[projects.a.credentials]]\nenv = 'T=hunter2'", "line 2: `projects.a.credentials[0].env`", "letters, digits"),
        ("[groups]\noncall = ['email:a@b.test']", "line 2: `groups.oncall[0]`", "LOGIN/email:"),
        ("[groups]\noncall = ['forge/*']", "line 2: `groups.oncall[0]`", "nobody signs in"),
        ("[projects.a]\ngroups = ['ops']", "line 2: `projects.a.groups`", "LOGIN/group:NAME"),
        ("[projects.a]\ngroups = []", "line 2: `projects.a.groups`", "admit nobody"),
        ("[limits]\nrequests_per_minute = 0", "line 2: `limits.requests_per_minute`", "nonzero"),
        ("encryption_key = 'hunter2-hunter2'", "line 1: `encryption_key`", "openssl rand"),
        ("lease = '10ms'", "line 1: `lease`", "between"),
        ("[blobs]\nbucket = 's3://a/b'", "line 2: `blobs.bucket`", "`prefix`"),
        ("[blobs]\nendpoint = 'http://a.test'", "line 1: `blobs.bucket`", "name the bucket"),
        ("[projects.a]\nsandbox = 'big'", "line 2: `projects.a.sandbox`", "`default`"),
        ("[projects.a]\nnetwork = ['https://example.com']", "line 2: `projects.a.network[0]`", "no scheme"),
        ("[projects.a]\nenv = { 'A-B' = 'x' }", "line 2: `projects.a.env", "letters, digits"),
        (
            "[projects.a]\nsources = [\n{ path = 'a/shop' },\n{ path = 'nowhere' }]",
            "line 4: `projects.a.sources[1].path`",
            "no folder",
        ),
        (
            "[projects.a]\nsources = [{ path = 'a/shop' }, { path = 'b/shop' }]",
            "line 2: `projects.a.sources[1].name`",
            "name =",
        ),
        (
            "[projects.a]\nsources = [{ git = 'https://x:hunter2-hunter2@example.com/a' }]",
            "line 2: `projects.a.sources[0].git`",
            "`token`",
        ),
        (
            "[projects.a]\nclis = [{ name = 'x', url = 'https://example.com/x' }]",
            "line 2: `projects.a.clis[0].sha256`",
            "sha256sum",
        ),
        ("[projects.a]\nfiles = { '~/x' = 'glovebox.toml' }", "line 2: `projects.a.files`", "Glovebox's own"),
        (
            "[[projects.a.credentials]]\nenv = 'T'\nlogin = 'forge'",
            "line 3: `projects.a.credentials[0].login`",
            "no [login.forge]",
        ),
    ] {
        let report = server.refusal(config).await;
        for part in [&format!("glovebox.toml, {place}"), advice, "To mend it: "] {
            assert_contains(&report, part);
        }
        assert!(!report.contains("hunter2"), "{report}");
    }
}

#[tokio::test]
async fn all_mistakes_are_told_at_once_and_none_that_only_follows_from_another() {
    let mut server = Server::prepare();
    // Each line that is wrong says which key its mistake has.
    for config in [
        "lisen = 1 # lisen
         public_url = 'ops.example.com' # public_url
         lease = '10ms' # lease
         [models.default]
         api = 'gemini' # models.default.api
         name = 'x'
         base_url = 'localhost' # models.default.base_url
         [sandboxes.default]
         backend = 'dokcer' # sandboxes.default.backend
         image = 'debian'
         [projects.a]
         sandbox = 'big' # projects.a.sandbox
         network = [
           'https://a.test', # projects.a.network[0]
           'b.test',
           'c.test/path', # projects.a.network[2]
         ]
         [[projects.a.credentials]] # projects.a.credentials[0]
         secret = 'abcd'
         [[projects.a.credentials]]
         env = 'T'
         login = 'forge' # projects.a.credentials[1].login
         [projects.a.services.db]
         kind = 'mysql' # projects.a.services.db.kind
         ulr = 'x' # projects.a.services.db.ulr",
        "listen = 127.0.0.1:8080 #
         [limits]
         steps = 0 # limits.steps
         [projects.a]
         instructions = “curly” #
         writes = 'never' # projects.a.writes",
        "[sandboxes.default]
         backend = 'virtual'
         [projects.a]
         writes = 'deny' # projects.a.writes
         lifetime = 'persistent' # projects.a.lifetime
         [projects.b]
         network = ['a.test'] # projects.b.network",
    ] {
        let report = server.refusal(config).await;
        let told = report.lines().filter_map(|line| line.strip_prefix("glovebox.toml, line ")?.split_once(": "));
        let told = told.map(|(line, rest)| {
            (
                line.parse().unwrap(),
                rest.strip_prefix('`').and_then(|rest| Some(rest.split_once("`: ")?.0)).unwrap_or(""),
            )
        });
        let wrong = (1..).zip(config.lines()).filter_map(|(line, text)| Some((line, text.split_once(" #")?.1.trim())));
        assert_eq!(Vec::<(u32, _)>::from_iter(told), Vec::from_iter(wrong.clone()), "{report}");
        assert_eq!(report.matches("To mend it").count(), wrong.count(), "{report}");
    }
}

#[tokio::test]
async fn a_file_saved_on_windows_works_and_its_paths_start_from_its_folder() {
    let config = "\u{feff}data_dir = 'state'\r\n[sandboxes.default]\r\nreap_after = '120m'\r\n[projects.a]\r\n\
                  sources = [{ path = 'shop/' }]\r\ncredentials = [{ env = 'T', secret = { file = 'key' } }]\r\n";
    let mut server =
        Server::prepare().files(&[("etc/g.toml", config), ("etc/shop/x", "found"), ("etc/key", "12345678\r\n")]);
    server.arguments = ["--config", "etc/g.toml"].map(Into::into).into();
    server.restart().await;
    assert_eq!(server.session().await.sh("cat shop/x; echo \" ${#T}\"").await, "found 8");
    assert!(server.folder.join("etc/state/glovebox.db").exists());
}

#[tokio::test]
async fn a_data_folder_is_refused_while_in_use_or_with_the_wrong_key() {
    let mut first = Server::with("").await;
    let mut second = Server::prepare();
    let config = format!("data_dir = '{}'", first.folder.join("data").display());
    assert_contains(&second.refusal(&config).await, "another Glovebox is using");
    first.interrupt();
    std::fs::write(first.folder.join("data/encryption.key"), "0".repeat(64)).unwrap();
    assert_contains(&second.refusal(&config).await, "not the key");
}

#[tokio::test]
async fn the_examples_in_the_docs_are_valid() {
    let pages = [
        include_str!("../../../docs/providers.md"),
        include_str!("../../../docs/configuration.md"),
        include_str!("../../../docs/models.md"),
        include_str!("../../../docs/services.md"),
        include_str!("../../../docs/alerts.md"),
        include_str!("../../../docs/slack.md"),
    ];
    let examples: Vec<_> = pages
        .iter()
        .flat_map(|page| page.split("```toml\n").skip(1))
        .map(|rest| rest.split("```").next().unwrap())
        .collect();
    assert!(pages.iter().all(|page| page.contains("```toml\n")));
    let quoted = examples.iter().flat_map(|example| example.split('"'));
    let secrets: Vec<_> = quoted.filter(|text| text.ends_with(".secret")).map(|file| (file, "dummy-secret")).collect();
    let slack_tokens = [("slack-app.secret", "xapp-dummy"), ("slack-bot.secret", "xoxb-dummy")];
    let mut server = Server::prepare().files(&secrets).files(&slack_tokens).files(&[("cli", ""), ("shop/x", "")]);
    server.env = ["MODEL_KEY", "DEEPSEEK_API_KEY", "CLONE_TOKEN"].map(|name| (name.into(), "dummy".into())).into();
    let schema: Value = serde_json::from_str(&server.command(&["schema"]).await.1).unwrap();
    let (mut schemas, mut compiler) = (boon::Schemas::new(), boon::Compiler::new());
    compiler.add_resource("urn:glovebox", schema).unwrap();
    let schema = compiler.compile("urn:glovebox", &mut schemas).unwrap();
    let validate =
        |text: &str| schemas.validate(&toml::from_str(text).unwrap(), schema).map_err(|error| format!("{error:#}"));
    for wrong in
        ["lisen = 1", "lease = 5", "projects.a.writes = 'never'", "alerts.a.kind = 'json'", "metrics_token.fiel = 'x'"]
    {
        assert!(validate(wrong).is_err(), "{wrong}");
    }
    for example in examples {
        validate(example).unwrap();
        let local = example
            .replace("/usr/local/bin/kubectl", "cli")
            .replace("~/.fly/bin/flyctl", "cli")
            .replace("[slack]", "[slack]\napi_url = 'http://127.0.0.1:1'")
            .replace("../shop", "shop");
        let lacks_login = local.contains("login = \"forge\"") && !local.contains("[login.forge]");
        server.restart_with(&if lacks_login { format!("{local}{LOGIN}\nallow = ['*']") } else { local }).await;
    }
}

/// A unit test in `config/json_schema.rs` does the same for the keys.
#[test]
fn the_reference_has_every_variable() {
    let reference = include_str!("../../../docs/configuration.md");
    let sources = glovebox_tests::files_under(concat!(env!("CARGO_MANIFEST_DIR"), "/../server/src").as_ref());
    // That module only sets variables, for git.
    let code: String = sources
        .iter()
        .filter(|file| !file.ends_with("projects/git.rs"))
        .map(|file| std::fs::read_to_string(file).unwrap())
        .collect();
    for rest in code.split("\"GLOVEBOX_").skip(1) {
        let name: String = rest.chars().take_while(|c| c.is_ascii_uppercase() || *c == '_').collect();
        assert_contains(reference, &format!("GLOVEBOX_{name}"));
    }
}
