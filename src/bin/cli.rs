// The futures of a command nest deeper than the default allows.
#![recursion_limit = "256"]

#[tokio::main(flavor = "current_thread")]
async fn main() -> std::process::ExitCode {
    backlog_scaler::command_line().await
}
