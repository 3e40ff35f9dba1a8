use anyhow::{Result, ensure};
use clap::Args;

use super::output::print;
use crate::config::suggestion;
use crate::model::{Code, Explanation};

/// Say what a reason's code or a finding of `doctor` means, and what to do
#[derive(Args)]
#[command(after_help = "Example:\n  backlog-scaler explain cannot_shrink")]
pub struct Explain {
    /// As `status`, `doctor`, an alarm or the log shows it [default: all]
    code: Option<String>,
}

impl Explain {
    pub fn execute(self) -> Result<()> {
        let kinds = [("a reason in the log and in `status`", Explanation::of::<Code>())];
        let wanted = self.code.unwrap_or_default().trim().to_lowercase().replace('-', "_");
        let (mut known, mut texts) = (Vec::new(), Vec::new());
        for (kind, explanations) in &kinds {
            for Explanation { code, meaning, advice } in explanations {
                known.push(code.as_str());
                let advice = if advice.is_empty() { "Nothing." } else { advice };
                if wanted.is_empty() || wanted == *code {
                    texts.push(format!("{code}: {kind}\n  {meaning}\n  What to do: {advice}"));
                }
            }
        }
        ensure!(!texts.is_empty(), "there is no code {wanted:?}; {}", suggestion(&wanted, &known));
        print(texts.join("\n\n"))
    }
}
