"""Plays the orchard job against the tests' scripted server, and shows what went over the wire."""

import subprocess
import sys
import tempfile
from pathlib import Path

from server import Server, skill_follower

ROOT = Path(__file__).resolve().parents[2]
PROMPT = "What is the database migration status?"

print("The model here is SCRIPTED: a few lines of Python that match words. It needs no key.")
print("For a real one, see examples/local-model.sh.\n")
print(f'$ cd examples/orchard && ../../your_program.sh -p "{PROMPT}"', flush=True)
server = Server(skill_follower)
with tempfile.TemporaryDirectory() as home:
    environment = {"HOME": home, "OPENAI_BASE_URL": server.url, "MOTE_MODEL": "scripted"}
    command = [ROOT / "mote", "--verbose", "-p", PROMPT]
    done = subprocess.run(
        command,
        cwd=ROOT / "examples/orchard",
        env=environment,
        stdin=subprocess.DEVNULL,
        check=False,
    )
print()
for request in server.requests:
    sent = [
        name
        for name, word in [("apple", b"word: blueberry"), ("grape", b"word: tangerine")]
        if word in request.raw
    ]
    roles = ", ".join(message["role"] for message in request.messages)
    bodies = ", ".join(sent) or "none"
    print(f"Request {request.number + 1}: messages: {roles}; skill bodies: {bodies}")
sys.exit(done.returncode)
