//! What AWS and other people do to a fleet in the drill: they roll out deployments, replace the unhealthy, even out
//! zones, protect workers and quieten them. It follows documentation, and is not measured.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use crate::model::Side;
use crate::simulate::machines::Rollout;
use crate::simulate::trace::Message;
use crate::simulate::world::scheduler::Scheduler;
use crate::simulate::world::{Event, Rule, World, fleet};
use crate::simulate::{Conditions, Score};

/// ECS counts a task as healthy this many seconds after it has started, where there is no health check.
const HEALTHY_AFTER: f64 = 40.0;

/// The seconds for which a lost zone takes no launches.
const ZONE_OUTAGE: f64 = 300.0;

#[derive(Debug, Default)]
pub struct Settings {
    /// With two or more, they are kept even.
    pub zones: usize,
    /// Of each launch in turn. All weigh 1 if there are none.
    pub weights: Vec<u32>,
    /// The share of the fleet that a deployment stops before new workers are up.
    pub stops_first: f64,
    /// A deployment never runs more than the desired size.
    pub has_no_room: bool,
    /// The seconds for which a lifecycle hook keeps an instance that AWS is replacing.
    pub hook: f64,
    /// What serves the hook has the worker take no more.
    pub hook_quietens: bool,
    pub incidents: Vec<(f64, Incident)>,
}

#[derive(Debug, Clone, Copy)]
pub enum Incident {
    /// A service's rolling deployment, or a refresh that launches before it terminates.
    Deployment,
    /// The oldest worker dies, and AWS replaces it.
    Unhealthy,
    /// The first zone's workers are lost, and replaced in the others.
    ZoneLost,
    /// Someone protects the oldest worker for so many seconds.
    Protection(u32),
    /// A script quietens every worker, and restarts them after so many seconds.
    Quietening(u32),
}

/// One change at a time. AWS launches first, and ends the old worker once the new one is healthy.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Change {
    /// Of every machine before this place.
    Deployment {
        before: usize,
    },
    Unhealthy {
        old: usize,
        new: usize,
    },
    Rebalancing {
        new: usize,
    },
}

/// A job that a worker held when it was removed.
#[derive(Debug, Clone, Copy)]
pub struct Interruption {
    /// When its worker came into service.
    pub in_service: f64,
    pub began: f64,
    pub at: f64,
    pub cause: Cause,
}

/// Why a worker was removed.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Cause {
    ScaleIn,
    Deployment {
        since: f64,
    },
    Rebalancing {
        since: f64,
    },
    /// Nothing that a scaler could prevent.
    Mishap,
}

#[derive(Clone, Copy)]
enum Due {
    Incident(Incident),
    HookEnds(usize),
    /// The script starts every quiet process again.
    Restart,
}

pub struct Aws<'a> {
    settings: &'a Settings,
    /// What it is doing to the fleet, and since when.
    pub change: Cell<Option<(Change, f64)>>,
    pub interruptions: RefCell<Vec<Interruption>>,
    /// How often it set about evening out the zones.
    pub rebalancings: Cell<u64>,
    /// By the number of its event.
    agenda: RefCell<Vec<Due>>,
    /// By machine, for those that it has set about replacing.
    causes: RefCell<BTreeMap<usize, Cause>>,
    /// Nothing is launched in the first zone until then.
    zone_back_at: Cell<f64>,
    /// As last seen.
    desired: Cell<usize>,
    /// A scale-in is under way.
    is_lowered: Cell<bool>,
}

