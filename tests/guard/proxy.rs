//! Which calls are passed on, and which messages then count as held. The mock checks every signature.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::running::Guard;
use super::*;
use crate::support::http;
use crate::support::process::{Output, PYTHON};

#[test]
fn calls_pass_in_both_protocols_and_no_body_or_receipt_is_logged() {
    let host = Host::plain();
    let mut guard = host.guard("");
    let body = "private: é + 100% = ✓";
    let send = json!({"QueueUrl": QUEUE, "MessageBody": body}).to_string();
    guard.post("/", "x-amz-target: AmazonSQS.SendMessage\r\nx-amzn-trace-id: Root=1\r\n", &send).ok();
    guard.form("SendMessage", &[("MessageBody", body)]).ok();
    assert_eq!(host.state().traces, ["Root=1"]);
    assert_mentions(guard.poll().ok(), &[body]);
    assert_mentions(guard.post("/123456789012/jobs?Action=ReceiveMessage", "", "").ok(), &["<Message>", body]);

    // SQS quotes the receipt when it refuses one.
    host.state().failing = vec!["ChangeMessageVisibility"];
    guard.have_worker_run("exit 0");
    assert_eq!(guard.status(), 0);
    assert_mentions(guard.log(), &["Handing back 2", "InvalidParameterValue", "come back at their visibility timeout"]);
    guard.assert_silent_on("private");
    guard.assert_silent_on("receipt+");
    assert_eq!(host.counts(), [0, 2]);
}

#[test]
fn a_stranger_is_served_only_the_named_queues() {
    let host = Host::plain();
    let guard = host.guard("");
    let (own, calls) = (format!("http://{}/123456789012/jobs", guard.address), host.state().calls.len());
    for action in ["GetQueueUrl", "CreateQueue", "ListQueues"] {
        assert_mentions(guard.call(action, json!({"QueueName": "jobs"})).ok(), &[&own]);
        assert_mentions(guard.form(action, &[("QueueName", "jobs")]).ok(), &[&format!("<QueueUrl>{own}<")]);
    }
    let long = "x".repeat(10_000);
    for (guarded, other) in [("jobs", &long[..]), ("jobs", "pay"), ("12345", "54321"), ("us-east-1", "eu-west-1")] {
        let url = QUEUE.replace(guarded, other);
        assert_eq!(guard.call("ReceiveMessage", json!({"QueueUrl": url})).reply().0, 403, "{url}");
        assert_eq!(guard.form("PurgeQueue", &[("QueueUrl", &url)]).reply().0, 403, "{url}");
    }
    assert_mentions(guard.call("GetQueueUrl", json!({"QueueName": "pay"})).reply().1, &["pay", "--queue"]);
    assert_eq!(guard.call("StartMessageMoveTask", json!({})).reply().0, 403);
    assert_eq!(guard.post("/", "", "nonsense").reply().0, 400);
    assert_eq!(guard.post("/", "x-amz-target: AmazonSQS.SendMessage\r\n", "[").reply().0, 400);
    assert_eq!(host.state().calls.len(), calls);
    assert_mentions(guard.log(), &["is not guarded"]);
    guard.assert_silent_on(&long[..100]);
}

#[test]
fn a_call_that_is_not_signed_is_refused() {
    let host = Host::plain();
    let (guard, calls) = (host.guard(""), host.state().calls.len());
    for headers in ["", "authorization: Basic eA==\r\n"] {
        let (status, body) = guard.post_as_is("/123456789012/jobs?Action=PurgeQueue", headers, "").reply();
        assert_eq!((status, body.contains("not signed")), (403, true));
    }
    assert_eq!(host.state().calls.len(), calls);
}

#[test]
fn a_call_for_another_queue_goes_to_that_queue_if_the_guards_credentials_signed_it() {
    let host = Host::plain();
    let guard = Guard::start(&mut host.command("--listen localhost:0"));
    let call = |action, input| guard.signed("made-up", "us-east-1", action, input);
    let (results, foreign) = (QUEUE.replace("jobs", "results"), QUEUE.replace("123456789012", "210987654321"));
    assert_mentions(call("GetQueueUrl", json!({"QueueName": "results"})).ok(), &[&results]);
    let input = json!({"QueueName": "jobs", "QueueOwnerAWSAccountId": "210987654321"});
    assert_mentions(call("GetQueueUrl", input).ok(), &[&foreign]);
    for url in [&results, &foreign] {
        call("SendMessage", json!({"QueueUrl": url, "MessageBody": "result"})).ok();
    }
    let forged = guard.signed("guessed", "us-east-1", "SendMessage", json!({"QueueUrl": results, "MessageBody": "x"}));
    assert_eq!(forged.reply().0, 403);
    assert_eq!(host.state().sends, [&results[..], &foreign]);

    let own = format!("\"http://{}/123456789012/jobs\"", guard.address);
    assert_mentions(call("ListQueues", json!({})).ok(), &[&own, &QUEUE.replace("jobs", "jobs-2")]);
    host.state().failing = vec!["ListQueues"];
    assert_mentions(call("ListQueues", json!({})).ok(), &[&own]);
    call("ReceiveMessage", json!({"QueueUrl": results})).ok();
    assert_mentions(guard.log(), &["\"results\", which is NOT GUARDED"]);
}

