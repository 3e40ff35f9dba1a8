#[tokio::main(flavor = "current_thread")]
async fn main() -> std::process::ExitCode {
    backlog_scaler::command_line().await
}
