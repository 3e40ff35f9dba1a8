//! Child processes that can reach no real account, and that end with their test.

use std::net::{TcpListener, TcpStream};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use super::{Value, eventually};

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// The command, aimed at the AWS endpoint on `port`.
pub fn command(program: &str, port: u16) -> Command {
    let mut command = Command::new(program);
    for (name, _) in std::env::vars().filter(|(name, _)| name.starts_with("AWS_") || name == "CONFIG") {
        command.env_remove(name);
    }
    command.env("AWS_ENDPOINT_URL", format!("http://127.0.0.1:{port}")).envs([
        ("AWS_ACCESS_KEY_ID", "made-up"),
        ("AWS_SECRET_ACCESS_KEY", "made-up"),
        ("AWS_REGION", "us-east-1"),
        ("AWS_DEFAULT_REGION", "us-east-1"),
        ("AWS_CONFIG_FILE", "/dev/null"),
        ("AWS_SHARED_CREDENTIALS_FILE", "/dev/null"),
        ("AWS_EC2_METADATA_DISABLED", "true"),
        ("SAM_CLI_TELEMETRY", "0"),
        ("RUST_BACKTRACE", "0"),
    ]);
    command
}

pub const PYTHON: &str = ".tools/dev/bin/python";

#[derive(Debug)]
pub struct Output {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    #[track_caller]
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}; run `make test`"));
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { code: output.status.code().unwrap(), stdout, stderr }
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        assert_eq!(self.code, 0, "{}{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("{self:?}"))
    }
}

/// A process and all that it starts.
pub struct Background(pub Child);

impl Background {
    #[track_caller]
    pub fn start(command: &mut Command) -> Self {
        Self(command.process_group(0).spawn().unwrap_or_else(|error| panic!("{command:?}: {error}; run `make test`")))
    }

    #[track_caller]
    pub fn quiet(command: &mut Command) -> Self {
        Self::start(command.stdout(Stdio::null()).stderr(Stdio::null()))
    }

    #[track_caller]
    pub fn listening(command: &mut Command, port: u16) -> Self {
        let mut server = Self::quiet(command);
        eventually(&format!("{command:?}"), || {
            assert!(server.0.try_wait().unwrap().is_none(), "{command:?} ended");
            TcpStream::connect(("127.0.0.1", port)).ok()
        });
        server
    }

    pub fn signal(&self, name: &str) {
        let script = format!("kill -{name} -{}", self.0.id());
        Command::new("sh").args(["-c", &script]).stderr(Stdio::null()).status().unwrap();
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        self.signal("KILL");
        self.0.wait().unwrap();
    }
}
