//! A row of charts for each scaler, and one chart for each cluster and gauge.

use serde_json::{Value, json};

use super::template::{Template, literal};
use crate::config::Config;
use crate::model::{Extra, Fleet, Mode, Scaler, Series};

/// A dashboard holds 500 charts.
pub const MOST_ROWS: usize = 100;

const COLUMNS: usize = 24;
const HEIGHT: usize = 6;

/// Stands for the stack's region until the names around it have been escaped.
const REGION: &str = "RegionToBeFilledIn";

struct Widget {
    title: String,
    lines: Vec<Value>,
    level: Option<(&'static str, f64)>,
}

pub fn add(template: &mut Template, config: &Config) {
    let single = |name: &str, series: &Series| {
        vec![Widget { title: name.to_owned(), lines: vec![line(series, "Average")], level: None }]
    };
    let rows = (config.scalers.iter().map(charts))
        .chain(config.clusters.iter().map(|cluster| single(&cluster.name, &cluster.series)))
        .chain(config.gauges.iter().map(|gauge| single(&gauge.name, &gauge.series)));
    let widgets = rows.enumerate().flat_map(|(row, charts)| {
        let width = COLUMNS / charts.len();
        charts.into_iter().enumerate().map(move |(column, Widget { title, lines, level })| {
            let mut properties = json!({"title": title, "region": REGION, "period": 60, "metrics": lines});
            if let Some((label, value)) = level {
                properties["annotations"] = json!({"horizontal": [{"label": label, "value": value}]});
            }
            json!({"type": "metric", "x": column * width, "y": row * HEIGHT, "width": width, "height": HEIGHT, "properties": properties})
        })
    });
    let widgets: Vec<_> = widgets.map(|widget| widget.to_string()).collect();
    let body = literal(&format!("{{\"widgets\": [\n{}\n]}}\n", widgets.join(",\n"))).replace(REGION, "${AWS::Region}");
    template.resource("Dashboard", "AWS::CloudWatch::Dashboard", json!({"DashboardBody": {"Fn::Sub": body}}));
}

fn charts(scaler: &Scaler) -> Vec<Widget> {
    let own = |is_wanted: fn(&Extra) -> bool| {
        scaler.extras().filter(is_wanted).map(|extra| line(&scaler.series(extra), "Average"))
    };
    // The metrics of a queue in another account stay in that account.
    let queues = scaler.sources().filter_map(|source| source.sqs()).filter(|source| source.role.is_none());
    let of_queues = |metrics: &[&str]| -> Vec<_> {
        let pairs = queues.clone().flat_map(|source| metrics.iter().map(move |metric| (source, metric)));
        pairs
            .map(|(source, metric)| line_in(&source.series(metric), "Maximum", source.queue.region.as_deref()))
            .collect()
    };
    let fixed_target = scaler.metric.target.filter(|_| matches!(scaler.mode, Mode::Publish { .. }));
    let backlog = [line(&scaler.metric.series, "Average")].into_iter().chain(own(|extra| *extra == Extra::Target));
    let sizes = scaler.fleets().filter_map(Fleet::size_metric);
    let workers = (sizes.map(|(series, statistic)| line(&series, &format!("{statistic:?}"))))
        .chain(own(|extra| matches!(extra, Extra::Workers | Extra::Fallback | Extra::Wanted | Extra::Demand)));
    let ages =
        of_queues(&["ApproximateAgeOfOldestMessage"]).into_iter().chain(own(|extra| matches!(extra, Extra::Age(_))));
    let tightest = scaler.queues.iter().filter_map(|queue| queue.latency).reduce(f64::min);
    let charts: [(_, Vec<_>, _); 6] = [
        ("messages", of_queues(&["ApproximateNumberOfMessagesVisible", "ApproximateNumberOfMessagesNotVisible"]), None),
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
    shown.map(|(about, lines, level)| Widget { title: format!("{}: {about}", scaler.name), lines, level }).collect()
}

fn line(series: &Series, statistic: &str) -> Value {
    line_in(series, statistic, None)
}

fn line_in(series: &Series, statistic: &str, region: Option<&str>) -> Value {
    let pairs = series.dimensions.iter().flat_map(|(name, value)| [name, value]);
    let names = [&series.namespace, &series.name].into_iter().chain(pairs).map(|name| json!(name));
    names.chain([json!({"stat": statistic, "region": region.unwrap_or(REGION)})]).collect()
}
