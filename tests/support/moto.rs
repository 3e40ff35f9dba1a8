//! moto, an AWS emulator, behind the mock, which records the calls and may answer some itself.

use super::process::{Background, Output, PYTHON, command, free_port};
use super::{Aws, Value};

pub struct Moto {
    pub aws: Aws,
    pub port: u16,
    _server: Background,
}

impl Moto {
    pub fn start() -> Self {
        let port = free_port();
        let mut server = command(".tools/moto/bin/moto_server", port);
        let _server = Background::listening(server.args(["-H", "127.0.0.1", "-p", &port.to_string()]), port);
        Self { aws: Aws::before(Some(port)), port, _server }
    }

    /// Calls a function of `tests/clients/account.py`.
    #[track_caller]
    pub fn account(&self, function: &str, arguments: Value) -> Value {
        let mut python = command(PYTHON, self.port);
        Output::of(python.args(["tests/clients/account.py", function, &arguments.to_string()])).ok().json()
    }

    /// Makes one call through boto3.
    #[track_caller]
    pub fn call(&self, service: &str, operation: &str, parameters: Value) -> Value {
        self.account("call", super::json!([service, operation, parameters]))
    }
}
