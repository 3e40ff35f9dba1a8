"""Shows what each part of the controller is good for.

It builds a copy of the gauntlet in which every tuned constant and every mechanism is a knob. It then switches each
mechanism off, and moves each constant down and up, and prints what that does in the same worlds.
"""

import argparse
import os
import re
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CONTROL = Path("crates/core/src/control")

# The files that decide a size. The others choose words, or act on things that the gauntlet does not model.
SIZING = ("learn", "beliefs.rs", "want.rs", "backlog.rs", "cap.rs")

# These are facts about AWS, stated limits and sizes of tables. They were not tuned.
FIXED = {"REACH", "HALF_STEP", "WILD", "LAG", "FRESH", "LAG_MINUTES", "HOLD", "GAP", "LONGEST_GAP", "GUARDS_BREAK"}

# The factor by which a constant is moved. One below 1 is a share, so its odds are moved.
FACTOR = 1.5

# Each function, and what it returns when it is switched off.
MECHANISMS = {
    "time_boots": "",
    "count_slots": "",
    "prove_slots": "",
    "observe": "",
    "residue": "0.0",
    "share_of_time": "1.0",
    "slots_after_backlog": "f64::MAX",
    "slowdown": "1.0",
    "may_shrink_early": "false",
    "booting": "None",
    "steady": "None",
    "last_worker": "None",
    "reserve": "None",
    "expected": "None",
    "probe": "None",
    "starved": "None",
    "unearned": "None",
    "older_messages": "Vec::new()",
    "slots_needed": "queue.waiting + queue.working",
    "beat": "None",
}

CONSTANT = re.compile(r"^(pub )?const (\w+): (f32|f64|usize|u32) = (.*);$", re.MULTILINE)

KNOB = """
pub fn knob(name: &str) -> Option<f64> {
    std::env::var(format!("KNOB_{name}")).ok().map(|text| text.parse().expect(name))
}
"""


def with_knobs(code: str, constants: list[str]) -> str:
    """Each constant becomes a function that reads its knob once, and each mechanism can return early."""

    def declare(found: re.Match[str]) -> str:
        public, name, kind, value = found.groups("")
        if name not in constants:
            return found[0]
        cell = f"static CELL: std::sync::OnceLock<{kind}> = std::sync::OnceLock::new();"
        read = f'*CELL.get_or_init(|| crate::knob("@{name}").map_or({value}, |it| it as {kind}))'
        return f"{public}fn @{name}() -> {kind} {{ {cell} {read} }}"

    # Imports and strings keep the plain name.
    uses = rf'(^(?:pub )?use [^;]*;|"(?:\\.|[^"\\])*")|(?<!@)\b({"|".join(constants)})\b'
    code = CONSTANT.sub(declare, code)
    code = re.sub(uses, lambda found: found[1] or f"{found[2]}()", code, flags=re.MULTILINE | re.DOTALL)
    for name, result in MECHANISMS.items():
        cell = "static OFF: std::sync::OnceLock<bool> = std::sync::OnceLock::new();"
        switch = f'{cell} if *OFF.get_or_init(|| crate::knob("{name}").is_some()) {{ return {result}; }}'
        code = re.sub(rf"(fn {name}[(<][^{{]*{{)", rf"\1 {switch}", code)
    return re.sub(r"@(?=[A-Z])", "", code)


def tuned_constants() -> dict[str, float]:
    files = [file for name in SIZING for file in (ROOT / CONTROL).glob(name if "." in name else f"{name}/*.rs")]
    found = [it.groups() for file in sorted(files) for it in CONSTANT.finditer(file.read_text())]
    return {name: float(value) for _, name, _, value in found if name not in FIXED and re.fullmatch(r"[\d.]+", value)}


def copy_with_knobs(folder: Path, constants: list[str]) -> None:
    manifest = (ROOT / "Cargo.toml").read_text()
    shared = manifest[manifest.index("[workspace.package]") : manifest.index("[package]")]
    head = '[workspace]\nmembers = ["crates/core", "crates/gauntlet"]\nresolver = "3"\n'
    profile = "[profile.dev]\nopt-level = 2\ndebug = false\ndebug-assertions = false\n"
    files = {Path("Cargo.toml"): head + shared + profile}
    for crate in ("core", "gauntlet"):
        for file in (ROOT / "crates" / crate).rglob("*.*"):
            path, code = file.relative_to(ROOT), file.read_text()
            files[path] = with_knobs(code, constants) if path.is_relative_to(CONTROL) else code
    library = CONTROL.parent / "lib.rs"
    files[library] = "#![allow(non_snake_case)]\n" + files[library] + KNOB
    unknown = [name for name in MECHANISMS if not any(f'knob("{name}")' in code for code in files.values())]
    if unknown:
        raise SystemExit(f"The controller has no function named {unknown}")
    if not (folder / "Cargo.lock").exists():
        files[Path("Cargo.lock")] = (ROOT / "Cargo.lock").read_text()
    # An unchanged file keeps its date, so that cargo does not build it again.
    for path, code in files.items():
        copy = folder / path
        copy.parent.mkdir(parents=True, exist_ok=True)
        if not copy.exists() or copy.read_text() != code:
            copy.write_text(code)


def moved(value: float, factor: float) -> float:
    """A share stays below 1, and a multiplier of under 2 stays above it."""
    if value < 1:
        return value * factor / (1 - value + value * factor)
    return 1 + (value - 1) * factor if 1 < value < 2 else value * factor


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", default="200000..200400", metavar="FROM..TO")
    parser.add_argument("--build-only", action="store_true")
    parser.add_argument("names", nargs="*", help="of the constants and mechanisms; all, if there are none")
    flags = parser.parse_args()

    folder, constants = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")) / "ablation", tuned_constants()
    copy_with_knobs(folder, list(constants))
    subprocess.run(["cargo", "build", "--quiet", "--target-dir", "target", "--bin", "gauntlet"], cwd=folder, check=True)
    if flags.build_only:
        return

    def play(flag: str, knobs: dict[str, str]) -> str:
        command = ["target/debug/gauntlet", "--seeds", flags.seeds, flag, "as-it-is.json"]
        run = subprocess.run(command, cwd=folder, env=os.environ | knobs, capture_output=True, text=True, check=False)
        return run.stdout.splitlines()[-1].removeprefix("Now:").strip() if run.stdout else "it panics"

    play("--save", {})
    print(f"{'as it is':36} {play('--against', {})}", flush=True)
    rows = [(name, "off") for name in MECHANISMS]
    rows += [(name, f"{moved(value, by):.3g}") for name, value in constants.items() for by in (1 / FACTOR, FACTOR)]
    for name, setting in rows:
        if name in flags.names or not flags.names:
            label = f"{name} off" if setting == "off" else f"{name} {constants[name]:g} to {setting}"
            print(f"{label:36} {play('--against', {f'KNOB_{name}': setting.replace('off', '0')})}", flush=True)


if __name__ == "__main__":
    main()
