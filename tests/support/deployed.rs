//! What AWS keeps of a function that has run: its settings, its log and its metrics.

use ciborium::Value as Cbor;

use super::{Aws, Lambda, Reply, Value, items, json, text};

/// The most bytes in a page of a log.
const PAGE: usize = 1024 * 1024;

/// An account that keeps what is published.
pub fn account() -> Aws {
    let aws = Aws::start();
    aws.state().keeps_metrics = true;
    aws.on("ListFunctions", |_| Some(Reply::ok(json!({"Functions": []}))));
    aws
}

/// As Lambda describes the function `name`, which logs to the group of that name.
pub fn described(name: &str, config: &str) -> Value {
    json!({
        "FunctionName": name, "Runtime": "provided.al2023", "LoggingConfig": {"LogGroup": name},
        "Environment": {"Variables": {"CONFIG": config, "PASSWORD": "hunter2"}},
    })
}

impl Aws {
    /// Each function is the `Function` of a stack of its own name. The list begins with a page of someone else's.
    pub fn deployed(&self, functions: &[Value]) -> &Self {
        let (all, each, stacks) = (functions.to_vec(), functions.to_vec(), functions.to_vec());
        let stranger = json!({"FunctionName": "shop", "Runtime": "provided.al2023"});
        self.on("ListFunctions", move |call| match text(&call.input).ends_with("?Marker=a%2Fb%3D") {
            true => Some(Reply::ok(json!({"Functions": all}))),
            false => Some(Reply::ok(json!({"Functions": [stranger], "NextMarker": "a/b="}))),
        });
        self.on("GetFunctionConfiguration", move |call| {
            let found = each.iter().find(|it| text(&call.input).contains(&format!("/{}/", text(&it["FunctionName"]))));
            Some(found.map_or(Reply::status(404, json!({"Message": "Function not found"})), Reply::ok))
        });
        self.on("DescribeStackResource", move |call| {
            let name = &call.input["StackName"];
            let exists =
                stacks.iter().any(|it| it["FunctionName"] == *name) && call.input["LogicalResourceId"] == "Function";
            let id = format!(
                "<StackResourceDetail><PhysicalResourceId>{}</PhysicalResourceId></StackResourceDetail>",
                text(name)
            );
            let missing = "<ErrorResponse><Error><Code>ValidationError</Code><Message>Stack does not exist</Message>\
                           </Error></ErrorResponse>";
            Some(if exists { call.xml(&id) } else { Reply::status(400, missing) })
        })
    }

    /// Makes the function's log so far readable as `group`, after an empty first page; and its metrics.
    pub fn has_kept(&self, group: &'static str, function: &Lambda) -> &Self {
        let event = |line: &Value| {
            let at = text(&line["timestamp"]).parse::<jiff::Timestamp>().unwrap().as_millisecond();
            json!({"timestamp": at, "message": line.to_string()})
        };
        let events: Vec<_> = function.log().iter().map(event).collect();
        self.on("logs:FilterLogEvents", move |call| {
            (call.input["logGroupName"] == group).then_some(())?;
            let Some(token) = call.input["nextToken"].as_str() else {
                return Some(Reply::ok(json!({"nextToken": "0"})));
            };
            let (span, first) =
                (call.input["startTime"].as_i64()..=call.input["endTime"].as_i64(), token.parse().unwrap());
            let left: Vec<_> =
                events.iter().filter(|it| span.contains(&it["timestamp"].as_i64())).skip(first).collect();
            let sizes = left.iter().scan(0, |bytes, event| {
                *bytes += text(&event["message"]).len();
                Some(*bytes)
            });
            let fit = sizes.take_while(|&bytes| bytes <= PAGE).count();
            let next = (fit < left.len()).then(|| (first + fit).to_string());
            Some(Reply::ok(json!({"events": left[..fit], "nextToken": next})))
        });
        self.has_kept_metrics()
    }

    fn has_kept_metrics(&self) -> &Self {
        let recorded = self.state().recorded.clone();
        self.on("GetMetricData", move |call| {
            let span = call.input["StartTime"].as_f64().unwrap()..call.input["EndTime"].as_f64().unwrap();
            let queries = items(&call.input["MetricDataQueries"]);
            assert!(queries.len() <= 500);
            let results = queries.iter().map(|query| {
                let metric = &query["MetricStat"]["Metric"];
                let values = items(&metric["Dimensions"]).iter().map(|dimension| text(&dimension["Value"]));
                let key = format!("{} {}", text(&metric["MetricName"]), values.collect::<Vec<_>>().join(" "));
                let points = recorded.get(&key).into_iter().flatten().rev().filter(|(at, _)| span.contains(at));
                let (times, values) =
                    points.map(|&(at, value)| (Cbor::Tag(1, Box::new(at.into())), Cbor::Float(value))).unzip();
                Cbor::Map(vec![
                    ("Id".into(), text(&query["Id"]).into()),
                    ("Timestamps".into(), Cbor::Array(times)),
                    ("Values".into(), Cbor::Array(values)),
                ])
            });
            let mut body = Vec::new();
            let reply = Cbor::Map(vec![("MetricDataResults".into(), Cbor::Array(results.collect()))]);
            ciborium::into_writer(&reply, &mut body).unwrap();
            Some(Reply::Http { status: 200, headers: vec![("smithy-protocol", "rpc-v2-cbor".into())], body })
        })
    }
}
