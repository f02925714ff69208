"""Runs the Harbor adapter under real Harbor, on one small task, against the stand-in. CI does not run this.

    python tests/harbor_trial.py [further arguments for `harbor run`]

It needs Linux, bubblewrap, and a Python 3.12 or later in which harbor, uv and this clone are installed.
Bubblewrap takes the place of a container, so no image is needed.
"""

import asyncio
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from harbor.environments.base import BaseEnvironment, ExecResult
from support.standin import StandIn, call, error, say, shell

INSTRUCTION = "--fix calc.py, so that `add(2, 3)` is 5. Don't touch $HOME or @anything. Grüße!\n"
VERIFIER = """\
#!/bin/bash
cd /app
if python3 -c 'import calc; assert calc.add(2, 3) == 5'; then echo 1; else echo 0; fi > /logs/verifier/reward.txt
"""
LOOK = call("read_file", path="calc.py")
FIX = call("edit_file", path="calc.py", old="a - b", new="a + b")
BAD_KEY = error(401, "unauthenticated", "API key not valid.")
# Each trial: what the model does, the reward, and the error that Harbor should record.
TRIALS = {
    "solved": ([LOOK, FIX, shell("echo dummy-key-0000"), say("Fixed.")], 1, None),
    "silent": ([say("Too late.", silence=100), LOOK, FIX, say("Fixed.")], 1, None),
    "loops": ([LOOK], 0, None),
    "api-fails": ([LOOK, BAD_KEY], 0, "NonZeroAgentExitCodeError"),
    "out-of-time": ([LOOK, FIX, shell("sleep 100")], 1, "AgentTimeoutError"),
}


class Bubblewrap(BaseEnvironment):
    """A scratch folder as the root, with this machine's programs read-only."""

    @staticmethod
    def type():
        return "bubblewrap"

    def _validate_definition(self):
        pass

    async def start(self, force_build):
        self.root = Path(tempfile.mkdtemp())
        shutil.copytree(self.environment_dir, self.root / "app")
        for folder in ("logs/agent", "logs/verifier", "logs/artifacts", "tmp", "agent-home"):
            (self.root / folder).mkdir(parents=True)

    async def stop(self, delete):
        shutil.rmtree(self.root)

    def outside(self, path):
        return self.root / str(path).lstrip("/")

    async def upload_file(self, source_path, target_path):
        shutil.copy(source_path, self.outside(target_path))

    async def upload_dir(self, source_dir, target_dir):
        shutil.copytree(source_dir, self.outside(target_dir), dirs_exist_ok=True)

    async def download_file(self, source_path, target_path):
        shutil.copy(self.outside(source_path), target_path)

    async def download_dir(self, source_dir, target_dir):
        shutil.copytree(self.outside(source_dir), target_dir, dirs_exist_ok=True)

    async def exec(self, command, cwd=None, env=None, timeout_sec=None, user=None):
        argv = ["bwrap", "--die-with-parent", "--unshare-pid", "--bind", self.root, "/", "--dev", "/dev"]
        for folder in ("/usr", "/bin", "/lib", "/lib64", "/etc", sys.prefix, sys.base_prefix):
            argv += ["--ro-bind-try", folder, folder]
        argv += ["--proc", "/proc", "--chdir", cwd or "/app", "bash", "-c", command]
        variables = {
            "PATH": f"{sys.prefix}/bin:/usr/bin:/bin",
            "HOME": "/agent-home",
            "UV_PYTHON_DOWNLOADS": "never",
            "SSL_CERT_FILE": "/etc/ssl/certs/ca-certificates.crt",
            **(self._merge_env(env) or {}),
        }

        pipe = subprocess.PIPE
        process = await asyncio.create_subprocess_exec(*argv, env=variables, stdout=pipe, stderr=pipe)
        try:
            stdout, stderr = await asyncio.wait_for(process.communicate(), timeout_sec)
        finally:
            if process.returncode is None:
                process.kill()
        return ExecResult(stdout=stdout.decode(), stderr=stderr.decode(), return_code=process.returncode)


def write_task(task):
    files = {
        "instruction.md": INSTRUCTION,
        "task.toml": 'version = "1.0"\n[agent]\ntimeout_sec = 45\n',
        "environment/calc.py": "def add(a, b):\n    return a - b\n",
        "tests/test.sh": VERIFIER,
    }
    for name, text in files.items():
        (task / name).parent.mkdir(parents=True, exist_ok=True)
        (task / name).write_text(text, encoding="utf-8")


def run_trial(folder, name):
    script, reward, failure = TRIALS[name]
    command = [Path(sys.executable).with_name("harbor"), "run", "--quiet", "-p", folder / "task", "-o", folder / name]
    command += ["--agent", "agent_extras.harbor:Gemloop", "--env", "harbor_trial:Bubblewrap"]
    command += ["-m", "gemini/gemini-4-hydrogen", *sys.argv[1:]]

    with StandIn(*script) as api:
        variables = {"PATH": os.environ["PATH"], "HOME": folder, "PYTHONPATH": Path(__file__).resolve().parent}
        offline = {"HARBOR_TELEMETRY": "0", "LITELLM_LOCAL_MODEL_COST_MAP": "True"}
        subprocess.run(command, env=variables | offline | api.env, check=True, stdout=subprocess.DEVNULL)

    [result_file] = (folder / name).glob("*/*/result.json")
    result = json.loads(result_file.read_text())
    assert (result["exception_info"] or {}).get("exception_type") == failure, result["exception_info"]
    assert result["verifier_result"]["rewards"] == {"reward": reward}
    assert not api.violations
    task, _, note = api.requests[0].body["input"][0]["content"][0]["text"].partition("\n\n")
    assert task == INSTRUCTION.strip()
    assert "You have 45 seconds" in note

    answered = {"api-fails": api.requests[:1], "silent": api.requests[1:]}.get(name, api.requests)
    assert result["agent_result"]["n_input_tokens"] == sum(request.size // 4 for request in answered)
    logs = [file.read_bytes() for file in (folder / name).rglob("*") if file.is_file()]
    assert not any(api.env["GEMINI_API_KEY"].encode() in log for log in logs)

    trajectory = result_file.parent / "agent/trajectory.json"
    subprocess.run([sys.executable, "-m", "harbor.utils.trajectory_validator", trajectory], check=True)
    print(f"{name}: reward {reward}, error {failure}, {result['agent_result']['n_input_tokens']} tokens in")


if __name__ == "__main__":
    scratch = Path(tempfile.mkdtemp(prefix="gemloop-harbor-"))
    print(f"Harbor's logs are kept in {scratch}")
    write_task(scratch / "task")
    for trial in os.getenv("TRIALS", ",".join(TRIALS)).split(","):
        run_trial(scratch, trial)