impl Scheduler for Aws<'_> {
    fn reconcile(&self, world: &mut World) {
        let desired = world.machines.desired;
        let lowers = desired < self.desired.replace(desired);
        self.is_lowered.update(|is_lowered| is_lowered || lowers);
        match self.change.get() {
            Some((Change::Deployment { before }, since)) => self.roll(world, before, since),
            Some((Change::Unhealthy { new, .. } | Change::Rebalancing { new }, _)) if is_on_its_way(world, new) => {}
            Some((Change::Unhealthy { old, .. }, _)) => {
                world.remove(old, fleet::Cause::Mishap);
                self.change.set(None);
            }
            Some((Change::Rebalancing { .. }, since)) => self.end_one_in_the_fullest_zone(world, since),
            None => {}
        }
        if !matches!(self.change.get(), Some((Change::Deployment { .. }, _))) {
            self.trim(world);
            self.is_lowered.set(self.is_lowered.get() && !self.surplus(world).is_empty());
            while weight(world, |_| true) < desired {
                self.launch(world);
            }
            self.even_out(world);
        }
        if self.change.get().is_some() || self.is_uneven(world) || !self.surplus(world).is_empty() {
            world.look_again();
        }
        if world.conditions.platform.is_service {
            let (since, before) = match self.change.get() {
                Some((Change::Deployment { before }, since)) => (Some(since), before),
                _ => (None, 0),
            };
            world.machines.rollout = Rollout { since, before, may_stop: self.may_stop(desired) as u32 };
        }
    }

    fn play(&self, world: &mut World, event: usize) {
        let due = self.agenda.borrow()[event];
        match due {
            Due::Incident(incident) => self.suffer(world, incident),
            Due::HookEnds(id) => world.remove(id, fleet::Cause::Mishap),
            Due::Restart => {
                // The script gives up on one that is still busy.
                for id in world.machines.fleet.clone() {
                    let machine = &world.machines.all[id];
                    if machine.process.is_quiet(world.now) && machine.holds() == 0 {
                        world.restart(id);
                    }
                }
            }
        }
    }

    fn note_removal(&self, world: &World, id: usize, cause: fleet::Cause) {
        let own = self.causes.borrow_mut().remove(&id);
        let cause = if cause == fleet::Cause::ScaleIn { Cause::ScaleIn } else { own.unwrap_or(Cause::Mishap) };
        let (machine, at) = (&world.machines.all[id], world.now);
        let jobs =
            machine.running.iter().map(|&(_, began)| Interruption { in_service: machine.in_service, began, at, cause });
        self.interruptions.borrow_mut().extend(jobs);
    }
}

impl<'a> Aws<'a> {
    pub fn new(settings: &'a Settings) -> Self {
        let (change, interruptions, rebalancings, agenda, causes, zone_back_at, desired, is_lowered) =
            Default::default();
        Self { settings, change, interruptions, rebalancings, agenda, causes, zone_back_at, desired, is_lowered }
    }

    /// The fleet starts empty, and has neither Spot nor a fallback.
    pub fn run(&self, messages: &[Message], conditions: &Conditions, rule: &mut dyn Rule) -> Score {
        assert!(conditions.min == 0 && conditions.spot.is_empty() && conditions.fallback.is_none());
        let mut world = World { scheduler: Some(self), ..World::new(messages, conditions) };
        for &(at, incident) in &self.settings.incidents {
            self.schedule(&mut world, at, Due::Incident(incident));
        }
        world.run(rule).0
    }

    fn schedule(&self, world: &mut World, at: f64, due: Due) {
        let mut agenda = self.agenda.borrow_mut();
        world.events.add(at, Event::Scheduled(agenda.len()));
        agenda.push(due);
    }

    fn suffer(&self, world: &mut World, incident: Incident) {
        let (now, members) = (world.now, world.machines.fleet.clone());
        let oldest = members.iter().copied().find(|&id| world.machines.all[id].ready <= now);
        let is_calm = self.change.get().is_none();
        match (incident, oldest) {
            (Incident::Protection(seconds), Some(oldest)) => _ = world.protect(&[oldest], seconds.into()),
            (Incident::Deployment, _) if is_calm => {
                self.change.set(Some((Change::Deployment { before: world.machines.all.len() }, now)));
                world.reconcile();
            }
            (Incident::Unhealthy, Some(old)) if is_calm => {
                world.kill(old);
                self.change.set(Some((Change::Unhealthy { old, new: self.launch(world) }, now)));
                world.reconcile();
            }
            // It waits until a worker is up, or until AWS has ended its last change.
            (Incident::Protection(_) | Incident::Deployment | Incident::Unhealthy, _) => {
                self.schedule(world, now + 1.0, Due::Incident(incident))
            }
            (Incident::ZoneLost, _) => {
                self.zone_back_at.set(now + ZONE_OUTAGE);
                world.reclaim(members.into_iter().filter(|&id| world.machines.all[id].zone == 0).collect());
            }
            (Incident::Quietening(seconds), _) => {
                members.into_iter().for_each(|id| world.quieten(id));
                self.schedule(world, now + f64::from(seconds), Due::Restart);
            }
        }
    }

    /// In the emptiest zone.
    fn launch(&self, world: &mut World) -> usize {
        let (sizes, weights) = (self.zone_sizes(world), &self.settings.weights);
        let open = usize::from(world.now < self.zone_back_at.get())..sizes.len();
        let id = world.machines.all.len();
        world.launch(Side::First, world.conditions.startup);
        world.machines.all[id].zone = open.min_by_key(|&zone| sizes[zone]).unwrap_or(0);
        world.machines.all[id].weight = if weights.is_empty() { 1 } else { weights[id % weights.len()] as usize };
        id
    }

