"""gemloop as an agent for Harbor, which runs benchmarks such as Terminal-Bench. Only Harbor imports this file.

harbor run -p TASK --agent agent_extras.harbor:Gemloop -m gemini/gemini-4-hydrogen
"""

import json
import shlex
import shutil
import tempfile
import time
from pathlib import Path
from typing import Any

from harbor.agents.capabilities import AgentCapabilities
from harbor.agents.installed.base import BaseInstalledAgent, with_prompt_template
from harbor.environments.base import BaseEnvironment
from harbor.models.agent.context import AgentContext
from harbor.models.task.config import TaskConfig
from harbor.models.trial.config import TrialConfig

from agent import DEFAULT_MODEL, PATIENCE
from agent_extras.conversations import Task
from agent_extras.conversations.export import to_atif
from agent_extras.conversations.replay import read_run
from tools import KEY_NAMES

CLONE = Path(__file__).resolve().parents[1]
PACKAGE_FILES = ("pyproject.toml", "README.md", "LICENSE", "agent.py", "tools.py")  # so a .env is never uploaded
HOME = "/installed-agent"  # in the task's environment
TRACE = "gemloop.jsonl"
VARIABLES = (*KEY_NAMES, "GOOGLE_GEMINI_BASE_URL", "GOOGLE_GENAI_API_VERSION", "LLM_BASE_URL")
TIME_NOTE = "\n\n[You have {:.0f} seconds in all, and are then stopped. Save a working result early.]"
SILENCE_SHARE = 1 / 3  # of the task's time. A silent request is tried twice

# A task's image may have an old Python or none. uv finds or fetches one, and leaves the task's own alone.
INSTALL = """\
set -eu
cd {home}
export PATH="$PATH:{home}/uv" UV_NO_CONFIG=1 UV_PYTHON_INSTALL_DIR={home}/python
command -v uv || curl -LsSf https://astral.sh/uv/install.sh | UV_UNMANAGED_INSTALL={home}/uv sh
uv venv --quiet --python '>=3.11' venv
uv pip install --quiet --python venv {requirement}"""

# Exit codes 3 to 5 mean that the agent stopped short, which is for the verifier to judge. After any other
# failure the trace's end is printed, since Harbor tells a rate limit from other errors by the output.
RUN = """\
cat {home}/task.jsonl > {trace}
code=0
{command} < {home}/task.txt >> {trace} || code=$?
case $code in 0|3|4|5) ;; *) tail -n +2 {trace} | tail -n 2; exit $code;; esac"""


