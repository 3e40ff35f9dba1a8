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
    /// Holds the seconds by which the function's system clock is ahead.
    clock: NamedTempFile,
}

/// The library that moves a process's clock, which each Debian architecture keeps in a folder of its own.
fn faketime() -> String {
    let folders =
        std::fs::read_dir("/usr/lib").unwrap().map(|entry| entry.unwrap().path().join("faketime/libfaketime.so.1"));
    folders.into_iter().find(|path| path.exists()).expect("libfaketime; run `make test`").display().to_string()
}

impl Lambda {
    pub fn start(aws: &Aws, config: &Value) -> Self {
        Self::with(aws, &[("CONFIG", &config.to_string())])
    }

    pub fn with(aws: &Aws, variables: &[(&str, &str)]) -> Self {
        Self::launch(aws, variables, None)
    }

    /// With a system clock that is so many seconds ahead, and that [`Self::set_clock`] moves.
    pub fn ahead(aws: &Aws, config: &str, seconds: f64) -> Self {
        Self::launch(aws, &[("CONFIG", config)], Some(seconds))
    }

    pub fn set_clock(&self, seconds_ahead: f64) {
        write_clock(self.clock.path(), seconds_ahead);
    }

    /// [`Self::set_clock`] for another thread.
    pub fn clock(&self) -> impl Fn(f64) + Send + 'static {
        let path = self.clock.path().to_owned();
        move |seconds_ahead| write_clock(&path, seconds_ahead)
    }

    fn launch(aws: &Aws, variables: &[(&str, &str)], ahead: Option<f64>) -> Self {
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
        let clock = NamedTempFile::new().unwrap();
        write_clock(clock.path(), ahead.unwrap_or(0.0));
        if ahead.is_some() {
            function.env("LD_PRELOAD", faketime()).env("FAKETIME_TIMESTAMP_FILE", clock.path());
            function.envs([("FAKETIME_NO_CACHE", "1"), ("FAKETIME_DONT_FAKE_MONOTONIC", "1")]);
        }
        Self { process: Background::start(function.stdout(log.reopen().unwrap())), events, results, log, clock }
    }

    /// The report, or the error's message.
    #[track_caller]
    pub fn invoke(&self) -> Result<Value, String> {
        self.invoke_with("{}", 59.0)
    }

    /// Fails the test if there is no result within `timeout` seconds, as Lambda would fail the invocation.
    #[track_caller]
    pub fn invoke_with(&self, event: &str, timeout: f64) -> Result<Value, String> {
        let ahead: f64 = std::fs::read_to_string(&self.clock).unwrap().parse().unwrap();
        self.events.send((now() + ahead + timeout, event.to_owned())).unwrap();
        let result = self.results.recv_timeout(Duration::from_secs_f64(timeout));
        result.expect("the function missed its deadline").map_err(|error| super::text(&error["errorMessage"]))
    }

    /// The report on its first scaler.
    #[track_caller]
    pub fn outcome(&self) -> Value {
        self.invoke().unwrap()["scalers"][0].take()
    }

    pub fn peak_mib(&self) -> f64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.process.child.id())).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
        line.trim_end_matches("kB").trim().parse::<f64>().unwrap() / 1024.0
    }

    pub fn log(&self) -> Vec<Value> {
        let log = std::fs::read_to_string(&self.log).unwrap();
        log.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

/// By renaming, so that it is never read half written.
fn write_clock(path: &std::path::Path, seconds_ahead: f64) {
    let next = NamedTempFile::new().unwrap();
    std::fs::write(&next, format!("{seconds_ahead:+.3}")).unwrap();
    next.persist(path).unwrap();
}
