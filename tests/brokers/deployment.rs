//! Real workers in a mocked service, through a rolling deployment and a scale-in. Every tick is a cold start.

use super::redis::Server;
use crate::support::process::{Background, Output, PYTHON};
use crate::support::service::{Service, State};
use crate::support::*;

fn lose_no_job(layout: &str, script: &str) {
    let server = Server::start();
    let service = Service::start(server.aws.history("WorkersInDemand", 0.0), 3);
    let launch = |id: &str| Background::quiet(server.client(&format!("{script} work")).env("HOST_NAME", id));
    let settings = |min| {
        let fleet = json!({"ecs_service": {"cluster": "shop", "name": "a"}});
        let keys = json!({"sources": server.source(layout, "jobs"), "fleet": fleet, "scale_in": "drain", "min": min, "max": 3});
        config([direct("a", keys)])
    };
    let start_jobs = |seconds: &str| {
        server.send("DEL started finished");
        Output::of(&mut server.client(&format!("{script} fill {seconds}"))).ok();
        eventually("both jobs to start", || (server.send("LLEN started") == "int(2)").then_some(()));
    };
    let tick_until = |what, min, is_over: fn(&State) -> bool| {
        eventually(what, || {
            server.aws.run(&settings(min));
            service.reconcile(launch);
            std::thread::sleep(std::time::Duration::from_secs(1));
            is_over(&service.state()).then_some(())
        });
    };
    let assert_each_job_ran_once =
        || assert_eq!([server.send("LLEN started"), server.send("SCARD finished")], ["int(2)"; 2]);
    server.aws.enforce(&server.aws.cli("stack --iam", &settings(0)).ok().json());

    service.reconcile(launch);
    let listed = if layout == "rq" { "SCARD rq:workers" } else { "SCARD processes" };
    eventually("the workers to start", || (server.send(listed) == "int(3)").then_some(()));
    start_jobs("30 15");
    service.state().revision += 1;
    service.reconcile(launch);
    tick_until("the deployment", 3, |state| !state.is_deploying());
    assert_each_job_ran_once();
    assert!(server.aws.inputs("UpdateService").is_empty());

    start_jobs("25 12");
    tick_until("the scale-in", 1, |state| {
        state.tasks.len() == 1 && state.tasks.values().all(|it| it.protected_until == 0.0)
    });
    tick_until("the last task", 0, |state| state.tasks.is_empty());
    assert_each_job_ran_once();
    assert_eq!(service.state().refusals, 0);
}

#[test]
fn sidekiq_loses_no_job() {
    lose_no_job("sidekiq", "ruby tests/clients/drain.rb");
}

#[test]
fn rq_loses_no_job() {
    lose_no_job("rq", &format!("{PYTHON} tests/clients/drain.py"));
}
