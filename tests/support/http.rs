//! An HTTP server that can also misbehave.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;

pub struct Request {
    pub path: String,
    pub headers: HashMap<String, String>,
    pub body: Vec<u8>,
}

pub enum Reply {
    Http { status: u16, headers: Vec<(&'static str, String)>, body: Vec<u8> },
    Hang,
    Reset,
}

impl Reply {
    pub fn ok(body: impl ToString) -> Self {
        Self::status(200, body)
    }

    pub fn status(status: u16, body: impl ToString) -> Self {
        Self::Http { status, headers: Vec::new(), body: body.to_string().into() }
    }
}

impl Request {
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", String::as_str)
    }

    pub fn forward(&self, port: u16) -> Reply {
        let mut stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
        let headers: String = self.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        write!(stream, "POST {} HTTP/1.0\r\n{headers}\r\n", self.path).unwrap();
        stream.write_all(&self.body).unwrap();
        let mut raw = Vec::new();
        stream.read_to_end(&mut raw).unwrap();
        let mut headers = [httparse::EMPTY_HEADER; 40];
        let mut response = httparse::Response::new(&mut headers);
        let length = response.parse(&raw).unwrap().unwrap();
        let cbor = self.headers.get("smithy-protocol").map(|protocol| ("smithy-protocol", protocol.clone()));
        Reply::Http { status: response.code.unwrap(), headers: cbor.into_iter().collect(), body: raw[length..].into() }
    }
}

/// Returns the port. The server lasts as long as the tests do.
pub fn serve(handler: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (port, handler) = (listener.local_addr().unwrap().port(), Arc::new(handler));
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let handler = Arc::clone(&handler);
            std::thread::spawn(move || converse(&stream, &*handler));
        }
    });
    port
}

fn converse(mut stream: &TcpStream, handler: &dyn Fn(&Request) -> Reply) -> io::Result<()> {
    let mut reader = BufReader::new(stream);
    loop {
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") {
            if reader.read_until(b'\n', &mut head)? == 0 {
                return Ok(());
            }
        }
        let mut headers = [httparse::EMPTY_HEADER; 40];
        let mut parsed = httparse::Request::new(&mut headers);
        parsed.parse(&head).map_err(io::Error::other)?;
        let headers = parsed.headers.iter().map(|h| (h.name.to_lowercase(), String::from_utf8_lossy(h.value).into()));
        let mut request =
            Request { path: parsed.path.unwrap().to_owned(), headers: headers.collect(), body: Vec::new() };
        request.body = vec![0; request.header("content-length").parse().unwrap_or(0)];
        reader.read_exact(&mut request.body)?;
        match handler(&request) {
            Reply::Http { status, headers, body } => {
                let headers: String = headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
                let head = format!("HTTP/1.1 {status} Status\r\n{headers}content-length: {}\r\n\r\n", body.len());
                stream.write_all(&[head.into_bytes(), body].concat())?;
            }
            Reply::Hang => return io::copy(&mut reader, &mut io::sink()).map(drop),
            Reply::Reset => return Ok(()),
        }
    }
}