class Gemloop(BaseInstalledAgent):  # type: ignore[misc, unused-ignore]
    """Options, each given as `--ak NAME=VALUE`.

    source: a clone's folder or a wheel on this machine, or a URL that pip takes. By default, this clone.
    flags:  further flags for gemloop, which win over those given here.
    """

    capabilities = AgentCapabilities(atif=True)

    def __init__(self, *arguments: Any, source: str = str(CLONE), flags: str = "", **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.source = source
        self.flags = shlex.split(flags)

    @staticmethod
    def name() -> str:
        return "gemloop"

    def get_version_command(self) -> str:
        return f"{HOME}/venv/bin/gemloop --version"

    def parse_version(self, stdout: str) -> str:
        return stdout.strip().removeprefix("gemloop ")

    async def install(self, environment: BaseEnvironment) -> None:
        programs = ("curl", "git") if self.source.startswith("git+") else ("curl",)
        await self.ensure_system_dependencies(environment, programs)

        url = self.source if "://" in self.source else await self.upload_source(environment)
        requirement = shlex.quote(f"gemloop[all] @ {url}")
        await self.exec_as_root(environment, INSTALL.format(home=HOME, requirement=requirement))

    async def upload_source(self, environment: BaseEnvironment) -> str:
        """Returns its URL in the environment."""
        source = Path(self.source).expanduser()
        if source.is_file():
            await environment.upload_file(source, f"{HOME}/{source.name}")
            return f"file://{HOME}/{source.name}"
        if not (source / "pyproject.toml").is_file():
            raise ValueError(f"{source} is no clone of gemloop. Name a clone, a wheel or a URL with --ak source=...")

        with tempfile.TemporaryDirectory() as folder:
            for name in PACKAGE_FILES:
                shutil.copy(source / name, folder)
            caches = shutil.ignore_patterns("__pycache__")
            shutil.copytree(source / "agent_extras", Path(folder, "agent_extras"), ignore=caches)
            await environment.upload_dir(folder, f"{HOME}/source")
        return f"file://{HOME}/source"

    @with_prompt_template  # type: ignore[untyped-decorator, unused-ignore]
    async def run(self, instruction: str, environment: BaseEnvironment, context: AgentContext) -> None:
        model = (self.model_name or DEFAULT_MODEL).split("/", 1)[-1]  # Harbor writes provider/model
        task = Task(instruction, time=time.time(), model=model)

        time_flags = []
        if seconds := self.time_limit():
            instruction = instruction.rstrip() + TIME_NOTE.format(seconds)
            time_flags = ["--timeout", f"{min(PATIENCE, seconds * SILENCE_SHARE):g}"]

        # As a file the task can be of any length, and is never taken for a flag or an @path.
        await upload_text(environment, "task.txt", instruction)
        await upload_text(environment, "task.jsonl", json.dumps(task.to_record()) + "\n")

        flags = ["--yes", "--json", "--no-save", "--max-steps", "300", "--model", model, *time_flags, *self.flags]
        if "--sandbox" not in flags:
            flags.append("--keep-jobs")  # the verifier may need a server that the task has started
        command = shlex.join([f"{HOME}/venv/bin/gemloop", *flags, "-"])
        trace = shlex.quote(str(self.environment_logs_dir / TRACE))
        # Keys go in the environment of this one command, never on its line, which Harbor logs.
        await self.exec_as_agent(environment, RUN.format(home=HOME, command=command, trace=trace), env=self.variables())

    def time_limit(self) -> float | None:
        """In seconds, if it is known. Harbor does not tell an agent, so this works it out as Harbor does."""
        try:
            trial = TrialConfig.model_validate_json((self.logs_dir.parent / "config.json").read_bytes())
            task = TaskConfig.model_validate_toml((trial.task.get_local_path() / "task.toml").read_text("utf-8"))
        except (OSError, ValueError):
            return None

        seconds = trial.agent.override_timeout_sec or task.agent.timeout_sec
        if not seconds or task.steps:  # each step may have a limit of its own
            return None
        multiplier = trial.agent_timeout_multiplier or trial.timeout_multiplier
        return float(min(seconds, trial.agent.max_timeout_sec or seconds) * multiplier)

    def variables(self) -> dict[str, str]:
        return {name: value for name in VARIABLES if (value := self._get_env(name))}

    def populate_context_post_run(self, context: AgentContext) -> None:
        """This runs outside the task's environment, so a task that ran out of time gets its trajectory too."""
        trace = self.logs_dir / TRACE
        if not trace.exists():
            return
        self.remove_keys(trace)

        trajectory = to_atif(read_run(TRACE, self.logs_dir, self.logger.warning))
        trajectory["session_id"] = self.session_id or self.logs_dir.parent.name
        trajectory["agent"]["version"] = self.version() or "unknown"
        (self.logs_dir / "trajectory.json").write_text(json.dumps(trajectory, indent=2), encoding="utf-8")

        totals = trajectory["final_metrics"]
        context.n_input_tokens = totals["total_prompt_tokens"]
        context.n_cache_tokens = totals["total_cached_tokens"]
        context.n_output_tokens = totals["total_completion_tokens"]
        context.cost_usd = totals.get("total_cost_usd")

    def remove_keys(self, trace: Path) -> None:
        """A command may have come across a key, and logs get published."""
        data = trace.read_bytes()
        for name, value in self.variables().items():
            if name in KEY_NAMES and len(value) >= 8:  # a local server's "none" is a word, not a secret
                data = data.replace(value.encode(), b"[key removed]")
        trace.write_bytes(data)


async def upload_text(environment: BaseEnvironment, name: str, text: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, name)
        file.write_text(text, encoding="utf-8")
        file.chmod(0o644)  # the agent may run as another user
        await environment.upload_file(file, f"{HOME}/{name}")