#[test]
fn a_namesake_in_another_region_is_not_taken_for_the_guarded_queue() {
    let host = Host::plain();
    let (guard, calls) = (host.guard(""), host.state().calls.len());
    for (region, action, input) in [
        ("eu-west-1", "GetQueueUrl", json!({"QueueName": "jobs"})),
        ("eu-west-1", "CreateQueue", json!({"QueueName": "jobs"})),
        ("eu-west-1", "SendMessage", json!({"QueueUrl": "http://localhost:1/123456789012/jobs"})),
        ("us-east-1", "SendMessage", json!({"QueueUrl": QUEUE.replace("us-east-1", "eu-west-1")})),
    ] {
        assert_mentions(guard.signed("made-up", region, action, input).reply().1, &["does not serve that region"]);
    }
    assert_eq!(host.state().calls.len(), calls);
}

#[test]
fn a_worker_with_its_own_credentials_and_a_proxy_reaches_every_queue_through_the_guard() {
    const WORKER: &str = "import boto3, os
sqs = boto3.client('sqs', aws_access_key_id='other', aws_secret_access_key='other')
url = lambda name: sqs.get_queue_url(QueueName=name)['QueueUrl']
message = sqs.receive_message(QueueUrl=url('jobs'))['Messages'][0]
sqs.send_message(QueueUrl=url('results'), MessageBody='result')
sqs.delete_message(QueueUrl=url('jobs'), ReceiptHandle=message['ReceiptHandle'])
print(os.environ['NO_PROXY'], os.environ['no_proxy'])";
    let (host, proxied) = (Host::ecs(), Arc::new(AtomicBool::new(false)));
    let is_used = Arc::clone(&proxied);
    let port = http::serve(move |_| {
        is_used.store(true, Ordering::Relaxed);
        Reply::status(502, "")
    });
    let mut command = host.send(1, "job").command("--");
    command.envs(["HTTP_PROXY", "http_proxy", "ALL_PROXY"].map(|name| (name, format!("http://127.0.0.1:{port}"))));
    command.env("NO_PROXY", "shop.example").env_remove("no_proxy").args([PYTHON, "-c", WORKER]);
    assert_eq!(Output::of(&mut command).ok().stdout, "shop.example,127.0.0.1 shop.example,127.0.0.1\n");
    assert_eq!(host.state().sends, [QUEUE.replace("jobs", "results")]);
    assert_eq!((host.count("protect"), proxied.load(Ordering::Relaxed)), (1, false));
}

#[test]
fn a_bad_start_is_explained() {
    let host = Host::plain();
    let assert_refused = |command: &mut std::process::Command, words| {
        let output = Output::of(command);
        assert_eq!(output.code, 2, "{output:?}");
        assert_mentions(output.stderr, &[words]);
    };
    for address in ["0.0.0.0:8477", "[::]:8477", "192.0.2.1:8477", "127.0.0.1"] {
        assert_refused(&mut host.command(&format!("--listen {address} -- true")), "loopback");
    }
    assert_refused(&mut host.command("-- no-such-worker"), "starting no-such-worker");
    assert_refused(&mut host.command("--break-every 0s -- true"), "--break-every");
    let own = format!("127.0.0.1:{}", crate::support::process::free_port());
    let mut looped = host.command(&format!("--listen {own}"));
    assert_refused(looped.env("AWS_ENDPOINT_URL_SQS", format!("http://{own}")), "for the worker alone");
    for name in ["AWS_USE_FIPS_ENDPOINT", "AWS_USE_DUALSTACK_ENDPOINT"] {
        assert_refused(host.command("-- true").env(name, "true"), name);
    }
    let profile = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&profile, "[default]\nuse_fips_endpoint = true\n").unwrap();
    assert_refused(host.command("-- true").env("AWS_CONFIG_FILE", profile.path()), "in the profile too");
    let twin = QUEUE.replace("us-east-1", "eu-west-1");
    assert_refused(&mut host.command(&format!("--queue {twin} -- true")), "two regions");
    host.state().failing = vec!["GetQueueAttributes"];
    assert_refused(&mut host.command("-- true"), "sqs:GetQueueAttributes");
}

