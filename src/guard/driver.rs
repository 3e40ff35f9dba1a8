//! The machine, as the adapters share it. It all runs on one thread.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;

use backlog_scaler_guard::{Command, Event, Machine, PollId, Settings};
use tokio::sync::{mpsc, oneshot};

use crate::io::clock;

pub type Commands = mpsc::UnboundedReceiver<Command>;

pub struct Driver {
    machine: RefCell<Machine>,
    commands: mpsc::UnboundedSender<Command>,
    /// The polls that wait for the machine's word.
    polls: RefCell<HashMap<PollId, oneshot::Sender<bool>>>,
    last_poll: Cell<PollId>,
}

impl Driver {
    /// With the commands that are not for a poll.
    pub fn new(settings: Settings) -> (Self, Commands) {
        let (commands, receiver) = mpsc::unbounded_channel();
        (
            Self { machine: Machine::new(settings).into(), commands, polls: RefCell::default(), last_poll: 0.into() },
            receiver,
        )
    }

    pub fn tell(&self, event: Event) {
        for command in self.machine.borrow_mut().handle(event, clock::now()) {
            match command {
                Command::Proceed(id) | Command::AnswerEmpty(id) => {
                    self.polls.borrow_mut().remove(&id).map(|poll| poll.send(command == Command::Proceed(id)));
                }
                _ => _ = self.commands.send(command),
            }
        }
    }

    pub fn new_poll(&self) -> PollId {
        self.last_poll.replace(self.last_poll.get() + 1)
    }

    /// Tells of an event in a poll, and returns whether the poll then proceeds.
    pub async fn ask(&self, id: PollId, event: Event) -> bool {
        let (sender, word) = oneshot::channel();
        self.polls.borrow_mut().insert(id, sender);
        self.tell(event);
        word.await == Ok(true)
    }
}
