"""Runs the Rust samples of an earlier commit's manual against today's crates, and loads its policies.

Usage: released.py COMMIT PROGRAM
"""

import re
import subprocess
import sys
import tempfile
from itertools import pairwise
from pathlib import Path

from pages import FENCE, PATTERNS, ROOT, is_policy


def output(*command):
    return subprocess.check_output(command, cwd=ROOT, text=True)


def read_manual(commit):
    names = output("git", "ls-tree", "-r", "--name-only", commit).splitlines()
    pages = [name for name in names if any((ROOT / name).match(str(ROOT / pattern)) for pattern in PATTERNS)]
    return {page: output("git", "show", f"{commit}:{page}") for page in pages}


def samples(manual, language):
    return [(page, code) for page, text in manual.items() for name, code in FENCE.findall(text) if name == language]


def link_options(folder):
    """The libraries that Cargo gives the workspace's own doc tests. With those, nothing is built anew."""
    printer = folder / "print-arguments"
    printer.write_text('#!/bin/sh\nprintf "%s\\n" "$@"\n')
    printer.chmod(0o755)
    words = output("env", f"RUSTDOC={printer}", "cargo", "test", "--quiet", "--workspace", "--doc").splitlines()
    crates = dict(value.split("=", 1) for option, value in pairwise(words) if option == "--extern" and "=" in value)
    paths = {value for option, value in pairwise(words) if option == "-L"}
    return [f"--extern={name}={file}" for name, file in crates.items()] + [f"-L{path}" for path in paths]


def run_rust(manual, folder):
    """Gives rustdoc the pages as one crate, so that it compiles their samples together."""
    expected = len(samples(manual, "rust"))
    modules = []
    for page, text in manual.items():
        name = re.sub(r"\W", "_", page.lower())
        (folder / name).write_text(text, encoding="utf-8")
        modules.append(f'#[doc = include_str!("{name}")]\nmod {name} {{}}\n')
    (folder / "released.rs").write_text("".join(modules))

    command = ["rustdoc", "--test", "--edition=2024", "released.rs", *link_options(folder)]
    result = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, text=True, check=False)
    print(result.stdout)
    passed = sum(map(int, re.findall(r"(?m)^test result: \w+\. (\d+) passed", result.stdout)))
    if result.returncode or passed != expected:
        sys.exit(f"Only {passed} of the {expected} Rust samples pass.")
    return passed


def load_policies(policies, program, folder):
    for page, policy in policies:
        (folder / "harness.toml").write_text(policy, encoding="utf-8")
        if subprocess.run([program, "check"], cwd=folder, stdout=subprocess.DEVNULL, check=False).returncode:
            sys.exit(f"A policy of {page} does not load.")


def main(commit, program):
    manual = read_manual(commit)
    policies = [(page, code) for page, code in samples(manual, "toml") if is_policy(code)]
    if not policies or not samples(manual, "rust"):
        sys.exit(f"Found no Rust sample, or no policy, in the manual of {commit}.")
    with tempfile.TemporaryDirectory() as folder:
        load_policies(policies, program, Path(folder))
        passed = run_rust(manual, Path(folder))
    print(f"Of the manual of {commit}, {passed} Rust samples pass and {len(policies)} policies load.")


main(*sys.argv[1:])
