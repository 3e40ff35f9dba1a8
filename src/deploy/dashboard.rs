//! A row of charts for each scaler, and one chart for each cluster and gauge.

use serde_json::{Value, json};

use super::template::Template;
use crate::config::Config;
use crate::config::reference::stand_in;
use crate::model::{Extra, Fleet, Scaler, Series};

/// A dashboard holds 500 charts.
pub const MOST_ROWS: usize = 100;

const COLUMNS: usize = 24;
const HEIGHT: usize = 6;

pub fn add(template: &mut Template, config: &Config) {
    let single = |name: &str, series| vec![chart(name, vec![line(series, "Average", None)], None)];
    let rows = (config.scalers.iter().map(charts))
        .chain(config.clusters.iter().map(|cluster| single(&cluster.name, &cluster.series)))
        .chain(config.gauges.iter().map(|gauge| single(&gauge.name, &gauge.series)));
    let mut widgets = Vec::new();
    for (row, charts) in rows.enumerate() {
        let width = COLUMNS / charts.len();
        for (column, chart) in charts.iter().enumerate() {
            let widget = json!({"type": "metric", "x": column * width, "y": row * HEIGHT, "width": width, "height": HEIGHT, "properties": chart});
            widgets.push(widget.to_string());
        }
    }
    let body = format!("{{\"widgets\": [\n{}\n]}}\n", widgets.join(",\n"));
    template.resource("Dashboard", "AWS::CloudWatch::Dashboard", json!({"DashboardBody": body}));
}

/// `level` is a horizontal line, with its label.
fn chart(title: &str, lines: Vec<Value>, level: Option<(&str, f64)>) -> Value {
    let mut chart = json!({"title": title, "region": stand_in("AWS::Region"), "period": 60, "metrics": lines});
    if let Some((label, value)) = level {
        chart["annotations"] = json!({"horizontal": [{"label": label, "value": value}]});
    }
    chart
}

fn charts(scaler: &Scaler) -> Vec<Value> {
    let own = |is_wanted: fn(&Extra) -> bool| {
        scaler.extras().filter(is_wanted).map(|extra| line(&scaler.series(extra), "Average", None))
    };
    // The metrics of a queue in another account stay in that account.
    let queues = scaler.sources().filter_map(|source| source.sqs()).filter(|source| source.role.is_none());
    let of_queues =
        |metric| queues.clone().map(move |sqs| line(&sqs.series(metric), "Maximum", sqs.queue.region.as_deref()));
    let fixed_target = scaler.metric.target.filter(|_| scaler.mode.is_publish());
    let backlog =
        [line(&scaler.metric.series, "Average", None)].into_iter().chain(own(|extra| *extra == Extra::Target));
    let sizes = scaler.fleets().filter_map(Fleet::size_metric);
    let workers = (sizes.map(|(series, statistic)| line(&series, &format!("{statistic:?}"), None)))
        .chain(own(|extra| matches!(extra, Extra::Workers | Extra::Fallback | Extra::Wanted | Extra::Demand)));
    let ages = of_queues("ApproximateAgeOfOldestMessage").chain(own(|extra| matches!(extra, Extra::Age(_))));
    let tightest = scaler.queues.iter().filter_map(|queue| queue.latency).reduce(f64::min);
    let charts: [(_, Vec<_>, _); 6] = [
        (
            "messages",
            of_queues("ApproximateNumberOfMessagesVisible")
                .chain(of_queues("ApproximateNumberOfMessagesNotVisible"))
                .collect(),
            None,
        ),
        ("workers", workers.collect(), None),
        ("duration", own(|extra| matches!(extra, Extra::Duration(_))).collect(), None),
        ("backlog", backlog.collect(), fixed_target.map(|target| ("target", target))),
        ("oldest message", ages.collect(), tightest.map(|latency| ("promise", latency))),
        (
            "spent today",
            own(|extra| *extra == Extra::Spent).collect(),
            scaler.budget.as_ref().map(|it| ("budget", it.per_day)),
        ),
    ];
    let shown = charts.into_iter().filter(|(_, lines, _)| !lines.is_empty());
    shown.map(|(about, lines, level)| chart(&format!("{}: {about}", scaler.name), lines, level)).collect()
}

fn line(series: &Series, statistic: &str, region: Option<&str>) -> Value {
    let pairs = series.dimensions.iter().flat_map(|(name, value)| [name, value]);
    let names = [&series.namespace, &series.name].into_iter().chain(pairs).map(|name| json!(name));
    names.chain([json!({"stat": statistic, "region": region.unwrap_or(&stand_in("AWS::Region"))})]).collect()
}
