//! One file for each kind of fleet: read it, carry out a plan.

pub mod asg;
mod ecs_service;
mod ecs_tasks;
pub mod hosts;
pub mod policy;
pub mod safeguards;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::rc::Rc;

use itertools::Itertools;

use crate::io::Services;
use crate::io::aws::Aws;
use crate::io::clock::Deadline;
use crate::io::sharing::Once;
use crate::model::{Departures, EcsService, Fleet, FleetState, Member, Plan, Refusal, Result, ScaleIn, Scaler, Time};

/// A fleet as it was read.
#[derive(Clone, Default)]
pub struct FleetReading {
    pub state: FleetState,
    /// Where single workers are removed. The least wanted come first.
    pub members: Vec<Member>,
    /// Where the same read shows it.
    pub last_resize: Option<Time>,
    /// The newest. A group's takes a call of its own.
    pub refusal: Option<Refusal>,
    /// The weight of a group's protected instances.
    pub protected: u32,
    /// The task definition of an ECS fleet.
    pub definition: Option<String>,
    /// It buys nothing but Spot. A launch template that asks for Spot by itself is not seen.
    pub is_all_spot: bool,
    rollout: ecs_service::Rollout,
}

/// What one scaler keeps of its fleet from tick to tick.
#[derive(Default)]
pub struct KnownMembers {
    tasks: ecs_tasks::Recent,
    /// By instance. They never change.
    host_names: HashMap<String, Vec<String>>,
}

/// The fleets that one call describes.
enum Batch<'a> {
    Groups(Vec<&'a str>),
    Services(Vec<&'a EcsService>),
}

/// One look at all fleets, in as few calls as the services allow. A scaler waits only for its own batch.
pub struct Inspection<'a> {
    services: &'a Services,
    now: Time,
    deadline: Deadline,
    /// The groups whose members are wanted.
    with_members: HashSet<&'a str>,
    batches: Vec<Batch<'a>>,
    /// Each fleet's batch, and its place in it.
    places: HashMap<&'a Fleet, (usize, usize)>,
    read: Once<usize, Result<Rc<Vec<Result<FleetReading>>>>>,
}

impl<'a> Inspection<'a> {
    pub fn new(services: &'a Services, scalers: &'a [Scaler], now: Time, deadline: Deadline) -> Self {
        let fleets =
            scalers.iter().flat_map(|scaler| scaler.fleets().map(|fleet| (fleet, scaler.scale_in == ScaleIn::Drain)));
        Self::of(services, fleets, now, deadline)
    }

    /// Each fleet with whether its members are wanted.
    pub fn of(
        services: &'a Services,
        fleets: impl IntoIterator<Item = (&'a Fleet, bool)>,
        now: Time,
        deadline: Deadline,
    ) -> Self {
        let (mut groups, mut clusters) = (BTreeMap::new(), BTreeMap::<_, BTreeMap<_, _>>::new());
        let mut with_members = HashSet::new();
        for (fleet, wants_members) in fleets {
            match fleet {
                Fleet::Asg(name) => {
                    groups.insert(name.as_str(), fleet);
                    with_members.extend(wants_members.then_some(name.as_str()));
                }
                Fleet::EcsService(service) => _ = clusters.entry(&service.cluster).or_default().insert(service, fleet),
                Fleet::EcsTasks(_) => {}
            }
        }
        let (mut batches, mut places) = (Vec::new(), HashMap::new());
        let mut add = |batch, fleets: Vec<&'a Fleet>| {
            places.extend(fleets.into_iter().enumerate().map(|(place, fleet)| (fleet, (batches.len(), place))));
            batches.push(batch);
        };
        for chunk in &groups.into_iter().chunks(asg::BATCH) {
            let (names, fleets) = chunk.unzip();
            add(Batch::Groups(names), fleets);
        }
        for of_cluster in clusters.into_values() {
            for chunk in &of_cluster.into_iter().chunks(ecs_service::BATCH) {
                let (services, fleets) = chunk.unzip();
                add(Batch::Services(services), fleets);
            }
        }
        Self { services, now, deadline, with_members, batches, places, read: Once::default() }
    }

