//! Bare `aws` and boto3, against moto with its signature checks on.

use glovebox_tests::client::{field, of_type, text};
use glovebox_tests::issuer::Issuer;
use glovebox_tests::production::{moto, python_libraries};
use glovebox_tests::server::Server;
use glovebox_tests::tls::Authority;
use glovebox_tests::{assert_contains, holds, json};
use rustix::process::Signal;

const AWS: &str = "python3 -m awscli --output text";

#[tokio::test]
async fn the_gateway_signs_as_the_user_and_reads_get_a_read_only_session() {
    let (mut moto, issuer, authority) = (moto().await, Issuer::start().await, Authority::default());
    let secure = authority.front_of(moto.port).await;
    let service = |name: &str, url: &str| {
        format!(
            "[projects.default.services.{name}]\nkind = 'aws'\nurl = '{url}'\nlogin = 'idp'\nregion = 'eu-west-1'\n\
             role = 'arn:aws:iam::123456789012:role/oncall'\n"
        )
    };
    let config = [
        authority.config(),
        issuer.login("idp") + "allow = ['*']\n[projects.default]\n",
        python_libraries("aws-clients"),
        service("plain", &moto.url),
        service("secure", &secure.url),
        service("without-sts", &issuer.server.url),
    ];
    let server = Server::with(&config.concat()).await;
    let claims = json!({ "sub": "1", "preferred_username": "alice smith" });
    let session = issuer.try_sign_in(&server, claims).await.0.new_session().await;
    assert_contains(&server.command(&["doctor"]).await.1, "Each person's own credential");

    let identity = session.sh(&format!("{AWS} sts get-caller-identity --query Arn")).await;
    assert_eq!(identity, "arn:aws:sts::123456789012:assumed-role/oncall/alice-smith");
    let reads = "import boto3\nfor name in ('plain', 'secure'):\n    client = boto3.Session(profile_name=name).client\n    \
        print(len(client('ec2').describe_instances()['Reservations']), client('s3').list_objects_v2(Bucket='logs')['KeyCount'], \
        client('logs').describe_log_groups()['logGroups'][0]['logGroupName'])";
    assert_eq!(session.sh(&format!("python3 -c \"{reads}\"")).await, "0 0 shop\n0 0 shop");
    assert!(of_type(&session.events().await, "approval_requested").is_empty());

    // Over TLS the body is sent in pieces with a trailer, and otherwise with its hash.
    session.sh("head -c 3000000 /dev/urandom > dump").await;
    let copy = |profile| format!("--profile {profile} s3 cp --quiet dump s3://logs/{profile}");
    for (command, summary, allow, said) in [
        (
            "logs delete-log-group --log-group-name shop".into(),
            "Call logs:DeleteLogGroup with logGroupName=shop in eu-west-1, on plain as alice smith at idp",
            false,
            "the user denied it",
        ),
        (
            "secretsmanager get-secret-value --secret-id db".into(),
            "Call secretsmanager:GetSecretValue with SecretId=db",
            true,
            "the-stored-password",
        ),
        ("ec2 create-vpc --cidr-block 10.0.0.0/16".into(), "Call ec2:CreateVpc", true, "10.0.0.0/16"),
        (
            "iam create-user --user-name mallory".into(),
            "Call iam:CreateUser with UserName=mallory",
            true,
            "AccessDenied",
        ),
        (copy("plain"), "/logs/plain in S3, on plain", true, ""),
        (copy("secure"), "/logs/secure in S3, on secure", true, ""),
    ] {
        let (message, held) = session.until_held(&format!("{AWS} {command}")).await;
        assert_contains(text(&held["summary"]), summary);
        session.decide(&held, allow).await;
        assert_contains(&session.output_of(&message).await, said);
    }
    session.sh(&format!("{AWS} s3 sync --quiet s3://logs back && cmp dump back/plain && cmp dump back/secure")).await;
    let too_large =
        format!("head -c 1048577 dump > large; {AWS} lambda invoke --function-name a --payload fileb://large b");
    assert_contains(&session.output(&too_large).await, "may have a body of 1 MiB");

    let log = moto.daemon.output();
    for part in [
        "minted alice-smith arn:aws:iam::aws:policy/ReadOnlyAccess eyJ",
        "minted alice-smith None eyJ",
        "signed ec2:DescribeInstances narrowed",
        "signed s3:GetObject narrowed",
        "signed ec2:CreateVpc whole",
    ] {
        assert_contains(&log, part);
    }
    assert!(!log.contains("DeleteLogGroup"));
    let seen = session.sh("{ env; cat $AWS_CONFIG_FILE; } | rev").await.chars().rev().collect::<String>();
    let secrets = log.lines().filter(|line| line.starts_with("signed") || line.starts_with("minted alice"));
    assert!(secrets.map(|line| line.rsplit(' ').next().unwrap()).all(|secret| !holds(seen.as_bytes(), secret)));

    // Any other key goes out as it is, and moto checks it.
    let (message, held) = session
        .until_held(&format!("AWS_ACCESS_KEY_ID=a AWS_SECRET_ACCESS_KEY=b {AWS} logs describe-log-groups"))
        .await;
    session.decide(&held, true).await;
    assert_contains(&session.output_of(&message).await, "security token included in the request is invalid");

    moto.daemon.end(Signal::KILL);
    let events = session.ask(&format!("!AWS_MAX_ATTEMPTS=1 {AWS} s3 ls 2>/dev/null | wc -l")).await;
    assert_contains(field(&events, "tool_finished", "output")[0], "The service `plain` cannot be reached");
    let events =
        session.ask(&format!("!AWS_MAX_ATTEMPTS=1 {AWS} --profile without-sts ec2 delete-vpc --vpc-id a")).await;
    assert_contains(field(&events, "tool_finished", "output")[0], "the service `without-sts`");
    let logged = Vec::from_iter(of_type(&events, "request").into_iter().map(|own| json!([own["write"], own["sent"]])));
    assert_eq!(logged, [json!([true, false])], "a write that cannot be signed is logged as refused");
}
