use super::{Account, Verdict};
pub use crate::guard::Flags as Guard;

impl Guard {
    pub(super) async fn execute(self, account: &Account) -> anyhow::Result<Verdict> {
        crate::guard::run(account.connect().await, self).await.map(Verdict::Status)
    }
}
