//! A fleet's scheduled actions, as `schedules`. An action lasts until the next one, and a schedule for a stated time.

use std::fmt;

use aws_sdk_applicationautoscaling::types::ServiceNamespace;
use itertools::Itertools;

use crate::cli::output::quoted;
use crate::io::aws::{Aws, Explain, Quota};
use crate::model::{Bounds, Fleet, Result};

const MINUTES_A_DAY: u32 = 24 * 60;

pub struct Action {
    name: String,
    /// As AWS gives it.
    when: String,
    /// Five fields, if it recurs without end.
    cron: Option<String>,
    zone: Option<String>,
    min: Option<u32>,
    pub max: Option<u32>,
    desired: Option<u32>,
}

pub async fn read(aws: &Aws, fleet: &Fleet) -> Result<Vec<Action>> {
    let size = |size: Option<i32>| size.map(i32::unsigned_abs);
    Ok(match fleet {
        Fleet::Asg(group) => {
            let request = aws.autoscaling().describe_scheduled_actions().auto_scaling_group_name(group);
            let found = aws.paced(Quota::Scaling, || request.into_paginator().items().send().try_collect()).await;
            let found = found.explain("autoscaling:DescribeScheduledActions", fleet)?.into_iter().map(|it| Action {
                name: it.scheduled_action_name.unwrap_or_default(),
                when: it.recurrence.clone().or(it.start_time.map(|time| time.to_string())).unwrap_or_default(),
                cron: it.recurrence.filter(|_| it.end_time.is_none()),
                zone: it.time_zone,
                min: size(it.min_size),
                max: size(it.max_size),
                desired: size(it.desired_capacity),
            });
            found.collect()
        }
        Fleet::EcsService(service) => {
            let request = aws.application_autoscaling().describe_scheduled_actions();
            let request = request.service_namespace(ServiceNamespace::Ecs).resource_id(service.resource_id());
            let found = aws.paced(Quota::Scaling, || request.into_paginator().items().send().try_collect()).await;
            let found = found.explain("application-autoscaling:DescribeScheduledActions", fleet)?;
            let found = found.into_iter().map(|it| Action {
                name: it.scheduled_action_name,
                cron: five_fields(&it.schedule).filter(|_| it.end_time.is_none()),
                when: it.schedule,
                zone: it.timezone,
                min: size(it.scalable_target_action.as_ref().and_then(|sizes| sizes.min_capacity)),
                max: size(it.scalable_target_action.as_ref().and_then(|sizes| sizes.max_capacity)),
                desired: None,
            });
            found.collect()
        }
        Fleet::EcsTasks(_) => Vec::new(),
    })
}

/// From a service's `cron(…)`, which adds a year and numbers the days of the week from another day.
fn five_fields(schedule: &str) -> Option<String> {
    let fields = schedule.strip_prefix("cron(")?.strip_suffix(')')?.replace('?', "*");
    let [minute, hour, day, month, weekday, year] = fields.split_whitespace().collect_array()?;
    let is_alike = year == "*" && !weekday.contains(|c: char| c.is_ascii_digit()) && !day.contains(char::is_alphabetic);
    is_alike.then(|| format!("{minute} {hour} {day} {month} {weekday}"))
}

/// The bounds of the quietest action, and the keys of a schedule for each of the others. `None` unless every action
/// sets a minimum at one time of the same days, so that each lasts equally long whenever it runs.
pub fn as_schedules(actions: &[Action], now: Bounds) -> Option<(Bounds, Vec<String>)> {
    let mut timed =
        actions.iter().map(|action| Some((action.timing()?, action.min?, action))).collect::<Option<Vec<_>>>()?;
    timed.sort_by_key(|((minute, _), ..)| *minute);
    let ((_, days), _, last) = timed.last()?;
    if timed.iter().any(|((_, own), _, action)| own != days || action.zone != last.zone) {
        return None;
    }
    // A maximum stays until another action sets one, also from the day before.
    let max_at = |place: usize| {
        let mut earlier = timed[..=place].iter().rev().chain(timed.iter().rev());
        earlier.find_map(|(.., action)| action.max).or(now.max)
    };
    let bounds: Vec<_> = timed.iter().enumerate().map(|(place, it)| Bounds { min: it.1, max: max_at(place) }).collect();
    let usual = *bounds.iter().rev().min_by_key(|bounds| bounds.min)?;
    let mut schedules = Vec::new();
    for (place, own) in bounds.iter().enumerate().filter(|(_, own)| **own != usual) {
        let ((start, _), _, action) = &timed[place];
        let end = match timed.get(place + 1) {
            Some(((next, _), ..)) => *next,
            None => (days == "* * *").then_some(timed[0].0.0 + MINUTES_A_DAY)?,
        };
        let zone = action.zone.as_ref().map(|zone| format!(", zone: {}", quoted(zone))).unwrap_or_default();
        let max = own.max.filter(|_| own.max != usual.max).map(|max| format!(", max: {max}")).unwrap_or_default();
        let (cron, minutes) = (quoted(action.cron.as_ref()?), Some(end - start).filter(|&minutes| minutes > 0)?);
        schedules.push(format!("cron: {cron}{zone}, for: {minutes}m, min: {}{max}", own.min));
    }
    // Actions that set the same bounds are there for their desired size, which no schedule sets.
    (!schedules.is_empty()).then_some((usual, schedules))
}

impl Action {
    /// The minute of the day, and the fields that choose the days.
    fn timing(&self) -> Option<(u32, String)> {
        let [minute, hour, day, month, weekday] = self.cron.as_ref()?.split_whitespace().collect_array()?;
        let (minute, hour) = (minute.parse::<u8>().ok()?, hour.parse::<u8>().ok()?);
        Some((u32::from(hour) * 60 + u32::from(minute), format!("{day} {month} {weekday}")))
    }
}

impl fmt::Display for Action {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{:?} at {:?} in {}", self.name, self.when, self.zone.as_deref().unwrap_or("UTC"))?;
        let sizes = [("min", self.min), ("max", self.max), ("desired", self.desired)];
        sizes.iter().try_for_each(|(key, size)| size.map_or(Ok(()), |size| write!(out, ", {key} {size}")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn carried(actions: &[(&str, u32)]) -> Option<(u32, Vec<String>)> {
        let action = |&(when, min): &(&str, u32)| {
            let (name, when, cron) = (String::new(), when.to_owned(), five_fields(when));
            Action { name, when, cron, zone: None, min: Some(min), max: None, desired: None }
        };
        let actions: Vec<_> = actions.iter().map(action).collect();
        as_schedules(&actions, Bounds { min: 9, max: Some(20) }).map(|(usual, schedules)| (usual.min, schedules))
    }

    #[test]
    fn an_action_is_carried_over_only_where_it_always_lasts_as_long() {
        let nightly = carried(&[("cron(0 22 * * ? *)", 9), ("cron(30 5 * * ? *)", 1)]);
        assert_eq!(nightly, Some((1, vec!["cron: \"0 22 * * *\", for: 450m, min: 9".to_owned()])));
        for (first, second) in [
            ("cron(0 22 ? * MON-FRI *)", "cron(0 5 ? * MON-FRI *)"),
            ("cron(0 9 ? * MON *)", "cron(0 17 ? * FRI *)"),
            ("cron(0 9 ? * 2-6 *)", "cron(0 17 ? * 2-6 *)"),
            ("rate(1 hour)", "cron(0 17 * * ? *)"),
        ] {
            assert_eq!(carried(&[(first, 9), (second, 1)]), None, "{first}");
        }
    }
}
