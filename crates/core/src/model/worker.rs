//! The processes that a broker lists.

use super::time::Time;

/// A process that takes jobs.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Worker {
    /// The framework's name for it.
    pub id: String,
    pub host: String,
    /// Jobs that it holds, of any queue.
    pub holds: u32,
    pub state: WorkerState,
    pub note: Option<Note>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum WorkerState {
    #[default]
    Taking,
    /// A signal waits for it.
    Signalled,
    Quiet,
    /// It shut down, at this time or before. Only a scaler's note shows that it was ever there.
    Ended(Time),
}

/// What a scaler wrote on the broker about a process, so that any later tick knows it.
#[derive(Debug, Clone, PartialEq)]
pub struct Note {
    pub kind: NoteKind,
    pub at: Time,
    /// Whose process it is, where the note outlives it.
    pub fleet: Option<String>,
}

/// Its names are stored on brokers.
#[derive(Debug, Clone, Copy, PartialEq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum NoteKind {
    /// The scaler told it to take no more.
    Told,
    /// Someone else had, and it held nothing.
    Found,
}

impl Worker {
    /// The seconds since such a note was written.
    pub fn noted_for(&self, kind: NoteKind, now: Time) -> Option<f64> {
        self.note.as_ref().filter(|note| note.kind == kind).map(|note| now - note.at)
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.state, WorkerState::Ended(_))
    }
}
