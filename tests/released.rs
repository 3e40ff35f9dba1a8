//! What the first release read and printed. `tests/released/` is never regenerated.

use std::fs::read_to_string;

use crate::support::*;

const NAMES: [&str; 7] = ["cron-script", "direct", "ecs", "modes", "python-publisher", "steps", "three-scalers"];

fn printed(name: &str, arguments: &str) -> String {
    Aws::start().cli(&format!("{arguments} --config tests/released/{name}.yaml"), &Value::Null).ok().stdout
}

#[test]
fn templates_and_simulations_are_unchanged() {
    for name in NAMES {
        let recorded = |kind| read_to_string(format!("tests/released/{name}.{kind}"));
        assert_eq!(printed(name, "stack --dashboard"), recorded("template").unwrap(), "{name}");
        if let Ok(burst) = recorded("burst.json") {
            assert_eq!(printed(name, "simulate --json --burst 500"), burst, "{name}");
        }
    }
}
