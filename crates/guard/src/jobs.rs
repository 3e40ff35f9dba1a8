//! The messages that the worker holds, and which of them it is still working on.
//!
//! A failed job leaves no trace in SQS. The guard sees only that the worker asks for more without having deleted the
//! message, which it then calls *passed over*. A worker that polls beside its jobs does that too.

use std::collections::BTreeMap;

use crate::{Command, Message, Time};

/// The longest job's length fades by this factor with each job that follows it.
const FADING: f64 = 0.99;

/// A message that is deleted within this many seconds has hardly been worked on.
const AT_ONCE: f64 = 0.5;

/// A job may go on for this many seconds after its message is deleted, to send its result.
const AFTERMATH: f64 = 2.0;

/// No conclusion is drawn from fewer seconds of silence than this.
pub const SHORT_SILENCE: f64 = 15.0;

/// A job may take this many times as long as the longest of late.
pub const MARGIN: f64 = 3.0;

/// The seconds for which a job in doubt is waited for at least; and while no job has finished.
const LEAST_PATIENCE: f64 = 900.0;
const BLIND_PATIENCE: f64 = 3600.0;

const OUTLASTED: &str = "A message's visibility timeout ran out before it was deleted. Unless its job failed, the job \
                         outlasted the timeout and may run twice. Raise the timeout, or have the worker extend it.";

const DELETES_EARLY: &str = "Celery deleted a message as soon as it got it. Unless its tasks are that quick, it deletes \
                             before it runs them, looks idle while it works, and is NOT GUARDED. Set task_acks_late = True.";

#[derive(Default)]
struct Job {
    message: Message,
    taken: Time,
    visible_again: Time,
    /// When it was taken, or the worker last changed its visibility; and the seconds from the news before that.
    last_news: Time,
    news_gap: Option<f64>,
    /// When every thread that polls was first seen to ask for more.
    passed_over: Option<Time>,
    /// It was the first that an idle worker got, so it waited in no buffer.
    began_at_once: bool,
    has_failed: bool,
    has_expired: bool,
}

#[derive(Default)]
pub struct Jobs {
    /// By receipt.
    held: BTreeMap<String, Job>,
    /// The seconds that the longest job of late took.
    pub longest: Option<f64>,
    pub last_taken: Time,
    last_deleted: Time,
    last_asked: Time,
    /// When a message was taken that is deleted already, though its job may only be starting.
    unseen: Option<Time>,
    /// Since when AWS has wanted the host gone.
    draining_since: Option<Time>,
    pub is_celery: bool,
    /// It has been seen to work first and delete afterwards.
    deletes_late: bool,
    /// It has been seen to delete at once, so it may run jobs that do not show. With a buffer, it can seem to do both.
    pub deletes_early: bool,
    /// It has been seen to work on a message that it had passed over.
    overlaps: bool,
}

impl Jobs {
    pub fn take(&mut self, messages: Vec<Message>, visibility: f64, now: Time) {
        for message in messages {
            self.is_celery |= message.is_celerys;
            self.last_taken = now;
            let job = Job {
                message,
                taken: now,
                visible_again: now + visibility,
                last_news: now,
                began_at_once: self.running(now) == 0,
                ..Job::default()
            };
            self.held.insert(job.message.receipt.clone(), job);
        }
    }

    /// The time for which a delivery was held up is no part of its jobs.
    pub fn note_delivery(&mut self, now: Time) {
        let last = self.last_taken;
        for job in self.held.values_mut().filter(|job| job.taken == last && job.passed_over.is_none()) {
            (job.taken, job.last_news) = (now, now);
        }
    }

    pub fn note_draining(&mut self, is_draining: bool, now: Time) {
        self.draining_since = is_draining.then(|| self.draining_since.unwrap_or(now));
    }

    /// Every thread that polls is now doing so.
    pub fn note_asking(&mut self, now: Time) {
        self.last_asked = now;
        if let Some(taken) = self.unseen.take() {
            self.note_length(now - taken);
        }
        let is_serial = self.is_serial();
        for job in self.held.values_mut() {
            job.has_failed |= now - *job.passed_over.get_or_insert(now) >= SHORT_SILENCE && is_serial;
        }
    }

    /// It asks for more only when it is done with what it has.
    fn is_serial(&self) -> bool {
        self.deletes_late && !self.overlaps && !self.is_celery
    }

    /// This may be a heartbeat, or a delay before a retry. With no time, it is the worker's own hand-back.
    pub fn hide(&mut self, receipt: &str, seconds: f64, now: Time) {
        let Some(job) = self.held.get_mut(receipt).filter(|_| seconds > 0.0) else {
            return drop(self.held.remove(receipt));
        };
        self.overlaps |= job.passed_over.is_some();
        (job.news_gap, job.last_news, job.visible_again) = (Some(now - job.last_news), now, now + seconds);
        (job.has_failed, job.has_expired) = (false, false);
    }

