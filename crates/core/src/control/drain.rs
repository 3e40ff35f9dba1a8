//! `scale_in: drain`: quieten the least busy workers, and remove only those that hold nothing.
//!
//! Each step is read back from the broker and from AWS, so any tick can follow any other.

use std::collections::HashSet;
use std::net::Ipv4Addr;

use super::limit;
use super::memory::Memory;
use crate::metric::EffectiveBounds;
use crate::model::{Code, Exit, Fleet, FleetState, HoldKind, Member, Plan, Scaler, Snapshot, Worker, WorkerState};

/// How long a service's other tasks are protected while one is removed, in minutes.
const PROTECTION: f64 = 10.0;
const LONGEST_PROTECTION: f64 = 2880.0;

/// The fleet's members, with the processes that each runs.
pub struct Roll<'a> {
    pub fleet: FleetState,
    /// The least wanted first. Empty unless the scaler drains.
    posts: Vec<Post<'a>>,
    /// Shut down on our word, on a host that has gone or has started others.
    stale: Vec<&'a Worker>,
}

struct Post<'a> {
    member: &'a Member,
    processes: Vec<&'a Worker>,
}

impl Post<'_> {
    fn holds(&self) -> u32 {
        self.processes.iter().map(|process| process.holds).sum()
    }

    fn taking(&self) -> impl Iterator<Item = &&Worker> {
        self.processes.iter().filter(|process| process.state == WorkerState::Taking)
    }

    fn is_leaving(&self) -> bool {
        !self.processes.is_empty() && self.taking().next().is_none()
    }

    /// Every process has shown that it heard, and holds nothing.
    fn is_done(&self) -> bool {
        self.is_leaving()
            && self.holds() == 0
            && self.processes.iter().all(|process| process.state != WorkerState::Told)
    }

    fn is_half_quiet(&self) -> bool {
        !self.is_leaving()
            && self.processes.iter().any(|process| process.state != WorkerState::Taking && process.holds == 0)
    }
}

/// What is left of a host's name once its spellings are set aside.
fn stem(host: &str) -> String {
    let host = host.trim().to_lowercase();
    if host.parse::<Ipv4Addr>().is_ok() {
        return format!("ip-{}", host.replace('.', "-"));
    }
    let label = host.split('.').next().unwrap_or_default();
    // On Fargate: the task's id, and a number. In a container: the first twelve digits of its id.
    let id = label.split('-').next().unwrap_or_default();
    let is_id = id.len() >= 12 && id.bytes().all(|byte| byte.is_ascii_hexdigit());
    if is_id { id[..12].to_owned() } else { label.to_owned() }
}

pub fn processes_on<'a>(member: &Member, workers: impl Iterator<Item = &'a Worker>) -> Vec<&'a Worker> {
    let id = member.id.rsplit('/').next().unwrap_or_default();
    let stems: HashSet<_> = member.names.iter().map(String::as_str).chain([id]).map(stem).collect();
    workers.filter(|worker| !worker.host.is_empty() && stems.contains(&stem(&worker.host))).collect()
}

impl<'a> Roll<'a> {
    pub fn call(scaler: &Scaler, seen: &Snapshot<'a>, fleet: FleetState) -> Self {
        let mut listed = HashSet::new();
        let workers = seen.queues.iter().flat_map(|queue| &queue.reading.workers);
        let workers: Vec<_> = workers.filter(|worker| listed.insert((&worker.id, worker.holds))).collect();
        let members = if scaler.exit().is_some() { seen.members } else { &[] };
        let post = |member| {
            let mut post = Post { member, processes: processes_on(member, workers.iter().copied()) };
            if !post.is_leaving() {
                post.processes.retain(|process| process.state != WorkerState::Ended);
            }
            post
        };
        let posts: Vec<_> = members.iter().map(post).collect();
        let is_posted = |worker: &Worker| posts.iter().any(|post| post.processes.contains(&worker));
        let stale = workers.iter().copied().filter(|worker| worker.state == WorkerState::Ended && !is_posted(worker));
        Self { fleet, stale: stale.collect(), posts }
    }

    fn weight(&self, of: impl Fn(&Post) -> bool) -> u32 {
        self.posts.iter().filter(|post| of(post)).map(|post| post.member.weight).sum()
    }

    fn total(&self) -> u32 {
        self.fleet.desired.max(self.weight(|_| true))
    }

    /// The fleet without the workers that take no more, whoever told them.
    pub fn active(&self) -> FleetState {
        let leaving = self.weight(|post| post.is_leaving());
        FleetState {
            desired: self.total() - leaving,
            serving: self.fleet.serving.saturating_sub(leaving),
            ..self.fleet
        }
    }

    pub fn jobs_leaving(&self) -> f64 {
        self.posts.iter().filter(|post| post.is_leaving()).map(|post| f64::from(post.holds())).sum()
    }

    /// Up to `surplus` of the least busy, each from a fullest zone: a group would otherwise even its zones out itself,
    /// by ending an instance of its own choice.
    fn choose(&self, mut surplus: u32, exit: Exit, is_group: bool) -> Vec<&Post<'a>> {
        let mut staying: Vec<_> = self.posts.iter().filter(|post| !post.is_leaving()).collect();
        let mut chosen = Vec::new();
        loop {
            let in_zone = |post: &Post| staying.iter().filter(|other| other.member.zone == post.member.zone).count();
            let fullest = staying.iter().map(|post| in_zone(post)).max();
            let may_go = |post: &Post| {
                let is_known = post.member.serving && !post.processes.is_empty() && !post.member.protected;
                is_known && post.member.weight <= surplus && (exit != Exit::WhileIdle || post.holds() == 0)
            };
            let candidates = staying.iter().enumerate().filter(|(_, post)| may_go(post));
            let balanced = candidates.filter(|(_, post)| !is_group || Some(in_zone(post)) == fullest);
            let Some((place, _)) = balanced.min_by_key(|(_, post)| post.holds()) else { return chosen };
            surplus -= staying[place].member.weight;
            chosen.push(staying.remove(place));
        }
    }
}

