//! To whom a password is sent, and what becomes of a URL's parameters.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::process::Command;

use super::Database;
use crate::support::process::{Output, free_port};
use crate::support::*;

/// With the user `watcher`, whose password is in the parameter `/right`.
fn guarded(kind: &'static str) -> Database {
    let database = Database::start(kind);
    database.sql(match database.is_mysql() {
        true => "create user watcher@localhost identified by 'hunter2' require ssl; grant select on shop.* to watcher@localhost",
        false => "create user watcher password 'hunter2'",
    });
    database.aws.state().parameters.extend([("/right".into(), "hunter2".into()), ("/wrong".into(), "hunter3".into())]);
    database
}

/// The read succeeds unless there are `causes`. The URL is a secret, so that only the tick can judge it.
#[track_caller]
fn assert_read(database: &Database, parameters: &str, mut keys: Value, causes: &[&str]) {
    database.aws.state().parameters.insert("/url".into(), database.url() + parameters);
    (keys["url"], keys["query"]) = ("ssm:/url".into(), "select 1 as waiting".into());
    if !parameters.contains("password=") {
        keys["username"] = "watcher".into();
        if keys.get("iam").is_none() {
            keys.as_object_mut().unwrap().entry("password").or_insert("ssm:/right".into());
        }
    }
    let output = database.aws.cli("run", &database.only(keys.clone()));
    assert_eq!(output.code, i32::from(!causes.is_empty()), "{parameters} {keys} {output:?}");
    assert_mentions(&output.stderr, causes);
    assert!(!format!("{output:?}").contains("hunter"), "{output:?}");
}

#[test]
fn certificates_and_passwords_are_checked_as_the_settings_say() {
    let stranger = tempfile::TempDir::new().unwrap();
    Output::of(Command::new("scripts/make_certificate.sh").arg(stranger.path())).ok();
    let stranger = format!("file:{}/ca.pem", stranger.path().display());
    for mut database in ["postgres", "mariadb"].map(guarded) {
        let (ca, unknown) = (database.ca(), ["certificate", "as `ca`", "`sslmode: require`"]);
        for (parameters, keys, causes) in [
            ("", json!({}), &unknown[..]),
            ("?ssl=true", json!({}), &unknown),
            ("?sslmode=require&sslaccept=strict", json!({}), &unknown),
            ("", json!({"iam": true}), &["certificate", "as `ca`"]),
            ("", json!({"sslmode": "verify-ca", "ca": stranger}), &["certificate"]),
            ("", json!({"sslmode": "require"}), &[]),
            ("?sslmode=require&pool=5", json!({}), &[]),
            ("", json!({"ca": ca}), &[]),
            ("?password=hunter2&user=watcher", json!({"ca": ca, "username": "watcher"}), &[]),
            ("", json!({"ca": ca, "password": "ssm:/wrong"}), &["Check the user, the password"]),
            ("?sslmode=prefer", json!({"ca": ca}), &["`ca` means", "prefer"]),
            ("?sslmode=require", json!({"iam": true}), &["`iam` sends", "require"]),
            ("?options=-csearch_path%3Dapp", json!({"ca": ca}), &["`options`", "`schema`"]),
            ("?sslpassword=hunter2", json!({"ca": ca}), &["`sslpassword`"]),
        ] {
            assert_read(&database, parameters, keys, causes);
        }

        let reissue = "req -x509 -key server.key -days 2 -subj /CN=other -out server.pem -CA ca.pem -CAkey ca.key \
            -addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:other.invalid";
        Output::of(Command::new("openssl").args(reissue.split(' ')).current_dir(database.folder.path())).ok();
        database.restart();
        assert_read(&database, "", json!({"ca": ca}), &["as the server's certificate names it"]);
        // MySQL's driver checks the name whenever it checks the authority.
        let causes = if database.is_mysql() { &["names it"][..] } else { &[] };
        assert_read(&database, "?sslmode=verify-ca", json!({"ca": ca}), causes);
    }
}

#[test]
fn channel_binding_is_obeyed() {
    let database = guarded("postgres");
    assert_read(&database, "?sslmode=require&channel_binding=require", json!({}), &[]);
    assert_read(&database, "?sslmode=disable", json!({}), &[]);
    assert_read(&database, "?sslmode=disable&channel_binding=require", json!({}), &["needs TLS"]);
}

#[test]
fn a_server_without_tls_is_read_only_if_the_settings_allow_it() {
    let database = guarded("postgres");
    let pool = Database::on("pgbouncer", &[free_port(), database.port]);
    pool.aws.state().parameters.insert("/right".into(), "hunter2".into());
    assert_read(&pool, "", json!({}), &["`sslmode: disable`"]);
    assert_read(&pool, "?sslmode=disable", json!({}), &[]);
}

#[test]
fn a_mysql_server_without_tls_is_sent_nothing() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("mysql://watcher:hunter2@{}/shop", listener.local_addr().unwrap());
    let server = std::thread::spawn(move || {
        // A greeting whose capabilities, 0xf7ff, lack CLIENT_SSL.
        let parts: [&[u8]; 3] = [
            b"\x0a8.0.0\0\x01\0\0\0abcdefgh\0\xff\xf7\x21\x02\0\x08\0\x15",
            &[0; 10],
            b"ijklmnopqrst\0mysql_native_password\0",
        ];
        let (greeting, mut stream, mut received) = (parts.concat(), listener.accept().unwrap().0, Vec::new());
        stream.write_all(&[&[greeting.len() as u8, 0, 0, 0], &greeting[..]].concat()).unwrap();
        _ = stream.read_to_end(&mut received);
        String::from_utf8_lossy(&received).into_owned()
    });
    let source = json!({"mysql": {"url": url, "query": "select 1 as waiting"}});
    let output = Aws::start().cli("run", &config([json!({"name": "a", "sources": source})]));
    assert_mentions(output.stderr, &["`sslmode: disable`"]);
    assert!(!server.join().unwrap().contains("watcher"));
}
