//! A running guard, and the calls that a worker makes to it.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::{Command, Stdio};
use std::time::SystemTime;

use aws_sdk_sqs::config::Credentials;
use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings, sign};
use aws_sigv4::sign::v4;
use tempfile::NamedTempFile;

use super::{QUEUE, pause};
use crate::support::process::Background;
use crate::support::{Value, eventually, items, json, text};

/// It says which signals it gets, runs each line that it is given, and ends with its input.
const WORKER: &str = r#"
for name in TERM INT; do trap "echo worker got $name; exit 7" $name; done
trap 'echo worker got HUP; again=1' HUP
echo worker is up
while again=; read -r line || [ -n "$again" ]; do eval "$line"; done"#;

pub struct Guard {
    process: Background,
    log: NamedTempFile,
    pub address: String,
}

/// A call whose reply has not been read. Dropping it hangs up.
pub struct Pending(TcpStream);

impl Guard {
    pub fn around_worker(command: &mut Command) -> Self {
        let guard = Self::start(command.args(["--", "sh", "-c", WORKER]));
        guard.await_log("worker is up");
        guard
    }

    /// With no queue. The worker may not have started yet.
    pub fn without_queue(command: &mut Command) -> Self {
        Self::spawn(command.args(["--", "sh", "-c", WORKER]))
    }

    fn spawn(command: &mut Command) -> Self {
        let log = NamedTempFile::new().unwrap();
        let [stdout, stderr] = [(); 2].map(|()| log.as_file().try_clone().unwrap());
        let process = Background::start(command.stdin(Stdio::piped()).stdout(stdout).stderr(stderr));
        Self { process, log, address: String::new() }
    }

    pub fn start(command: &mut Command) -> Self {
        let mut guard = Self::spawn(command);
        eventually("the guard to start", || {
            let (is_running, has_started) = (guard.is_running(), guard.log().contains("/123456789012/jobs\n"));
            assert!(is_running || has_started, "the guard ended as it started");
            has_started.then_some(())
        });
        guard.address = guard.log().split_once("Guarding http://").unwrap().1.split('/').next().unwrap().to_owned();
        guard
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(&self.log).unwrap()
    }

    #[track_caller]
    pub fn await_log(&self, words: &str) {
        eventually(words, || self.log().contains(words).then_some(()));
    }

    #[track_caller]
    pub fn assert_silent_on(&self, words: &str) {
        assert!(!self.log().contains(words), "{words:?} is in the log");
    }

    pub fn pid(&self) -> u32 {
        self.process.child.id()
    }

    /// The worker and the watchdog are in groups of their own, and do not get it.
    pub fn signal(&self, name: &str) {
        self.process.signal(name);
    }

    pub fn stop(&self) {
        self.signal("TERM");
        self.await_log("A stop signal came");
    }

    pub fn have_worker_run(&self, line: &str) {
        writeln!(self.process.child.stdin.as_ref().unwrap(), "{line}").unwrap();
    }

    pub fn is_running(&mut self) -> bool {
        self.process.child.try_wait().unwrap().is_none()
    }

    #[track_caller]
    pub fn status(&mut self) -> i32 {
        eventually("the guard to end", || self.process.child.try_wait().unwrap()).code().unwrap()
    }

    /// `headers` end in a line break. The signature is not the guard's, and is long out of date.
    pub fn post(&self, path: &str, headers: &str, body: &str) -> Pending {
        let signature = "authorization: AWS4-HMAC-SHA256 Credential=worker\r\nx-amz-date: 20200101T000000Z\r\n";
        self.post_as_is(path, &format!("{headers}{signature}"), body)
    }

    /// As an SDK would, with the guard's own key and this secret.
    pub fn signed(&self, secret: &str, region: &str, action: &str, input: Value) -> Pending {
        let (target, body, url) =
            (format!("AmazonSQS.{action}"), input.to_string(), format!("http://{}/", self.address));
        let identity = Credentials::new("made-up", secret, Some("token".into()), None, "").into();
        let signer =
            v4::SigningParams::builder().identity(&identity).region(region).name("sqs").time(SystemTime::now());
        let signer = signer.settings(SigningSettings::default()).build().unwrap().into();
        let headers = [("host", &self.address[..]), ("x-amz-target", &target)];
        let request = SignableRequest::new("POST", url, headers.into_iter(), SignableBody::Bytes(body.as_bytes()));
        let (signature, _) = sign(request.unwrap(), &signer).unwrap().into_parts();
        let headers: String =
            headers.into_iter().chain(signature.headers()).map(|(name, it)| format!("{name}: {it}\r\n")).collect();
        self.post_as_is("/", &headers, &body)
    }

