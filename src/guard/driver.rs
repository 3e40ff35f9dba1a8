//! The machine, as the adapters share it. It all runs on one thread.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;

use backlog_scaler_guard::{Command, Event, Machine, PollId};
use tokio::sync::{mpsc, oneshot};

use crate::io::clock;

pub struct Driver {
    machine: RefCell<Machine>,
    commands: mpsc::UnboundedSender<Command>,
    /// The polls that wait for the machine's word.
    polls: RefCell<HashMap<PollId, oneshot::Sender<bool>>>,
    last_poll: Cell<PollId>,
}

impl Driver {
    /// With the commands that are not for a poll.
    pub fn new(machine: Machine) -> (Self, mpsc::UnboundedReceiver<Command>) {
        let (commands, receiver) = mpsc::unbounded_channel();
        (Self { machine: machine.into(), commands, polls: RefCell::default(), last_poll: 0.into() }, receiver)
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

    /// The machine's next word on a poll: whether it proceeds. This listens from the call on.
    pub fn word_on(&self, id: PollId) -> impl Future<Output = bool> + use<> {
        let (sender, word) = oneshot::channel();
        self.polls.borrow_mut().insert(id, sender);
        async { word.await == Ok(true) }
    }
}
