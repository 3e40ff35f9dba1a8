//! Child processes that can reach no real account, and that end with their test.

use std::net::{TcpListener, TcpStream, UdpSocket};
use std::ops::Range;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use tempfile::NamedTempFile;

use super::{Value, eventually};

/// Below the ports that the system hands out, so that no mock or client takes one while its server starts.
const PORTS: Range<u16> = 20_000..30_000;

/// The last bytes of a process's output that a failed test shows.
const SHOWN: usize = 20_000;

/// A TCP port that stays the caller's. Its UDP twin is held to the end, as a claim that other test processes see too.
pub fn free_port() -> u16 {
    let claim = |&port: &u16| UdpSocket::bind(("127.0.0.1", port)).map(std::mem::forget).is_ok();
    PORTS.clone().filter(claim).find(|&port| is_free(port)).expect("a free port")
}

fn is_free(port: u16) -> bool {
    TcpListener::bind(("127.0.0.1", port)).is_ok()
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
pub struct Background {
    pub child: Child,
    /// What a quiet one printed, which is shown if its test fails.
    printed: Option<NamedTempFile>,
}

impl Background {
    #[track_caller]
    pub fn start(command: &mut Command) -> Self {
        let child = command.process_group(0).spawn();
        Self { child: child.unwrap_or_else(|error| panic!("{command:?}: {error}; run `make test`")), printed: None }
    }

    #[track_caller]
    pub fn quiet(command: &mut Command) -> Self {
        let printed = NamedTempFile::new().unwrap();
        let [stdout, stderr] = [(); 2].map(|()| printed.as_file().try_clone().unwrap());
        let mut process = Self::start(command.stdout(stdout).stderr(stderr));
        process.printed = Some(printed);
        process
    }

    #[track_caller]
    pub fn listening(command: &mut Command, port: u16) -> Self {
        // A server that was just killed still accepts connections for a moment, and would pass for the new one.
        eventually("the port to be free", || is_free(port).then_some(()));
        let mut server = Self::quiet(command);
        eventually(&format!("{command:?}"), || {
            if let Some(status) = server.child.try_wait().unwrap() {
                panic!("{command:?} ended as it started, with {status}: {}", server.take_printed());
            }
            TcpStream::connect(("127.0.0.1", port)).ok()
        });
        server
    }

    fn take_printed(&mut self) -> String {
        let printed = self.printed.take().and_then(|file| std::fs::read(file).ok()).unwrap_or_default();
        String::from_utf8_lossy(&printed[printed.len().saturating_sub(SHOWN)..]).into_owned()
    }

    pub fn signal(&self, name: &str) {
        let script = format!("kill -{name} -{}", self.child.id());
        Command::new("sh").args(["-c", &script]).stderr(Stdio::null()).status().unwrap();
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        self.signal("KILL");
        self.child.wait().unwrap();
        if std::thread::panicking() && self.printed.is_some() {
            eprintln!("Process {} printed: {}", self.child.id(), self.take_printed());
        }
    }
}
