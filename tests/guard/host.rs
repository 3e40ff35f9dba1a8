//! What a worker's host can reach: one queue, the ECS agent and the instance's metadata. `Aws` answers the rest.

use std::process::Command;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::SystemTime;

use aws_sdk_sqs::config::Credentials;
use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings, sign};
use aws_sigv4::sign::v4;

use super::pause;
use super::running::Guard;
use crate::support::http::{self, Request};
use crate::support::process::command;
use crate::support::{Aws, Reply, Value, eventually, items, json, now, text};

pub const QUEUE: &str = "https://sqs.us-east-1.amazonaws.com/123456789012/jobs";

#[derive(Default)]
pub struct Message {
    body: String,
    sent: f64,
    receipt: String,
    hidden_until: f64,
}

#[derive(Default)]
pub struct State {
    messages: Vec<Message>,
    receipts: usize,
    /// In seconds.
    pub visibility: u32,
    /// Each call as it comes: an SQS action, `protect` or `release`.
    pub calls: Vec<String>,
    pub traces: Vec<String>,
    /// Calls that are not answered while they are listed.
    pub stalled: Vec<&'static str>,
    /// Calls that fail. The agent carries them out all the same.
    pub failing: Vec<&'static str>,
    /// Why the agent refuses protection, inside an HTTP 200.
    pub refusal: Option<&'static str>,
    /// The task, or the instance.
    pub is_protected: bool,
    pub heading: &'static str,
    /// When Spot takes the instance.
    pub reclaim: Option<f64>,
    /// What the metadata answers for the instance's state, in place of it.
    pub state_status: Option<u16>,
    /// The metadata takes only the token with this number.
    pub token: u32,
    /// The agent passes on ECS's throttling for so many more calls.
    pub throttles: u32,
    /// The minutes that each protection was asked for.
    pub leases: Vec<u64>,
    /// The queue of each send.
    pub sends: Vec<String>,
}

#[derive(Clone)]
pub struct Host {
    pub aws: Aws,
    port: u16,
    state: Arc<Mutex<State>>,
    variables: Vec<(&'static str, String)>,
}

impl Host {
    /// Neither on ECS nor on EC2.
    pub fn plain() -> Self {
        let state = Arc::new(Mutex::new(State { visibility: 900, heading: "InService", ..State::default() }));
        let host = Self { aws: Aws::start(), port: 0, state, variables: Vec::new() };
        let server = host.clone();
        Self { port: http::serve(move |request| server.answer(request)), ..host }
    }

    /// A task of the service `workers`, which its deployment `old` started.
    pub fn ecs() -> Self {
        let mut host = Self::plain();
        host.variables = ["ECS_AGENT_URI", "ECS_CONTAINER_METADATA_URI_V4"].map(|name| (name, host.url())).into();
        let task = json!({"tasks": [{"group": "service:workers", "startedBy": "old"}]});
        host.aws.on("DescribeTasks", move |_| Some(Reply::ok(&task)));
        host
    }

    /// An instance of the group `workers`, which has termination hooks of these names.
    pub fn ec2(hooks: &[&str]) -> Self {
        let mut host = Self::plain();
        host.variables =
            vec![("AWS_EC2_METADATA_SERVICE_ENDPOINT", host.url()), ("AWS_EC2_METADATA_DISABLED", "false".into())];
        let hooks = hooks.iter().map(|name| {
            format!(
                "<member><LifecycleHookName>{name}</LifecycleHookName><HeartbeatTimeout>1</HeartbeatTimeout>\
                 <LifecycleTransition>autoscaling:EC2_INSTANCE_TERMINATING</LifecycleTransition></member>"
            )
        });
        let hooks = format!("<LifecycleHooks>{}</LifecycleHooks>", hooks.collect::<String>());
        host.aws.on("DescribeLifecycleHooks", move |call| Some(call.xml(&hooks)));
        for action in ["RecordLifecycleActionHeartbeat", "CompleteLifecycleAction"] {
            host.aws.on(action, |call| Some(call.xml("")));
        }
        let (reader, writer) = (host.clone(), host.clone());
        host.aws.on("DescribeAutoScalingInstances", move |call| {
            Some(call.xml(&format!(
                "<AutoScalingInstances><member><AutoScalingGroupName>workers</AutoScalingGroupName>\
                 <ProtectedFromScaleIn>{}</ProtectedFromScaleIn></member></AutoScalingInstances>",
                reader.is_protected()
            )))
        });
        host.aws.on("SetInstanceProtection", move |call| {
            let is_answered = writer.state().protect(call.input["ProtectedFromScaleIn"] == "true");
            Some(if is_answered { call.xml("") } else { call.refuse("Unanswered") })
        });
        host
    }

    fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    pub fn command(&self, arguments: &str) -> Command {
        self.command_without_queue(&format!("--queue jobs {arguments}"))
    }

    pub fn command_without_queue(&self, arguments: &str) -> Command {
        let mut command = command(env!("CARGO_BIN_EXE_backlog-scaler"), self.aws.port);
        command.env_remove("ECS_AGENT_URI").env("AWS_ENDPOINT_URL_SQS", self.url()).envs(self.variables.clone());
        command.arg("guard").args(arguments.split_whitespace());
        command
    }

