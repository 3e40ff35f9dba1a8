//! A mock of AWS that speaks its three protocols, records every call, and can be told to misbehave.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use super::http::{self, Request};
use super::process::{Output, command};
use super::{Reply, Value, items, json, text};

const GROUPS_PER_PAGE: usize = 20;

#[derive(Debug, Clone)]
pub struct Call {
    /// As IAM names it.
    pub action: String,
    /// For the query protocol, its flat keys.
    pub input: Value,
    pub region: String,
    pub key: String,
}

type Override = Box<dyn FnMut(&Call) -> Option<Reply> + Send>;

#[derive(Default)]
pub struct State {
    pub calls: Vec<Call>,
    /// Waiting, running and delayed.
    queues: BTreeMap<String, [u64; 3]>,
    /// Each group's XML.
    groups: BTreeMap<String, String>,
    pub parameters: BTreeMap<String, String>,
    /// By metric name: the value of each past minute.
    history: BTreeMap<String, f64>,
    /// What was published, or recorded as if by AWS: by metric name and dimensions, each value with its time.
    pub recorded: BTreeMap<String, Vec<(f64, f64)>>,
    /// Whether what is published can be read back.
    pub keeps_metrics: bool,
    overrides: Vec<Override>,
}

#[derive(Clone)]
pub struct Aws {
    pub port: u16,
    state: Arc<Mutex<State>>,
}

impl Aws {
    pub fn start() -> Self {
        Self::before(None)
    }

    /// With an emulator's port, what no override answers goes there.
    pub fn before(emulator: Option<u16>) -> Self {
        let state = Arc::new(Mutex::new(State::default()));
        let shared = Arc::clone(&state);
        let port = http::serve(move |request| {
            let call = Call::from(request);
            let mut state = shared.lock().unwrap();
            state.calls.push(call.clone());
            let reply = state.overrides.iter_mut().rev().find_map(|answer| answer(&call));
            reply.or_else(|| emulator.map(|port| request.forward(port))).unwrap_or_else(|| state.answer(&call))
        });
        Self { port, state }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn queue(&self, name: &str, counts: [u64; 3]) -> &Self {
        self.state().queues.insert(name.to_owned(), counts);
        self
    }

    /// A queue, and a group of the same name with so many instances in service.
    pub fn pair(&self, name: &str, counts: [u64; 3], instances: usize) -> &Self {
        self.queue(name, counts).group(name, &vec!["InService"; instances], "")
    }

    /// Each instance is a state, or `state*weight`. The XML in `more` adds fields, or replaces them.
    pub fn group(&self, name: &str, instances: &[&str], more: &str) -> &Self {
        let members = instances.iter().enumerate().map(|(number, instance)| {
            let (state, weight) = instance.split_once('*').unwrap_or((instance, ""));
            let weight = if weight.is_empty() {
                String::new()
            } else {
                format!("<WeightedCapacity>{weight}</WeightedCapacity>")
            };
            format!(
                "<member><InstanceId>i-{number}</InstanceId><LifecycleState>{state}</LifecycleState>{weight}</member>"
            )
        });
        let (desired, members) = (instances.len(), members.collect::<String>());
        let xml = format!(
            "<member><AutoScalingGroupName>{name}</AutoScalingGroupName><MinSize>0</MinSize><MaxSize>100</MaxSize>\
             <DesiredCapacity>{desired}</DesiredCapacity><Instances>{members}</Instances>{more}</member>"
        );
        self.state().groups.insert(name.to_owned(), xml);
        self
    }

    /// A group that is one short of its desired size, so that `direct` reads its activities.
    pub fn short_group(&self, name: &str, serving: usize) -> &Self {
        self.group(name, &vec!["InService"; serving], &format!("<DesiredCapacity>{}</DesiredCapacity>", serving + 1))
    }

    /// Every metric of this name has had this value in each past minute.
    pub fn history(&self, metric: &str, value: f64) -> &Self {
        self.state().history.insert(metric.to_owned(), value);
        self
    }

    /// So many messages have passed each minute, with so many in flight.
    pub fn traffic(&self, per_minute: f64, in_flight: f64) -> &Self {
        self.history("NumberOfMessagesSent", per_minute).history("NumberOfMessagesDeleted", per_minute);
        self.history("ApproximateNumberOfMessagesNotVisible", in_flight)
    }

    /// `answer` goes first for actions that end in `action`, unless it gives `None`.
    pub fn on(&self, action: &'static str, mut answer: impl FnMut(&Call) -> Option<Reply> + Send + 'static) -> &Self {
        self.state().overrides.push(Box::new(move |call| call.action.ends_with(action).then(|| answer(call))?));
        self
    }

    pub fn policies(&self, members: &str) -> &Self {
        let xml = format!("<ScalingPolicies>{members}</ScalingPolicies>");
        self.on("autoscaling:DescribePolicies", move |call| Some(call.xml(&xml)))
    }

    /// The inputs of the calls to actions that end in `action`.
    pub fn inputs(&self, action: &str) -> Vec<Value> {
        self.state().calls.iter().filter(|call| call.action.ends_with(action)).map(|call| call.input.clone()).collect()
    }

    pub fn data(&self) -> Vec<Value> {
        self.inputs("PutMetricData").iter().flat_map(|input| items(&input["MetricData"]).to_vec()).collect()
    }

    /// The values published for `metric` with `owner` as a dimension's value.
    pub fn values(&self, metric: &str, owner: &str) -> Vec<f64> {
        let is_owned = |datum: &Value| items(&datum["Dimensions"]).iter().any(|dimension| dimension["Value"] == owner);
        let data = self.data().into_iter().filter(|datum| datum["MetricName"] == metric && is_owned(datum));
        data.map(|datum| datum["Value"].as_f64().unwrap()).collect()
    }

    pub fn backlog(&self, scaler: &str) -> Vec<f64> {
        self.values("BacklogPerInstance", scaler)
    }

    pub fn sizes_set(&self) -> Vec<String> {
        self.inputs("SetDesiredCapacity").iter().map(|input| text(&input["DesiredCapacity"])).collect()
    }

    pub fn command(&self) -> std::process::Command {
        command(env!("CARGO_BIN_EXE_backlog-scaler"), self.port)
    }

    /// Runs the CLI with `arguments` and, unless it is null, `config` as its file.
    pub fn cli(&self, arguments: &str, config: &Value) -> Output {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text(config)).unwrap();
        let mut command = self.command();
        command.args(arguments.split_whitespace());
        Output::of(if config.is_null() { &mut command } else { command.arg("--config").arg(file.path()) })
    }

