"""What every use of bubblewrap shares: who a command runs as, which variables it gets, and why it may not start."""

import os
import re
import sys
from contextlib import suppress
from pathlib import Path

SECRET_NAME = re.compile(r"(?i)KEY|TOKEN|SECRET|PASSW|CREDENTIAL|AUTH|COOKIE|DBUS")  # such as GITHUB_TOKEN
GIT_SETTINGS = ("GIT_CONFIG_COUNT", "GIT_CONFIG_VALUE_")  # GIT_CONFIG_KEY_0 goes by its name, and git needs all or none
URL_WITH_PASSWORD = re.compile("://.*:.*@")  # such as postgres://me:hush@db

KERNEL_SETTINGS = Path("/proc/sys")
APPARMOR = (
    "AppArmor forbids user namespaces, as it does on Ubuntu from 24.04. Give bwrap a profile with the rule `userns,` "
    "(docs/sandbox.md has it), or run `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`."
)
SWITCHED_OFF = "User namespaces are switched off. Run `sudo sysctl {}`."
FORBIDDING_SETTINGS = [  # the setting, the value that forbids, and what to say
    ("kernel/apparmor_restrict_unprivileged_userns", "1", APPARMOR),
    ("kernel/unprivileged_userns_clone", "0", SWITCHED_OFF.format("kernel.unprivileged_userns_clone=1")),
    ("user/max_user_namespaces", "0", SWITCHED_OFF.format("user.max_user_namespaces=15000")),
]
LIKELY_CAUSES = f"It needs unprivileged user namespaces, which containers often forbid. Or it may be that {APPARMOR}"
TOO_MANY_SECRETS = "It cannot hide more than about 2,900 files that are named like secrets. Start in a smaller folder."


def identity() -> list[str]:
    """The user's own ids, with no capabilities even if the user is root."""
    if sys.platform == "win32":
        raise OSError("bubblewrap needs Linux")
    own_ids = ["--unshare-user", "--uid", str(os.getuid()), "--gid", str(os.getgid())]
    return [*own_ids, "--cap-drop", "ALL", "--unshare-ipc", "--unshare-uts"]


def variables() -> list[str]:
    options = ["--setenv", "TMPDIR", "/tmp"]
    options += ["--setenv", "GIT_DISCOVERY_ACROSS_FILESYSTEM", "1"]  # the workspace is a mount, maybe in a repository
    for name, value in os.environ.items():
        if SECRET_NAME.search(name) or name.startswith(GIT_SETTINGS) or URL_WITH_PASSWORD.search(value):
            options += ["--unsetenv", name]
    return options


def explain_failure(complaint: str) -> str:
    """What bubblewrap said, which seldom names the cause, and then the cause and the remedy."""
    said = complaint.strip().removesuffix(".")
    if "maximum number of arguments" in said:
        return f"{said}. {TOO_MANY_SECRETS}"

    for setting, forbidding, advice in FORBIDDING_SETTINGS:
        with suppress(OSError):
            if (KERNEL_SETTINGS / setting).read_text().strip() == forbidding:
                return f"{said}. {advice}"
    return f"{said}. {LIKELY_CAUSES}"