    pub fn guard(&self, arguments: &str) -> Guard {
        Guard::around_worker(&mut self.command(arguments))
    }

    /// Around a worker that has no handler for the stop signal.
    pub fn guard_sleeper(&self, arguments: &str) -> Guard {
        Guard::start(self.command(arguments).args(["--", "sh", "-c", "read -r line"]))
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn send(&self, count: usize, body: &str) -> &Self {
        self.send_aged(count, body, 0.0)
    }

    pub fn send_aged(&self, count: usize, body: &str, seconds: f64) -> &Self {
        let message = |_| Message { body: body.into(), sent: now() - seconds, ..Message::default() };
        self.state().messages.extend((0..count).map(message));
        self
    }

    /// The messages that wait, and those in flight.
    pub fn counts(&self) -> [usize; 2] {
        let state = self.state();
        let waiting = state.messages.iter().filter(|message| message.hidden_until <= now()).count();
        [waiting, state.messages.len() - waiting]
    }

    pub fn count(&self, call: &str) -> usize {
        self.state().calls.iter().filter(|name| *name == call).count()
    }

    pub fn is_protected(&self) -> bool {
        self.state().is_protected
    }

    #[track_caller]
    pub fn await_calls(&self, call: &str, count: usize) {
        eventually(call, || (self.count(call) >= count).then_some(()));
    }

    #[track_caller]
    pub fn await_protection(&self, is_protected: bool) {
        eventually("the protection to change", || (self.is_protected() == is_protected).then_some(()));
    }

    fn answer(&self, request: &Request) -> Reply {
        match request.path.trim_start_matches("/latest/meta-data/") {
            "/" => self.sqs(request),
            "/task" => Reply::ok(json!({"Cluster": "shop", "TaskARN": "own"})),
            "/task-protection/v1/state" => self.agent(&serde_json::from_slice(&request.body).unwrap()),
            "/latest/api/token" => {
                let headers = vec![("x-aws-ec2-metadata-token-ttl-seconds", "21600".to_owned())];
                Reply::Http { status: 200, headers, body: self.state().token.to_string().into() }
            }
            _ if request.header("x-aws-ec2-metadata-token") != self.state().token.to_string() => Reply::status(401, ""),
            "instance-id" => Reply::ok("i-1"),
            "autoscaling/target-lifecycle-state" => {
                let state = self.state();
                state.state_status.map_or(Reply::ok(state.heading), |status| Reply::status(status, ""))
            }
            "spot/instance-action" => self.state().reclaim.map_or(Reply::status(404, ""), |time| {
                Reply::ok(json!({"action": "terminate", "time": jiff::Timestamp::from_second(time as i64).unwrap()}))
            }),
            _ => Reply::status(404, ""),
        }
    }

    fn stall(&self, call: &str) {
        while self.state().stalled.contains(&call) {
            pause(0.02);
        }
    }

    fn agent(&self, input: &Value) -> Reply {
        let protects = input["ProtectionEnabled"] == true;
        self.state().leases.extend(input["ExpiresInMinutes"].as_u64());
        self.stall(if protects { "protect" } else { "release" });
        let mut state = self.state();
        if state.throttles > 0 {
            state.throttles -= 1;
            return Reply::status(400, json!({"error": {"Code": "ThrottlingException"}}));
        }
        match state.refusal.filter(|_| protects) {
            Some(reason) => Reply::ok(json!({"failure": {"Reason": reason}})),
            None if state.protect(protects) => Reply::ok(json!({"protection": input})),
            None => Reply::status(504, ""),
        }
    }

    fn sqs(&self, request: &Request) -> Reply {
        assert!(is_signed(request), "{}", request.header("authorization"));
        let target = request.header("x-amz-target").strip_prefix("AmazonSQS.");
        let input: Value = match target {
            Some(_) => serde_json::from_slice(&request.body).unwrap(),
            None => url::form_urlencoded::parse(&request.body).collect(),
        };
        let action = target.map_or_else(|| text(&input["Action"]), str::to_owned);
        self.state().calls.push(action.clone());
        self.state().traces.extend(request.headers.get("x-amzn-trace-id").cloned());
        self.stall(&action);
        if self.state().failing.contains(&&action[..]) {
            let message = format!("Value {} is invalid", input["ReceiptHandle"]);
            return Reply::status(400, json!({"__type": "InvalidParameterValue", "message": message}));
        }
        assert!(
            input["QueueUrl"].is_null() || text(&input["QueueUrl"]).contains(&format!("sqs.{}.", region(request))),
            "{input}"
        );
        if action == "SendMessage" {
            self.state().sends.push(text(&input["QueueUrl"]));
        }
        let result = self.state().carry_out(&action, &input);
        if target.is_some() {
            return Reply::ok(result);
        }
        let result = xml(&result).replace("Messages>", "Message>").replace("Failed>", "BatchResultErrorEntry>");
        let result = result.replace("Successful>", &format!("{action}ResultEntry>"));
        Reply::ok(format!("<{action}Response><{action}Result>{result}</{action}Result></{action}Response>"))
    }
}

impl State {
    /// Returns whether the call is answered.
    fn protect(&mut self, protects: bool) -> bool {
        let call = if protects { "protect" } else { "release" };
        self.calls.push(call.to_owned());
        self.is_protected = protects;
        !self.failing.contains(&call)
    }