    /// One tick that must succeed, and its report.
    #[track_caller]
    pub fn run(&self, config: &Value) -> Value {
        self.cli("run --json", config).ok().json()
    }

    /// One tick that must fail, and its errors.
    #[track_caller]
    pub fn failing(&self, config: &Value) -> String {
        let output = self.cli("run", config);
        assert_eq!(output.code, 1, "{output:?}");
        output.stderr
    }
}

impl State {
    pub fn answer(&mut self, call: &Call) -> Reply {
        let input = &call.input;
        match call.action.split_once(':').unwrap().1 {
            "GetQueueUrl" | "GetQueueAttributes" => self.answer_for_queue(call),
            "DescribeAutoScalingGroups" => {
                let names = call.members("AutoScalingGroupNames");
                assert!(names.len() <= 50);
                let first = input["NextToken"].as_str().map_or(0, |token| token.parse().unwrap());
                let known: Vec<_> = names.iter().filter_map(|name| self.groups.get(name)).skip(first).collect();
                let page: String = known.iter().take(GROUPS_PER_PAGE).map(|xml| xml.as_str()).collect();
                let token = (known.len() > GROUPS_PER_PAGE)
                    .then(|| format!("<NextToken>{}</NextToken>", first + GROUPS_PER_PAGE));
                call.xml(&format!("<AutoScalingGroups>{page}</AutoScalingGroups>{}", token.unwrap_or_default()))
            }
            "GetMetricStatistics" => match self.recorded.get(&metric_key(input)) {
                Some(points) => call.statistics(points),
                None => call.datapoints(self.history.get(&text(&input["MetricName"])).copied()),
            },
            "PutMetricData" => {
                for datum in items(&input["MetricData"]).iter().filter(|_| self.keeps_metrics) {
                    let point = (datum["Timestamp"].as_f64().unwrap(), datum["Value"].as_f64().unwrap());
                    self.recorded.entry(metric_key(datum)).or_default().push(point);
                }
                cbor(200, ciborium::Value::Map(Vec::new()))
            }
            "PutParameter" => {
                self.parameters.insert(text(&input["Name"]), text(&input["Value"]));
                Reply::ok("{}")
            }
            "DeleteParameter" => match self.parameters.remove(&text(&input["Name"])) {
                Some(_) => Reply::ok("{}"),
                None => call.refuse("ParameterNotFound"),
            },
            "DescribeAlarms" => call.cbor(&json!({})),
            "GetCallerIdentity" => call.xml("<Account>123456789012</Account>"),
            "GetParameter" => match self.parameters.get(&text(&input["Name"])) {
                Some(value) => Reply::ok(json!({"Parameter": {"Name": input["Name"], "Value": value}})),
                None => call.refuse("ParameterNotFound"),
            },
            // One at a time, after an empty first page.
            "GetParametersByPath" => {
                let under: Vec<_> =
                    self.parameters.iter().filter(|(name, _)| name.starts_with(&text(&input["Path"]))).collect();
                let page: usize = input["NextToken"].as_str().map_or(0, |token| token.parse().unwrap());
                let found = page
                    .checked_sub(1)
                    .and_then(|index| under.get(index))
                    .map(|it| json!([{"Name": it.0, "Value": it.1}]));
                Reply::ok(
                    json!({"Parameters": found, "NextToken": (page < under.len()).then(|| (page + 1).to_string())}),
                )
            }
            "AssumeRole" => call.xml(
                "<Credentials><AccessKeyId>assumed</AccessKeyId><SecretAccessKey>made-up</SecretAccessKey>\
                 <SessionToken>made-up</SessionToken><Expiration>2100-01-01T00:00:00Z</Expiration></Credentials>",
            ),
            "SetDesiredCapacity" | "PutScalingPolicy" | "TerminateInstanceInAutoScalingGroup" => call.xml(""),
            "DescribePolicies" | "DescribeScalingActivities" | "DescribeLifecycleHooks" => call.xml(""),
            "DescribeServices" | "UpdateService" | "DescribeTasks" | "StopTask" | "UpdateTaskProtection" => {
                Reply::ok("{}")
            }
            "DescribeScalingPolicies" | "DescribeScalableTargets" | "GetTaskProtection" | "DescribeTaskDefinition" => {
                Reply::ok("{}")
            }
            "ListTasks" => Reply::ok(json!({"taskArns": []})),
            _ => call.refuse("UnknownOperationException"),
        }
    }

