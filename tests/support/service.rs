//! An ECS service named `a` whose tasks are real processes. It kills whatever ECS would stop, with no time to finish.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use super::process::Background;
use super::{Aws, Reply, Value, items, json, now, text};

pub struct Task {
    revision: u32,
    pub protected_until: f64,
    process: Background,
}

#[derive(Default)]
pub struct State {
    pub desired: usize,
    /// By id, oldest first.
    pub tasks: BTreeMap<String, Task>,
    /// Raised to start a deployment.
    pub revision: u32,
    pub refusals: u32,
    launched: u32,
}

#[derive(Clone, Default)]
pub struct Service(Arc<Mutex<State>>);

impl Service {
    pub fn start(aws: &Aws, desired: usize) -> Self {
        let service = Self::default();
        service.state().desired = desired;
        for action in ["DescribeServices", "UpdateService", "ListTasks", "DescribeTasks", "StopTask", "TaskProtection"]
        {
            let service = service.clone();
            aws.on(action, move |call| Some(Reply::ok(service.state().answer(&call.action, &call.input))));
        }
        service
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }

    /// What ECS would do now. `launch` starts the process of a task with a given id.
    pub fn reconcile(&self, launch: impl Fn(&str) -> Background) {
        let state = &mut *self.state();
        state.tasks.retain(|_, task| task.process.child.try_wait().unwrap().is_none());
        let unprotected = state.tasks.iter().filter(|(_, task)| task.protected_until < now());
        let may_stop = unprotected.filter(|(_, task)| task.revision < state.revision || !state.is_deploying());
        let surplus = state.tasks.len().saturating_sub(state.desired);
        for id in may_stop.take(surplus).map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            state.tasks.remove(&id);
        }
        while state.tasks.values().filter(|task| task.revision == state.revision).count() < state.desired {
            state.launched += 1;
            let id = format!("{:012x}{}", state.launched, "0".repeat(20));
            state
                .tasks
                .insert(id.clone(), Task { revision: state.revision, protected_until: 0.0, process: launch(&id) });
        }
    }
}

impl State {
    pub fn is_deploying(&self) -> bool {
        self.tasks.values().any(|task| task.revision < self.revision)
    }

    fn answer(&mut self, action: &str, input: &Value) -> Value {
        let arn = |id: &String| format!("arn:aws:ecs:us-east-1:123456789012:task/shop/{id}");
        let id = |arn: &Value| text(arn).rsplit('/').next().unwrap().to_owned();
        let named: Vec<_> = items(&input["tasks"]).iter().map(id).filter(|id| self.tasks.contains_key(id)).collect();
        let each =
            |of: &dyn Fn(&String, &Task) -> Value| named.iter().map(|id| of(id, &self.tasks[id])).collect::<Value>();
        match action {
            "ecs:DescribeServices" => {
                let deployment = |revision, status| json!({"id": format!("ecs-svc/{revision}"), "status": status});
                let mut deployments = vec![deployment(self.revision, "PRIMARY")];
                deployments.extend(self.is_deploying().then(|| deployment(self.revision - 1, "ACTIVE")));
                json!({"services": [{
                    "serviceName": "a", "status": "ACTIVE", "deployments": deployments,
                    "desiredCount": self.desired, "runningCount": self.tasks.len(),
                }]})
            }
            "ecs:ListTasks" => json!({"taskArns": self.tasks.keys().map(arn).collect::<Value>()}),
            "ecs:DescribeTasks" => json!({"tasks": each(&|id, task| json!({
                "taskArn": arn(id), "lastStatus": "RUNNING", "startedAt": now(), "startedBy": format!("ecs-svc/{}", task.revision),
            }))}),
            "ecs:GetTaskProtection" => json!({"protectedTasks": each(&|id, task| json!({
                "taskArn": arn(id), "protectionEnabled": task.protected_until > now(), "expirationDate": task.protected_until,
            }))}),
            "ecs:UpdateTaskProtection" => self.protect(&named, input["expiresInMinutes"].as_f64()),
            "ecs:UpdateService" => {
                self.desired = input["desiredCount"].as_u64().unwrap() as usize;
                json!({})
            }
            _ => {
                self.tasks.remove(&id(&input["task"]));
                json!({})
            }
        }
    }

    fn protect(&mut self, ids: &[String], minutes: Option<f64>) -> Value {
        let protected = self.tasks.iter().filter(|(id, task)| ids.contains(id) || task.protected_until > now());
        if minutes.is_some() && protected.count() > self.desired {
            self.refusals += 1;
            return json!({"failures": [{"reason": "DEPLOYMENT_BLOCKED"}]});
        }
        for id in ids {
            self.tasks.get_mut(id).unwrap().protected_until = minutes.map_or(0.0, |minutes| now() + 60.0 * minutes);
        }
        json!({})
    }
}