    pub fn post_as_is(&self, path: &str, headers: &str, body: &str) -> Pending {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        let head = format!("{headers}connection: close\r\ncontent-length: {}", body.len());
        stream.write_all(format!("POST {path} HTTP/1.1\r\n{head}\r\n\r\n{body}").as_bytes()).unwrap();
        Pending(stream)
    }

    /// On the guarded queue, unless `input` names another.
    pub fn call(&self, action: &str, mut input: Value) -> Pending {
        input.as_object_mut().unwrap().entry("QueueUrl").or_insert(QUEUE.into());
        self.post("/", &format!("x-amz-target: AmazonSQS.{action}\r\n"), &input.to_string())
    }

    /// The older protocol, with the queue in the path.
    pub fn form(&self, action: &str, fields: &[(&str, &str)]) -> Pending {
        let mut form = url::form_urlencoded::Serializer::new(String::new());
        self.post("/123456789012/jobs", "", &form.append_pair("Action", action).extend_pairs(fields).finish())
    }

    pub fn poll(&self) -> Pending {
        self.call("ReceiveMessage", json!({}))
    }

    #[track_caller]
    pub fn take(&self) -> String {
        eventually("a message", || self.poll().receipts().pop())
    }

    #[track_caller]
    pub fn delete(&self, receipt: &str) {
        self.call("DeleteMessage", json!({"ReceiptHandle": receipt})).ok();
    }

    /// As a worker that deletes a message after its job.
    #[track_caller]
    pub fn finish(&self, receipt: &str) {
        pause(0.6);
        self.delete(receipt);
    }

    pub fn hide(&self, receipt: &str, seconds: u32) -> Pending {
        self.call("ChangeMessageVisibility", json!({"ReceiptHandle": receipt, "VisibilityTimeout": seconds}))
    }

    #[track_caller]
    pub fn assert_gives_nothing(&self) {
        assert_eq!(self.poll().receipts(), [""; 0]);
    }

    #[track_caller]
    pub fn assert_worker_is_left_alone(&mut self) {
        self.assert_gives_nothing();
        pause(0.3);
        self.assert_silent_on("worker got");
        assert!(self.is_running());
    }
}

/// A guard that ends by itself leaves no watchdog behind.
impl Drop for Guard {
    fn drop(&mut self) {
        self.process.child.stdin.take();
        (0..200).take_while(|_| self.is_running()).for_each(|_| pause(0.05));
        if std::thread::panicking() {
            eprintln!("The guard printed:\n{}", self.log());
        }
    }
}

impl Pending {
    pub fn reply(mut self) -> (u16, String) {
        let mut raw = String::new();
        self.0.read_to_string(&mut raw).unwrap();
        (raw[9..12].parse().unwrap(), raw.split_once("\r\n\r\n").unwrap().1.to_owned())
    }

    pub fn is_answered(&self) -> bool {
        self.0.set_nonblocking(true).unwrap();
        let is_answered = self.0.peek(&mut [0]).is_ok();
        self.0.set_nonblocking(false).unwrap();
        is_answered
    }

    #[track_caller]
    pub fn ok(self) -> String {
        let (status, body) = self.reply();
        assert_eq!(status, 200, "{body}");
        body
    }

    /// In either protocol.
    #[track_caller]
    pub fn receipts(self) -> Vec<String> {
        let body = self.ok();
        if let Ok(reply) = serde_json::from_str::<Value>(&body) {
            return items(&reply["Messages"]).iter().map(|message| text(&message["ReceiptHandle"])).collect();
        }
        let document = roxmltree::Document::parse(&body).unwrap();
        let receipts = document.descendants().filter(|node| node.has_tag_name("ReceiptHandle"));
        receipts.map(|node| node.text().unwrap().to_owned()).collect()
    }
}
