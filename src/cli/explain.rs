use anyhow::{Result, ensure};
use clap::Args;

use super::doctor::meanings::FINDINGS;
use super::output::print;
use crate::config::suggestion;
use crate::model::Explanation;

/// Say what a reason's code or a finding of `doctor` means, and what to do
#[derive(Args)]
#[command(after_help = "Example:\n  backlog-scaler explain cannot_shrink")]
pub struct Explain {
    /// As `status`, `doctor`, an alarm or the log shows it [default: all]
    code: Option<String>,
}

impl Explain {
    pub fn execute(self) -> Result<()> {
        let wanted = self.code.unwrap_or_default().to_lowercase().replace('-', "_");
        let (mut known, mut text) = (Vec::new(), String::new());
        let mut add = |kind, (code, meaning, advice): (_, &str, &str)| {
            known.push(code);
            if wanted.is_empty() || wanted == code {
                let advice = if advice.is_empty() { "Nothing." } else { advice };
                text += &format!("{code}: {kind}\n  {meaning}\n  What to do: {advice}\n\n");
            }
        };
        let reasons = Explanation::all();
        for it in &reasons {
            add("a reason in the log and in `status`", (&it.code[..], &it.meaning, &it.advice));
        }
        for &finding in FINDINGS {
            add("a finding of `doctor`", finding);
        }
        known.sort_unstable();
        known.dedup();
        ensure!(!text.is_empty(), "there is no code {wanted:?}; {}", suggestion(&wanted, &known));
        print(text.trim_end())
    }
}
