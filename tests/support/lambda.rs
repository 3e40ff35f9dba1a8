//! The function's real binary behind a loopback Runtime API.

use std::sync::{Mutex, mpsc};
use std::time::Duration;

use tempfile::NamedTempFile;

use super::process::{Background, command};
use super::{Aws, Reply, Value, http, now};

pub struct Lambda {
    pub process: Background,
    events: mpsc::Sender<(f64, String)>,
    results: mpsc::Receiver<Result<Value, Value>>,
    log: NamedTempFile,
}

impl Lambda {
    pub fn start(aws: &Aws, config: &Value) -> Self {
        Self::with(aws, &[("CONFIG", &config.to_string())])
    }

    pub fn with(aws: &Aws, variables: &[(&str, &str)]) -> Self {
        let ((events, next_event), (finished, results)) = (mpsc::channel::<(f64, String)>(), mpsc::channel());
        let next_event = Mutex::new(next_event);
        let port = http::serve(move |request| {
            if !request.path.ends_with("/next") {
                let body = serde_json::from_slice(&request.body).unwrap();
                finished.send(if request.path.ends_with("/response") { Ok(body) } else { Err(body) }).unwrap();
                return Reply::status(202, "");
            }
            let Ok((deadline, event)) = next_event.lock().unwrap().recv() else { return Reply::Reset };
            let deadline = ("lambda-runtime-deadline-ms", format!("{:.0}", deadline * 1000.0));
            Reply::Http {
                status: 200,
                headers: vec![("lambda-runtime-aws-request-id", "id".into()), deadline],
                body: event.into(),
            }
        });
        let log = NamedTempFile::new().unwrap();
        let mut function = command(env!("CARGO_BIN_EXE_backlog-scaler-lambda"), aws.port);
        function.env("AWS_LAMBDA_RUNTIME_API", format!("127.0.0.1:{port}")).envs(variables.iter().copied()).envs([
            ("AWS_LAMBDA_FUNCTION_NAME", "test"),
            ("AWS_LAMBDA_FUNCTION_VERSION", "1"),
            ("AWS_LAMBDA_FUNCTION_MEMORY_SIZE", "128"),
        ]);
        Self { process: Background::start(function.stdout(log.reopen().unwrap())), events, results, log }
    }

    /// The report, or the error's message.
    #[track_caller]
    pub fn invoke(&self) -> Result<Value, String> {
        self.invoke_with("{}", 59.0)
    }

    /// Fails the test if there is no result within `timeout` seconds, as Lambda would fail the invocation.
    #[track_caller]
    pub fn invoke_with(&self, event: &str, timeout: f64) -> Result<Value, String> {
        self.events.send((now() + timeout, event.to_owned())).unwrap();
        let result = self.results.recv_timeout(Duration::from_secs_f64(timeout));
        result.expect("the function missed its deadline").map_err(|error| super::text(&error["errorMessage"]))
    }

    pub fn log(&self) -> Vec<Value> {
        let log = std::fs::read_to_string(&self.log).unwrap();
        log.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}