    fn carry_out(&mut self, action: &str, input: &Value) -> Value {
        match action {
            "GetQueueUrl" => {
                let url = QUEUE.replace("jobs", &text(&input["QueueName"]));
                json!({"QueueUrl": input["QueueOwnerAWSAccountId"].as_str().map_or(url.clone(), |it| url.replace("123456789012", it))})
            }
            "ListQueues" => json!({"QueueUrls": [QUEUE, QUEUE.replace("jobs", "jobs-2")]}),
            "GetQueueAttributes" => json!({"Attributes": {"VisibilityTimeout": self.visibility.to_string()}}),
            "ReceiveMessage" => json!({"Messages": self.receive(input)}),
            "SendMessage" => {
                self.messages.push(Message { body: text(&input["MessageBody"]), ..Message::default() });
                json!({"MessageId": "1"})
            }
            _ if action.ends_with("Batch") => {
                let of_form = (1..=10).map(|number| {
                    let field = |key| (key, input[format!("{action}RequestEntry.{number}.{key}")].clone());
                    Value::from_iter(["Id", "ReceiptHandle", "VisibilityTimeout"].map(field))
                });
                let entries = items(&input["Entries"]).iter().cloned().chain(of_form).filter(|it| !it["Id"].is_null());
                let (failed, done): (Vec<_>, Vec<_>) = entries.partition(|entry| entry["Id"] == "fails");
                done.iter().for_each(|entry| self.settle(entry));
                let ids = |entries: Vec<Value>| Value::from_iter(entries.iter().map(|it| json!({"Id": it["Id"]})));
                json!({"Successful": ids(done), "Failed": ids(failed)})
            }
            _ => {
                self.settle(input);
                json!({})
            }
        }
    }

    fn receive(&mut self, input: &Value) -> Vec<Value> {
        let (most, visibility) = (number(&input["MaxNumberOfMessages"]), number(&input["VisibilityTimeout"]));
        let waiting = self.messages.iter_mut().filter(|message| message.hidden_until <= now());
        let taken = waiting.take(most.unwrap_or(1.0) as usize).map(|message| {
            self.receipts += 1;
            message.receipt = format!("receipt+/{}=", self.receipts);
            message.hidden_until = now() + visibility.unwrap_or(self.visibility.into());
            let mut reply = json!({"ReceiptHandle": message.receipt, "Body": message.body});
            let (name, sent) = ("SentTimestamp", (1000.0 * message.sent).round().to_string());
            if input["AttributeName.1"] == name {
                reply["Attribute"] = json!({"Name": name, "Value": sent});
            } else if input["MessageSystemAttributeNames"] == json!([name]) {
                reply["Attributes"] = json!({name: sent});
            }
            reply
        });
        taken.collect()
    }

    /// Hides a message, or else deletes it.
    fn settle(&mut self, entry: &Value) {
        let seconds = number(&entry["VisibilityTimeout"]);
        self.messages.retain_mut(|message| {
            entry["ReceiptHandle"] != message.receipt || seconds.map(|it| message.hidden_until = now() + it).is_some()
        });
    }
}

fn number(value: &Value) -> Option<f64> {
    text(value).parse().ok()
}

fn xml(value: &Value) -> String {
    let Some(fields) = value.as_object() else { return text(value) };
    let element = |name, item| format!("<{name}>{}</{name}>", xml(item));
    fields.iter().flat_map(|(name, list)| items(list).iter().map(move |item| element(name, item))).collect()
}

fn region(request: &Request) -> &str {
    request.header("authorization").split('/').nth(2).unwrap()
}

/// Whether what arrived is what the guard's own key signed, in the last five minutes.
fn is_signed(request: &Request) -> bool {
    let authorization = request.header("authorization");
    let names = authorization.split_once("SignedHeaders=").unwrap().1.split(',').next().unwrap().split(';');
    let time = jiff::Timestamp::strptime("%Y%m%dT%H%M%S%z", request.header("x-amz-date").replace('Z', "+0000"));
    let (time, identity) =
        (SystemTime::from(time.unwrap()), Credentials::new("made-up", "made-up", None, None, "").into());
    let signer = v4::SigningParams::builder().identity(&identity).region(region(request)).name("sqs").time(time);
    let signer = signer.settings(SigningSettings::default()).build().unwrap().into();
    let (url, headers) = (format!("http://{}/", request.header("host")), names.map(|it| (it, request.header(it))));
    let arrived = SignableRequest::new("POST", url, headers, SignableBody::Bytes(&request.body)).unwrap();
    authorization.ends_with(sign(arrived, &signer).unwrap().signature()) && time.elapsed().unwrap().as_secs() < 300
}