    fn answer_for_queue(&self, call: &Call) -> Reply {
        let (input, name) = (&call.input, call.queue());
        let Some([waiting, running, delayed]) = self.queues.get(&name) else { return call.refuse("QueueDoesNotExist") };
        let account = input["QueueOwnerAWSAccountId"].as_str().unwrap_or("123456789012");
        Reply::ok(json!({
            "QueueUrl": format!("https://sqs.{}.amazonaws.com/{account}/{name}", call.region),
            "Attributes": {
                "ApproximateNumberOfMessages": waiting.to_string(),
                "ApproximateNumberOfMessagesNotVisible": running.to_string(),
                "ApproximateNumberOfMessagesDelayed": delayed.to_string(),
                "VisibilityTimeout": "300",
            },
        }))
    }
}

impl Call {
    fn from(request: &Request) -> Self {
        let credential = request.header("authorization").split_once("Credential=").unwrap().1;
        let [key, _, region, service, ..] = credential.split('/').collect::<Vec<_>>()[..] else {
            panic!("{credential}")
        };
        let (operation, input) = if request.header("content-type").contains("cbor") {
            (
                request.path.rsplit('/').next().unwrap().to_owned(),
                plain(ciborium::from_reader(&request.body[..]).unwrap()),
            )
        } else if let Some((_, operation)) = request.header("x-amz-target").split_once('.') {
            (operation.to_owned(), serde_json::from_slice(&request.body).unwrap())
        } else if service == "lambda" {
            let is_one = request.path.ends_with("/configuration");
            (if is_one { "GetFunctionConfiguration" } else { "ListFunctions" }.to_owned(), json!(request.path))
        } else {
            let input: Value = url::form_urlencoded::parse(&request.body).collect();
            (text(&input["Action"]), input)
        };
        let action = format!("{}:{operation}", service.replace("monitoring", "cloudwatch"));
        Self { action, input, region: region.to_owned(), key: key.to_owned() }
    }

    pub fn queue(&self) -> String {
        text(self.input.get("QueueName").unwrap_or(&self.input["QueueUrl"])).rsplit('/').next().unwrap().to_owned()
    }

    pub fn members(&self, list: &str) -> Vec<String> {
        (1..).map_while(|number| self.input.get(format!("{list}.member.{number}")).map(text)).collect()
    }

    pub fn xml(&self, result: &str) -> Reply {
        let name = self.action.split_once(':').unwrap().1;
        Reply::ok(format!("<{name}Response><{name}Result>{result}</{name}Result></{name}Response>"))
    }

    pub fn cbor(&self, result: &Value) -> Reply {
        cbor(200, ciborium::Value::serialized(result).unwrap())
    }