#[test]
fn the_worker_is_given_the_guards_url_for_a_guarded_queue_and_for_no_other() {
    let (host, elsewhere) = (Host::plain(), QUEUE.replace("us-east-1", "eu-west-1"));
    let mut command = host.command("-- sh -c");
    command.args(["echo given $AWS_ENDPOINT_URL_SQS $HERE $THERE $0", &format!("--url={QUEUE}")]);
    let mut guard = Guard::start(command.env("HERE", QUEUE).env("THERE", &elsewhere));
    assert_eq!(guard.status(), 0);
    let (endpoint, path) = (format!("http://{}", guard.address), "/123456789012/jobs");
    assert_mentions(guard.log(), &[&format!("given {endpoint} {endpoint}{path} {elsewhere} --url={endpoint}{path}")]);
}

#[test]
fn what_fails_in_a_batch_is_still_held() {
    let host = Host::plain();
    let guard = host.send(8, "job").guard("");
    let mut receipts = guard.call("ReceiveMessage", json!({"MaxNumberOfMessages": 4})).receipts();
    receipts.extend(guard.form("ReceiveMessage", &[("MaxNumberOfMessages", "4")]).receipts());
    for (action, seconds) in [("DeleteMessageBatch", None), ("ChangeMessageVisibilityBatch", Some(0))] {
        let mut entry = |id| json!({"Id": id, "ReceiptHandle": receipts.pop(), "VisibilityTimeout": seconds});
        guard.call(action, json!({"Entries": [entry("fails"), entry("works")]})).ok();

        let mut fields = Vec::new();
        for (number, id) in [(1, "fails"), (2, "works")] {
            let key = |name| format!("{action}RequestEntry.{number}.{name}");
            fields.extend([(key("Id"), id.to_owned()), (key("ReceiptHandle"), receipts.pop().unwrap())]);
            fields.extend(seconds.map(|seconds| (key("VisibilityTimeout"), seconds.to_string())));
        }
        guard.form(action, &fields.iter().map(|(key, value)| (&key[..], &value[..])).collect::<Vec<_>>()).ok();
    }
    assert_eq!(host.counts(), [2, 4]);
    guard.stop();
    guard.await_log("The worker holds 4.");
}

#[test]
fn a_message_is_held_for_its_visibility_timeout_however_that_is_set() {
    let host = Host::plain();
    let guard = host.send(4, "job").guard("");
    let [shortened, handed_back, undeleted] = [(); 3].map(|()| guard.take());
    guard.call("ReceiveMessage", json!({"VisibilityTimeout": 1})).ok();
    guard.hide(&shortened, 1).ok();
    guard.form("ChangeMessageVisibility", &[("ReceiptHandle", &handed_back), ("VisibilityTimeout", "0")]).ok();
    host.state().failing = vec!["DeleteMessage"];
    assert_eq!(guard.call("DeleteMessage", json!({"ReceiptHandle": undeleted})).reply().0, 400);
    // Until the worker asks for more, it is taken to be working on what has timed out.
    host.state().failing = vec!["ReceiveMessage"];
    guard.poll().reply();
    pause(1.1);
    guard.stop();
    guard.await_log("The worker holds 1.");
}

#[test]
fn a_message_stays_held_while_its_extension_is_under_way() {
    let host = Host::plain();
    host.state().visibility = 4;
    let mut guard = host.send(1, "job").guard("");
    host.state().stalled = vec!["ChangeMessageVisibility"];
    let extension = guard.hide(&guard.take(), 900);
    guard.stop();
    pause(4.2);
    host.state().stalled.clear();
    extension.ok();
    guard.assert_worker_is_left_alone();
}

#[test]
fn a_message_for_a_worker_that_has_hung_up_is_handed_back() {
    let host = Host::plain();
    let guard = host.send(1, "job").guard("");
    host.state().stalled = vec!["ReceiveMessage"];
    let poll = guard.poll();
    host.await_calls("ReceiveMessage", 1);
    drop(poll);
    // Once this is answered, the guard has seen the first connection close.
    guard.call("GetQueueAttributes", json!({})).ok();
    host.state().stalled.clear();
    eventually("the message", || (host.count("ChangeMessageVisibility") == 1 && host.counts() == [1, 0]).then_some(()));
    guard.take();
}
