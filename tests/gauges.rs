//! New Relic's busy percent, from a loopback server.

use crate::support::http::Request;
use crate::support::*;

const KEY: &str = "NRAK-MADE-UP";
const METRIC: &str = "AppInstanceBusyPercent";

fn busy(value: Value) -> Reply {
    Reply::ok(json!({"data": {"actor": {"account": {"nrql": {"results": [{"busy": value}]}}}}}))
}

fn gauge(aws: &Aws, new_relic: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Value {
    aws.state().parameters.insert("/key".into(), KEY.into());
    let url = format!("http://127.0.0.1:{}/graphql", http::serve(new_relic));
    json!({"gauges": [{"name": "web", "new_relic": {"account": 7, "app": "Bob's \\ \"shop\"", "key": "ssm:/key", "url": url}}]})
}

#[test]
fn the_percent_is_published_and_the_apps_name_stays_text() {
    let moto = Moto::start();
    moto.call("ssm", "put_parameter", json!({"Name": "/key", "Value": KEY, "Type": "SecureString"}));
    let settings = gauge(&moto.aws, |request| {
        let variables = &serde_json::from_slice::<Value>(&request.body).unwrap()["variables"];
        assert_eq!((request.header("api-key"), &variables["account"]), (KEY, &json!(7)));
        assert_mentions(text(&variables["nrql"]), &[r#"appName = 'Bob\'s \\ "shop"' AND"#]);
        busy(json!(62.5))
    });
    assert_mentions(moto.aws.run(&settings), &["New Relic says 62.5 % busy"]);
    assert_eq!(moto.aws.values(METRIC, "web"), [62.5]);
    moto.aws.assert_least_privilege(&settings);
}

#[test]
fn an_outage_publishes_nothing_or_the_fallback() {
    type Outage = fn(&Request) -> Reply;
    let outages: [(Outage, _); 4] = [
        (|_| Reply::ok(json!({"errors": [{"message": format!("bad key {KEY}")}]})), "bad key (hidden)"),
        (|_| busy(Value::Null), "no data"),
        (|_| Reply::status(503, "<html>"), "503"),
        (|_| Reply::Hang, "no answer before the deadline"),
    ];
    for (outage, cause) in outages {
        let aws = Aws::start();
        let mut settings = gauge(&aws, outage);
        assert_mentions(Lambda::start(&aws, &settings).invoke_with("{}", 8.0).unwrap_err(), &["New Relic app", cause]);
        assert!(aws.data().is_empty());

        let metric = json!({"namespace": "AWS/ApplicationELB", "name": "RequestCountPerTarget", "statistic": "sum"});
        settings["gauges"][0]["fallback"] = json!({"metric": metric, "full_at": 1200});
        let function = Lambda::start(aws.history("RequestCountPerTarget", 300.0), &settings);
        assert_mentions(
            function.invoke_with("{}", 8.0).unwrap(),
            &["The fallback RequestCountPerTarget gives 25 % busy", cause],
        );
        assert_eq!(aws.values(METRIC, "web"), [25.0]);
        assert!(!json!(function.log()).to_string().contains(KEY));
    }
}