/// The fleet's next size, given that `wanted` workers should be taking jobs. `None` leaves the choice to AWS.
pub(super) fn depart(
    scaler: &Scaler,
    seen: &Snapshot,
    roll: &Roll,
    frame: EffectiveBounds,
    wanted: u32,
    memory: &mut Memory,
    plan: &mut Plan,
) -> Option<u32> {
    let (exit, fleet, active) = (scaler.exit()?, roll.fleet, roll.active().desired);
    let max = frame.bounds.max.into_iter().chain(fleet.max).min().unwrap_or(u32::MAX);
    if seen.hold.is_some_and(|hold| hold.kind == HoldKind::Freeze) {
        return Some(fleet.desired);
    } else if frame.sheds && fleet.desired > max {
        return None;
    }
    let is_service = matches!(scaler.fleet(), Some(Fleet::EcsService(_)));
    // A task that is still starting cannot be protected.
    let is_booting =
        is_service && (roll.posts.iter().any(|post| !post.member.serving) || roll.weight(|_| true) < fleet.desired);
    let may_part = limit::doubt(scaler, seen, fleet).is_none() && !is_booting;
    let surplus = if may_part { active.saturating_sub(wanted) } else { 0 };
    let mut chosen = roll.choose(surplus, exit, matches!(scaler.fleet(), Some(Fleet::Asg(_))));
    explain_shortfall(roll, surplus, &chosen, plan);

    // A host that stays half quiet was told only in part.
    let half_quiet = roll.posts.iter().filter(|post| post.is_half_quiet() && exit != Exit::WhileIdle);
    let lasting = half_quiet.clone().filter(|post| may_part && memory.half_quiet.contains(&post.member.id));
    let lasting: Vec<_> = lasting.filter(|post| !chosen.iter().any(|known| known.member == post.member)).collect();
    chosen.extend(lasting);
    memory.half_quiet = half_quiet.map(|post| post.member.id.clone()).collect();

    let mut removed: Vec<_> =
        roll.posts.iter().filter(|post| may_part && post.is_done() && !post.member.protected).collect();
    let weight = |posts: &[&Post]| posts.iter().map(|post| post.member.weight).sum::<u32>();
    let staying = active - weight(&chosen);
    if exit == Exit::WhileIdle {
        removed.append(&mut chosen);
    }
    let present = roll.total() - weight(&removed);
    // A service would replace a task that ends by itself, so it is shrunk first, with that task protected.
    let goes_ahead = is_service && exit == Exit::Shutdown && may_part && wanted <= staying;
    let size = match wanted.saturating_sub(staying) {
        0 if goes_ahead => staying,
        0 if !may_part => fleet.desired,
        more => (present + more).min(max.max(present)).max(fleet.min),
    };

    let departures = &mut plan.departures;
    departures.quieten = chosen.iter().flat_map(|post| post.taking()).map(|process| process.id.clone()).collect();
    departures.remove = removed.iter().map(|post| post.member.id.clone()).collect();
    departures.forget = roll.stale.iter().filter(|_| may_part).map(|process| process.id.clone()).collect();
    if is_service && size < roll.weight(|_| true) {
        let kept = roll.posts.iter().map(|post| post.member.id.clone()).filter(|id| !departures.remove.contains(id));
        let minutes = if size < present { 2.0 * scaler.slowest().unwrap_or(0.0) / 60.0 } else { 0.0 };
        departures.protect = Some((kept.collect(), minutes.clamp(PROTECTION, LONGEST_PROTECTION) as u32));
    }
    explain(roll, &chosen, &removed, plan);
    Some(size)
}

fn name<'a>(post: &Post<'a>) -> &'a str {
    post.member.id.rsplit('/').next().unwrap_or_default()
}

/// Up to five names.
fn names<'a, 'b: 'a>(posts: impl Iterator<Item = &'a Post<'b>>) -> Option<String> {
    let names: Vec<_> = posts.map(name).collect();
    let more = if names.len() > 5 { format!(" and {} more", names.len() - 5) } else { String::new() };
    (!names.is_empty()).then(|| format!("{}{more}", names[..names.len().min(5)].join(", ")))
}

fn explain(roll: &Roll, chosen: &[&Post], removed: &[&Post], plan: &mut Plan) {
    let finishing =
        roll.posts.iter().filter(|post| post.is_leaving() && !removed.iter().any(|gone| gone.member == post.member));
    let steps = [
        (Code::Quieten, names(chosen.iter().copied()), "The least busy are told to take no more"),
        (Code::Draining, names(finishing), "Quiet, and no capacity, but not yet free to go"),
        (Code::Remove, names(removed.iter().copied()), "Holding nothing, and so removed"),
    ];
    plan.reasons
        .extend(steps.into_iter().filter_map(|(code, names, what)| Some(code.because(format!("{what}: {}.", names?)))));
}

fn explain_shortfall(roll: &Roll, surplus: u32, chosen: &[&Post], plan: &mut Plan) {
    let short = surplus - chosen.iter().map(|post| post.member.weight).sum::<u32>();
    let silent = names(roll.posts.iter().filter(|post| post.member.serving && post.processes.is_empty()));
    plan.reasons.extend((short > 0).then(|| match silent {
        Some(names) => {
            Code::Unmatched.because(format!("No worker is seen on {names}, so they are not taken for idle."))
        }
        None => {
            Code::Busy.because(format!("{short} spare workers stay, for a job, a boot, protection or zone balance."))
        }
    }));
}
