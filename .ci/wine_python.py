"""Run Windows Python with these arguments, after supplying what Windows would have had running already."""

import ctypes
import subprocess
import sys

# .ci/wine leaves out the mount manager, which makes each stat five times slower. Its one task here is to name drives.
RAW_TARGET_PATH = 1
for number, drive in enumerate(["C:", "Z:"], 1):
    ctypes.windll.kernel32.DefineDosDeviceW(RAW_TARGET_PATH, drive, rf"\Device\HarddiskVolume{number}")

# Wine starts its desktop and its RPC service for the first program that needs them. Were that a test's command,
# they would inherit its pipe and hold it open for good. The desktop stays for as long as this process does.
ctypes.windll.user32.GetDesktopWindow()
subprocess.run(["net", "start", "rpcss"], capture_output=True)

# Under Wine a program that starts on pipes has no console, and without one PowerShell does nothing.
streams = {"stdin": subprocess.DEVNULL, "stdout": sys.stdout, "stderr": sys.stderr}
sys.exit(subprocess.call([sys.executable, *sys.argv[1:]], creationflags=subprocess.CREATE_NO_WINDOW, **streams))