    fn zone_sizes(&self, world: &World) -> Vec<usize> {
        let mut sizes = vec![0; self.settings.zones.max(1)];
        world.machines.fleet.iter().for_each(|&id| sizes[world.machines.all[id].zone] += 1);
        sizes
    }

    /// The workers that a deployment may stop before any new one is up.
    fn may_stop(&self, desired: usize) -> usize {
        (desired as f64 * self.settings.stops_first) as usize
    }

    /// Those that the fleet would be large enough without, the oldest first.
    fn surplus(&self, world: &World) -> Vec<usize> {
        let machines = &world.machines;
        let extra = match self.change.get() {
            Some((Change::Unhealthy { new, .. } | Change::Rebalancing { new }, _)) => machines.all[new].weight,
            _ => 0,
        };
        // What a heavy launch overshoots by stays until the size is lowered.
        let may_overshoot = !self.is_lowered.get() && machines.desired > 0;
        let overshoot = self.settings.weights.iter().max().filter(|_| may_overshoot).map_or(0, |&it| it as usize - 1);
        let surplus = weight(world, |_| true).saturating_sub(machines.desired + extra);
        machines.fleet.iter().copied().filter(|&id| surplus > overshoot && machines.all[id].weight <= surplus).collect()
    }

    /// Scale-in takes the oldest of the fullest zone, and passes over the protected.
    fn trim(&self, world: &mut World) {
        loop {
            let sizes = self.zone_sizes(world);
            let free = self.surplus(world).into_iter().filter(|&id| !world.is_protected(id));
            let Some(id) = free.min_by_key(|&id| std::cmp::Reverse(sizes[world.machines.all[id].zone])) else { return };
            let is_overshoot = !self.is_lowered.get() && self.settings.weights.len() > 1;
            world.remove(id, if is_overshoot { fleet::Cause::Mishap } else { fleet::Cause::ScaleIn });
        }
    }

    fn is_uneven(&self, world: &World) -> bool {
        let sizes = self.zone_sizes(world);
        sizes.iter().any(|small| sizes.iter().any(|large| *large > small + 1))
    }

    fn even_out(&self, world: &mut World) {
        let is_calm = self.change.get().is_none() && self.surplus(world).is_empty();
        if is_calm
            && world.now >= self.zone_back_at.get()
            && self.is_uneven(world)
            && !world.machines.fleet.iter().any(|&id| is_on_its_way(world, id))
        {
            self.change.set(Some((Change::Rebalancing { new: self.launch(world) }, world.now)));
            self.rebalancings.update(|count| count + 1);
        }
    }

    fn end_one_in_the_fullest_zone(&self, world: &mut World, since: f64) {
        let (change, sizes) = (self.change.take(), self.zone_sizes(world));
        let mut fullest = self.surplus(world);
        fullest.retain(|&id| sizes.iter().max() == Some(&sizes[world.machines.all[id].zone]));
        match fullest.iter().find(|&&id| !world.is_protected(id)) {
            Some(&id) => self.replace(world, id, Cause::Rebalancing { since }),
            None if fullest.is_empty() => {}
            None => self.change.set(change),
        }
    }

    fn roll(&self, world: &mut World, before: usize, since: f64) {
        let desired = world.machines.desired;
        for old in world.machines.fleet.range(..before).copied().collect::<Vec<_>>() {
            let healthy = weight(world, |id| id != old && !is_on_its_way(world, id));
            if !world.is_protected(old) && healthy >= desired - self.may_stop(desired) {
                self.replace(world, old, Cause::Deployment { since });
            }
        }
        let most = if self.settings.has_no_room { desired } else { usize::MAX };
        while weight(world, |id| id >= before) < desired && weight(world, |_| true) < most {
            self.launch(world);
        }
        if world.machines.fleet.range(..before).next().is_none() {
            self.change.set(None);
        }
    }

    /// It waits for the hook, if there is one.
    fn replace(&self, world: &mut World, id: usize, cause: Cause) {
        self.causes.borrow_mut().insert(id, cause);
        if self.settings.hook == 0.0 {
            return world.remove(id, fleet::Cause::Mishap);
        }
        world.machines.fleet.remove(&id);
        world.machines.hooked.insert(id);
        self.schedule(world, world.now + self.settings.hook, Due::HookEnds(id));
        if self.settings.hook_quietens {
            world.quieten(id);
        }
    }
}

fn weight(world: &World, of: impl Fn(usize) -> bool) -> usize {
    world.machines.fleet.iter().filter(|&&id| of(id)).map(|&id| world.machines.all[id].weight).sum()
}

fn is_on_its_way(world: &World, id: usize) -> bool {
    world.machines.fleet.contains(&id) && world.now < world.machines.all[id].ready + HEALTHY_AFTER
}