    /// `asked` is when the worker asked for the deletion, so that a slow reply does not pass for work.
    pub fn finish(&mut self, receipt: &str, asked: Time, is_asking: bool, now: Time, out: &mut Vec<Command>) {
        self.last_deleted = now;
        let Some(job) = self.held.remove(receipt) else { return out.push(Command::Warn(OUTLASTED.into())) };
        self.overlaps |= job.passed_over.is_some();
        let is_prompt = asked - job.taken <= AT_ONCE;
        self.deletes_late |= job.began_at_once && !is_prompt;
        self.deletes_early |= is_prompt;
        if job.began_at_once && job.message.is_celerys && !self.deletes_late {
            out.push(Command::Warn(DELETES_EARLY.into()));
        }
        if self.deletes_late || is_asking {
            self.note_length(now - job.taken);
        } else {
            self.unseen = Some(job.taken);
        }
        out.push(Command::Count(job.message, now - job.taken));
    }

    fn note_length(&mut self, seconds: f64) {
        self.longest = Some(seconds.max(FADING * self.longest.unwrap_or(0.0)));
    }

    /// A job that outlasts its visibility timeout is still running, as long as the worker has not passed it over.
    pub fn expire(&mut self, now: Time, out: &mut Vec<Command>) {
        let (is_serial, patience) = (self.is_serial(), self.patience());
        self.held.retain(|_, job| {
            let is_left = job.passed_over.is_some();
            if now >= job.visible_again && !job.has_expired {
                job.has_expired = true;
                if !(is_left && (is_serial || job.news_gap.is_some())) {
                    out.push(Command::Warn(OUTLASTED.into()));
                }
            }
            !job.has_expired || (!is_left && now < job.visible_again + patience)
        });
    }

    /// Those that surely still run and would time out by `soon`. They count as hidden `until` then.
    pub fn extend(&mut self, soon: Time, until: Time) -> Vec<Message> {
        // A job that has hung must come back in the end.
        let hung = soon - self.patience();
        let mut extended = Vec::new();
        for job in self.held.values_mut() {
            let surely_runs = job.passed_over.is_none() && job.taken > hung;
            // A worker that has changed the timeout looks after it.
            let needs_help = job.news_gap.is_none() && job.visible_again <= soon && !job.has_expired;
            if surely_runs && needs_help {
                job.visible_again = until;
                extended.push(job.message.clone());
            }
        }
        extended
    }

    /// The seconds for which a job in doubt is waited for.
    pub fn patience(&self) -> f64 {
        self.longest.map_or(BLIND_PATIENCE, |longest| LEAST_PATIENCE.max(MARGIN * longest))
    }

    /// Those that are not known to have failed.
    fn alive(&self) -> impl Iterator<Item = &Job> {
        self.held.values().filter(|job| !job.has_failed)
    }

    /// It is passed over, and has been silent for longer than jobs or its heartbeats take.
    fn is_overdue(&self, job: &Job, now: Time) -> bool {
        let usual = self.longest.unwrap_or(0.0).max(SHORT_SILENCE + job.news_gap.unwrap_or(0.0));
        job.passed_over.is_some_and(|at| now > at + SHORT_SILENCE && now > job.last_news + usual)
    }

    /// Jobs that fail while the host drains do not start the wait afresh.
    fn has_waited_for(&self, job: &Job, now: Time) -> bool {
        now >= job.last_news.min(self.draining_since.unwrap_or(now)) + self.patience()
    }

    /// How many are worth waiting for. While the worker still finishes jobs, any may be next in its buffer.
    pub fn running(&self, now: Time) -> usize {
        let is_quiet = now > self.last_deleted + self.longest.unwrap_or(0.0);
        self.alive().filter(|job| !(is_quiet && self.is_overdue(job, now) && self.has_waited_for(job, now))).count()
    }

    pub fn is_idle(&self, now: Time) -> bool {
        self.running(now) == 0 && self.has_moved_on(now)
    }

    /// It waits only for jobs that may have failed.
    pub fn is_in_doubt(&self, now: Time) -> bool {
        self.alive().all(|job| self.is_overdue(job, now)) && self.alive().any(|job| !self.has_waited_for(job, now))
    }

    /// The seconds for which the oldest job that may be running has run.
    pub fn oldest(&self, now: Time) -> Option<f64> {
        let unseen = self.unseen.filter(|_| !self.has_moved_on(now));
        self.alive().map(|job| job.taken).chain(unseen).map(|taken| now - taken).reduce(f64::max)
    }

    /// From the last message that it deleted: it has asked for more, or has had time to end that job.
    fn has_moved_on(&self, now: Time) -> bool {
        let unseen = self.unseen.map_or(0.0, |_| self.longest.map_or(SHORT_SILENCE, |longest| MARGIN * longest));
        self.last_asked >= self.last_deleted || now - self.last_deleted >= AFTERMATH + unseen
    }

    /// Those that would otherwise stay hidden past `then`. A failed job keeps its pause, and a delay that the worker
    /// set stands.
    pub fn unfinished(&self, then: Time) -> Vec<Message> {
        let unfinished = self.alive().filter(|job| job.news_gap.is_none() && job.visible_again > then);
        unfinished.map(|job| job.message.clone()).collect()
    }
}