    /// Each minute asked for has this value: as its sum if the metric counts events, and otherwise as its level.
    pub fn datapoints(&self, value: Option<f64>) -> Reply {
        let (start, end) = (self.input["StartTime"].as_f64().unwrap(), self.input["EndTime"].as_f64().unwrap());
        let name = text(&self.input["MetricName"]);
        let is_count = name.starts_with("NumberOf")
            || name.starts_with("RequestCount")
            || self.input["Statistics"] == json!(["SampleCount", "Sum"]);
        let minutes = (0..((end - start) / 60.0).ceil() as u32).map(|minute| start + f64::from(minute) * 60.0);
        let samples = minutes.flat_map(|at| value.map(|value| [(at, if is_count { value / 8.0 } else { value }); 8]));
        self.statistics(&samples.flatten().collect::<Vec<_>>())
    }

    /// Only the statistics that were asked for, newest first.
    fn statistics(&self, samples: &[(f64, f64)]) -> Reply {
        let (start, end) = (self.input["StartTime"].as_f64().unwrap(), self.input["EndTime"].as_f64().unwrap());
        let period = self.input["Period"].as_u64().unwrap();
        assert!(end - start <= 1440.0 * period as f64 && start < end);
        // Single minutes are kept for 15 days.
        let samples = if period < 300 && start < super::now() - 15.0 * 86_400.0 { &[] } else { samples };
        let mut minutes = BTreeMap::<_, Vec<_>>::new();
        for &(at, value) in samples.iter().filter(|(at, _)| (start..end).contains(at)) {
            minutes.entry(at as u64 / period * period).or_default().push(value);
        }
        let points = minutes.iter().rev().map(|(&at, values)| {
            let (sum, count) = (values.iter().sum::<f64>(), values.len() as f64);
            let statistics = items(&self.input["Statistics"]).iter().map(text).map(|statistic| {
                let value = match statistic.as_str() {
                    "Sum" => sum,
                    "SampleCount" => count,
                    "Average" => sum / count,
                    "Maximum" => values.iter().copied().reduce(f64::max).unwrap(),
                    _ => values.iter().copied().reduce(f64::min).unwrap(),
                };
                (statistic.into(), value.into())
            });
            let time = ("Timestamp".into(), ciborium::Value::Tag(1, Box::new((at as f64).into())));
            ciborium::Value::Map(statistics.chain([time]).collect())
        });
        cbor(200, ciborium::Value::Map(vec![("Datapoints".into(), ciborium::Value::Array(points.collect()))]))
    }

    /// An error in the call's own protocol.
    pub fn refuse(&self, code: &str) -> Reply {
        match self.action.split_once(':').unwrap().0 {
            "cloudwatch" => cbor(400, ciborium::Value::Map(vec![("__type".into(), code.into())])),
            "autoscaling" | "sts" | "ec2" => {
                Reply::status(400, format!("<ErrorResponse><Error><Code>{code}</Code></Error></ErrorResponse>"))
            }
            _ => Reply::status(400, json!({"__type": code})),
        }
    }
}

/// As in `Workers jobs`: the name, and the dimensions' values.
fn metric_key(metric: &Value) -> String {
    let values = items(&metric["Dimensions"]).iter().map(|dimension| text(&dimension["Value"]));
    [text(&metric["MetricName"])].into_iter().chain(values).collect::<Vec<_>>().join(" ")
}

fn cbor(status: u16, value: ciborium::Value) -> Reply {
    let mut body = Vec::new();
    ciborium::into_writer(&value, &mut body).unwrap();
    Reply::Http { status, headers: vec![("smithy-protocol", "rpc-v2-cbor".into())], body }
}

/// CBOR as JSON, with each time as its seconds.
fn plain(value: ciborium::Value) -> Value {
    match value {
        ciborium::Value::Tag(_, inner) => plain(*inner),
        ciborium::Value::Array(items) => items.into_iter().map(plain).collect(),
        ciborium::Value::Map(entries) => {
            entries.into_iter().map(|(key, value)| (text(&plain(key)), plain(value))).collect()
        }
        scalar => json!(scalar),
    }
}

/// A tracking policy on the default metric of `scaler`, as DescribePolicies gives it.
pub fn policy(name: &str, scaler: &str, target: f64) -> String {
    format!(
        "<member><AutoScalingGroupName>{scaler}</AutoScalingGroupName><PolicyName>{name}</PolicyName>\
         <PolicyType>TargetTrackingScaling</PolicyType><Enabled>true</Enabled><TargetTrackingConfiguration>\
         <CustomizedMetricSpecification><Namespace>BacklogScaler</Namespace><MetricName>BacklogPerInstance</MetricName>\
         <Dimensions><member><Name>Scaler</Name><Value>{scaler}</Value></member></Dimensions><Statistic>Average</Statistic>\
         </CustomizedMetricSpecification><TargetValue>{target}</TargetValue></TargetTrackingConfiguration></member>"
    )
}
