//! A Spot supply, from a file or a seed.

use super::*;
use crate::simulate::spot::Supply;

const ALL: u32 = u32::MAX;

fn limits(text: &str, origin: Option<f64>) -> anyhow::Result<Vec<(f64, u32)>> {
    Ok(Supply::parse(text, &Trace { messages: flow(60.0, 1.0), origin })?.limits(20))
}

#[test]
fn a_supply_reads_the_same_however_it_was_saved() {
    for text in [
        "time,workers\n0,10\n300,0\n1200,5",
        "seconds,share\n0,0.5\n300,0\n600,0\n1200,0.25",
        "\u{feff}Spot in March\r\n\r\nShare ; Time (s)\r\n0,25;1 200\r\n0,5;0\r\n;\r\n0;300\r\n",
        "Time\tShare\tnote\n00:00:00\t50 %\n5m\t0%\tgone\n20m\t25,0%",
        "timestamp,workers\n2026-03-01T09:00:00Z,10\n2026-03-01 09:05,0\n2026-03-01T10:20:00+01:00,5.0",
    ] {
        assert_eq!(limits(text, None).unwrap(), [(0.0, 10), (300.0, 0), (1200.0, 5)], "{text}");
    }
}

#[test]
fn a_dated_supply_is_matched_with_dated_messages() {
    let (text, nine) = ("time,share\n2026-03-01 08:00,1\n2026-03-01 09:10,0", 1_772_355_600.0);
    assert_eq!(limits(text, Some(nine)).unwrap(), [(0.0, ALL), (600.0, 0)]);
    assert!(limits(text, Some(nine + 86400.0)).unwrap_err().to_string().contains("within the run"));
}

#[test]
fn a_bad_supply_is_refused_with_its_cause() {
    for (text, cause) in [
        ("0,1", "no header"),
        ("time,price\n0,1", "either `workers` or `share`"),
        ("time,workers,share\n0,1,1", "either `workers` or `share`"),
        ("time,share\n", "no rows"),
        ("time,share\n0,1\n60,50", "line 3: the share \"50\""),
        ("time,share\n0,0,5", "more cells than the header"),
        ("time,workers\n0,0.5", "not a whole number"),
        ("time,workers\n0,5m", "not a whole number"),
        ("time,workers\n0,-1", "not a whole number"),
        ("time,workers\n0,", "not a whole number"),
        ("time,workers\n46085.41667,2\n46085.5,2", "day numbers"),
    ] {
        let error = format!("{:#}", limits(text, None).unwrap_err());
        assert!(error.contains(cause), "{text}: {error}");
    }
}

#[test]
fn a_drawn_supply_is_short_for_as_long_as_was_asked() {
    let spot = Supply::draw(1, 0.2).limits(20);
    let short: f64 = spot.windows(2).filter(|pair| pair[0].1 < ALL).map(|pair| pair[1].0 - pair[0].0).sum();
    assert!((0.17..0.23).contains(&(short / spot[spot.len() - 1].0)), "{short}");
    assert!(Supply::draw(1, 0.2) == Supply::draw(1, 0.2) && Supply::draw(1, 0.2) != Supply::draw(2, 0.2));
    assert_eq!(Supply::draw(1, 0.0).limits(20), [(0.0, ALL)]);
}

#[test]
fn a_reclaimed_worker_has_two_minutes() {
    // The job starts at 1 s, and Spot has nothing from 100 s to 3000 s.
    let run = |duration| {
        let conditions = Conditions { min: 1, spot: vec![(0.0, 1), (100.0, 0), (3000.0, 1)], ..conditions() };
        let [ours, ..] = compare(&format!("{}; min: 1", direct(200.0)), 60.0, conditions, &burst(1, duration).unwrap());
        (ours.reclaimed, ours.lost, ours.worst_seconds)
    };
    assert_eq!([run(218.0), run(220.0)], [(1, 0, 218.0), (1, 1, 3309.0)]);
}