    pub async fn read(&self, fleet: &Fleet, known_members: &mut KnownMembers) -> Result<FleetReading> {
        let aws = &self.services.aws;
        if let Fleet::EcsTasks(tasks) = fleet {
            let read = ecs_tasks::read(aws, tasks, &mut known_members.tasks, self.now);
            return self.deadline.limit("ecs:ListTasks", fleet, read).await;
        }
        let (batch, place) = self.places[fleet];
        let read = async || match &self.batches[batch] {
            Batch::Groups(names) => {
                let read = asg::read(aws, names, &self.with_members);
                self.deadline.limit(asg::DESCRIBE, asg::label(names), read).await.map(Rc::new)
            }
            Batch::Services(services) => {
                let cluster = format!("cluster {}", services[0].cluster);
                self.deadline.limit(ecs_service::DESCRIBE, cluster, ecs_service::read(aws, services)).await.map(Rc::new)
            }
        };
        self.read.get(batch, read).await?[place].clone()
    }

    /// The members, with the names by which their processes know them.
    pub async fn named_members(
        &self,
        fleet: &Fleet,
        reading: &FleetReading,
        known_members: &mut KnownMembers,
    ) -> Result<Vec<Member>> {
        let read = async {
            match fleet {
                Fleet::Asg(_) => {
                    let known = &mut known_members.host_names;
                    known
                        .retain(|id, names| !names.is_empty() && reading.members.iter().any(|member| member.id == *id));
                    let ids = reading.members.iter().map(|member| member.id.as_str());
                    let new: Vec<_> = ids.filter(|id| !known.contains_key(*id)).collect();
                    known.extend(self.services.host_names(&new).await?);
                    let named = |member: &Member| Member {
                        names: known.get(&member.id).cloned().unwrap_or_default(),
                        ..member.clone()
                    };
                    Ok(reading.members.iter().map(named).collect())
                }
                Fleet::EcsService(service) => ecs_service::members(&self.services.aws, service, &reading.rollout).await,
                Fleet::EcsTasks(_) => Ok(reading.members.clone()),
            }
        };
        self.deadline.limit("listing members", fleet, read).await
    }
}

/// When the fleet last changed size, by its own account.
pub async fn last_resize(aws: &Aws, fleet: &Fleet, reading: &FleetReading) -> Result<Option<Time>> {
    match fleet {
        Fleet::Asg(name) => asg::last_resize(aws, name).await,
        Fleet::EcsService(_) => Ok(reading.last_resize),
        Fleet::EcsTasks(tasks) => ecs_tasks::last_resize(aws, tasks).await,
    }
}

pub async fn protect(aws: &Aws, fleet: &Fleet, departures: &Departures) -> Result<()> {
    let Fleet::EcsService(service) = fleet else { return Ok(()) };
    // In this order, no more are ever protected than ECS allows.
    let released = ecs_service::protect(aws, service, &departures.release, None).await;
    ecs_service::protect(aws, service, &departures.protect, Some(Departures::LEASE)).await.and(released)
}

/// With a fallback, it is no failure that tasks are refused for want of capacity.
pub async fn carry_out(
    aws: &Aws,
    fleet: &Fleet,
    reading: &FleetReading,
    plan: &Plan,
    has_fallback: bool,
    known_members: &mut KnownMembers,
    now: Time,
) -> Result<()> {
    let (desired, departures) = (reading.state.desired, &plan.departures);
    let size = plan.size(desired);
    match fleet {
        Fleet::Asg(name) if !departures.remove.is_empty() => {
            let leaving = reading.members.iter().filter(|member| departures.remove.contains(&member.id));
            asg::remove(aws, name, leaving.collect(), desired, size).await
        }
        Fleet::Asg(_) if size == desired => Ok(()),
        Fleet::Asg(name) => asg::resize(aws, name, size).await,
        Fleet::EcsService(service) => ecs_service::carry_out(aws, service, desired, size, &departures.remove).await,
        Fleet::EcsTasks(tasks) => {
            let more = size.saturating_sub(desired.saturating_sub(departures.remove.len() as u32));
            ecs_tasks::carry_out(
                aws,
                tasks,
                &departures.remove,
                more as usize,
                has_fallback,
                &mut known_members.tasks,
                now,
            )
            .await
        }
    }
}
