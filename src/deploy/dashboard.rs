//! A row of charts for each scaler, and one chart for each cluster and gauge.

use serde_json::{Value, json};

use super::template::{Template, literal};
use crate::config::{Config, Control, Extra, Fleet, Scaler, Series, Source, dimension};
use crate::metric;
use crate::source::sqs;

/// A dashboard holds 500 charts.
pub const MOST_ROWS: usize = 100;

const COLUMNS: usize = 24;
const HEIGHT: usize = 6;

/// Stands for the stack's region until the names around it have been escaped.
const REGION: &str = "RegionToBeFilledIn";

struct Chart {
    title: String,
    lines: Vec<Value>,
    level: Option<(&'static str, f64)>,
}

pub fn add(template: &mut Template, config: &Config) {
    let single = |name: &str, series: Series| {
        vec![Chart { title: name.to_owned(), lines: vec![line(&series, "Average")], level: None }]
    };
    let rows = (config.scalers.iter().map(|scaler| charts(config, scaler)))
        .chain(config.clusters.iter().map(|cluster| single(&cluster.name, cluster.series(&config.namespace))))
        .chain(config.gauges.iter().map(|gauge| single(&gauge.name, gauge.series(&config.namespace))));
    let widgets = rows.enumerate().flat_map(|(row, charts)| {
        let width = COLUMNS / charts.len();
        charts.into_iter().enumerate().map(move |(column, Chart { title, lines, level })| {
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

fn charts(config: &Config, scaler: &Scaler) -> Vec<Chart> {
    let own = |wanted: Extra| {
        let published = scaler.extras().filter(move |&extra| extra == wanted);
        published.map(|extra| line(&scaler.extra_series(&config.namespace, extra), "Average"))
    };
    // The metrics of a queue in another account stay in that account.
    let queues = scaler.sources.iter().filter_map(|source| match source {
        Source::Sqs(source) if source.role.is_none() => Some(&source.queue),
        _ => None,
    });
    let of_queues = |metrics: &[&str]| {
        let pairs = queues.clone().flat_map(|queue| metrics.iter().map(move |metric| (queue, metric)));
        pairs.map(|(queue, metric)| line_in(&sqs::series(queue, metric), "Maximum", queue.region.as_deref())).collect()
    };
    let fixed_target = metric::configured_target(scaler, config.interval)
        .filter(|_| scaler.control == Control::Publish && scaler.fleet.is_some());
    let backlog = [line(&scaler.series(&config.namespace), "Average")].into_iter().chain(own(Extra::Target));
    let workers = workers(scaler).into_iter().chain(own(Extra::Wanted)).chain(own(Extra::Demand));
    let charts: [(_, Vec<_>, _); 5] = [
        ("messages", of_queues(&["ApproximateNumberOfMessagesVisible", "ApproximateNumberOfMessagesNotVisible"]), None),
        ("workers", workers.collect(), None),
        ("duration", own(Extra::Duration).collect(), None),
        ("backlog", backlog.collect(), fixed_target.map(|target| ("target", target))),
        (
            "oldest message",
            of_queues(&["ApproximateAgeOfOldestMessage"]),
            scaler.latency.map(|latency| ("promise", latency.0)),
        ),
    ];
    let shown = charts.into_iter().filter(|(_, lines, _)| !lines.is_empty());
    shown.map(|(about, lines, level)| Chart { title: format!("{}: {about}", scaler.name), lines, level }).collect()
}

fn workers(scaler: &Scaler) -> Option<Value> {
    match scaler.fleet.as_ref()? {
        Fleet::Asg(asg) => {
            let series =
                Series::new("AWS/AutoScaling", "GroupInServiceInstances", dimension("AutoScalingGroupName", &asg.name));
            Some(line(&series, "Average"))
        }
        // Each task reports once a minute, so this counts them without Container Insights.
        Fleet::EcsService(service) => {
            let mut names = dimension("ClusterName", &service.cluster.0);
            names.extend(dimension("ServiceName", &service.name.0));
            Some(line(&Series::new("AWS/ECS", "CPUUtilization", names), "SampleCount"))
        }
        Fleet::EcsTasks(_) => None,
    }
}

fn line(series: &Series, statistic: &str) -> Value {
    line_in(series, statistic, None)
}

fn line_in(series: &Series, statistic: &str, region: Option<&str>) -> Value {
    let pairs = series.dimensions.iter().flat_map(|(name, value)| [name, value]);
    let names = [&series.namespace, &series.name].into_iter().chain(pairs).map(|name| json!(name));
    names.chain([json!({"stat": statistic, "region": region.unwrap_or(REGION)})]).collect()
}
