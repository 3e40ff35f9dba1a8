//! Where workers are bought when the first fleet has none, and how much may be spent.

use jiff::tz::TimeZone;

use super::fleet::Fleet;
use super::time::{DAY, Time, timestamp};

/// Which of the two fleets.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Side {
    #[default]
    First,
    Fallback,
}

/// A second fleet, which gets only what the first cannot deliver.
#[derive(Debug, Clone, PartialEq)]
pub struct FallbackFleet {
    pub fleet: Fleet,
    /// Of one worker for an hour.
    pub price: Option<f64>,
    pub max: Option<u32>,
    /// In seconds. The first fleet's where absent.
    pub startup: Option<f64>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Budget {
    /// In the unit of `price`.
    pub per_day: f64,
    pub zone: TimeZone,
}

impl Budget {
    /// The midnights before and after.
    pub fn day(&self, now: Time) -> (Time, Time) {
        let midnights = || {
            let start = timestamp(now).to_zoned(self.zone.clone()).start_of_day().ok()?;
            let end = start.tomorrow().ok()?.start_of_day().ok()?;
            Some([start, end].map(|midnight| midnight.timestamp().as_second() as f64).into())
        };
        midnights().unwrap_or((now, now + DAY))
    }
}

/// AWS's own word on why a worker did not come.
#[derive(Debug, Clone, PartialEq)]
pub struct Refusal {
    pub at: Time,
    pub text: String,
}

#[derive(Debug, Clone, Copy, PartialEq, derive_more::Display)]
pub enum Obstacle {
    #[display("AWS has no capacity for the fleet; more zones or instance types may help")]
    NoCapacity,
    #[display("A quota keeps the fleet from growing; ask for it to be raised")]
    Quota,
    #[display("The fleet's subnets have no free addresses")]
    NoAddresses,
    #[display("The fleet's workers cannot start; check their image and their launch settings")]
    BadImage,
    #[display("The group's launches are suspended; resume its Launch process")]
    Suspended,
    #[display("AWS did not launch the fleet's workers")]
    Other,
}

impl Refusal {
    /// AWS gives only free text. These are parts of it, in lower case and without spaces.
    const SIGNS: [(Obstacle, &[&str]); 6] = [
        (Obstacle::Suspended, &["processissuspended"]),
        // Mistakes of set-up, which speak of a resource or of capacity.
        (Obstacle::Other, &["notauthorized", "capacityproviderstrategy"]),
        (Obstacle::NoAddresses, &["freeaddresses", "ipaddress", "resource:eni", "networkinterface"]),
        (Obstacle::Quota, &["limitexceeded", "countexceeded", "quota", "limitonthenumber", "vcpulimit"]),
        (
            Obstacle::BadImage,
            &["invalidami", "imageid", "cannotpull", "launchtemplate", "consistentlystart", "failedtostart"],
        ),
        (Obstacle::NoCapacity, &["capacity", "nocontainerinstance", "resource:", "spotmaxprice", "spotrequestprice"]),
    ];

    pub fn obstacle(&self) -> Obstacle {
        let text = self.text.to_lowercase().replace(' ', "");
        let found = Self::SIGNS.iter().find(|(_, signs)| signs.iter().any(|sign| text.contains(sign)));
        found.map_or(Obstacle::Other, |&(obstacle, _)| obstacle)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn refusals_are_told_apart() {
        for (text, obstacle) in [
            (
                "Could not launch Spot Instances. UnfulfillableCapacity - Unable to fulfill capacity.",
                Obstacle::NoCapacity,
            ),
            ("We currently do not have sufficient g5.xlarge capacity in the Availability Zone", Obstacle::NoCapacity),
            ("was unable to place a task. Reason: Capacity is unavailable at this time.", Obstacle::NoCapacity),
            ("You have requested more vCPU capacity than your current vCPU limit of 32 allows", Obstacle::Quota),
            ("Could not launch Spot Instances. MaxSpotInstanceCountExceeded", Obstacle::Quota),
            ("You've reached the limit on the number of tasks you can run concurrently", Obstacle::Quota),
            ("InsufficientFreeAddressesInSubnet", Obstacle::NoAddresses),
            ("There are not enough free addresses in subnet 'subnet-1'", Obstacle::NoAddresses),
            ("The image id '[ami-1]' does not exist. Launching EC2 instance failed.", Obstacle::BadImage),
            ("was unable to place a task. Reason: CannotPullContainerError", Obstacle::BadImage),
            ("RESOURCE:MEMORY", Obstacle::NoCapacity),
            ("User: x is not authorized to perform: ecs:RunTask on resource: y", Obstacle::Other),
            ("The capacity provider strategy cannot contain a provider that is not associated", Obstacle::Other),
            ("Client.InternalError", Obstacle::Other),
        ] {
            assert_eq!(Refusal { at: 0.0, text: text.into() }.obstacle(), obstacle, "{text}");
        }
    }

    #[test]
    fn a_day_follows_its_zones_clocks() {
        let budget = Budget { per_day: 1.0, zone: TimeZone::get("Europe/Paris").unwrap() };
        let at = |text: &str| text.parse::<jiff::Timestamp>().unwrap().as_second() as f64;
        assert_eq!(budget.day(at("2027-03-27T23:30Z")), (at("2027-03-27T23:00Z"), at("2027-03-28T22:00Z")));
    }
}
