"""Measures what mote's turns cost: beside the floor, over TLS, in a long job, and with many skills."""

import itertools
import ssl
import struct
from functools import cache, partial
from pathlib import Path

from instant import Job, Server
from timing import COPIES, SMALL, Case, Figures, Program, Report, measure, medians, mote, shell

TOPICS = """databases invoices releases tests logs charts emails slides backups fonts maps queues
contracts recipes tickets videos certificates translations budgets surveys"""


@cache
def tls_server(top: Path) -> Server:
    """Adds the server's authority to a private copy of the system's trust store.

    curl parses the whole bundle there. mote and the floor look one file up in the hashed directory.
    """
    key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    shell(
        f"""openssl req -x509 {key} -keyout ca.key -out ca.pem -subj /CN=bench
        openssl req {key} -keyout leaf.key -subj /CN=leaf -addext subjectAltName=IP:127.0.0.1 |
          openssl x509 -req -CA ca.pem -CAkey ca.key -copy_extensions copy -out leaf.pem
        cp -RL /etc/ssl/certs certs
        cp ca.pem "certs/$(openssl x509 -hash -noout -in ca.pem).0"
        cat ca.pem >>certs/ca-certificates.crt
        mount --bind certs /etc/ssl/certs""",
        top,
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(top / "leaf.pem", top / "leaf.key")
    return Server(context)


def make_files(directory: Path) -> list[Path]:
    directory.mkdir()
    files = [directory / f"f{number}.c" for number in range(300)]
    for file in files:
        lines = "".join(f'  if (n == {n})\n    puts("{file.name} {n}");\n' for n in range(200))
        file.write_text(f"{lines[:4076]}\nend of {file.name}\n")
    return files


def make_skills(directory: Path, count: int) -> list[Path]:
    files = [directory / f".claude/skills/skill-{number}/SKILL.md" for number in range(count)]
    for file, topic in zip(files, itertools.cycle(TOPICS.split())):
        file.parent.mkdir(parents=True)
        description = f"Use this skill when the user asks for help with {topic}. " * 4
        body = "Do this step with care, and then do the next.\n" * 90
        file.write_text(f"---\nname: {file.parent.name}\ndescription: {description}\n---\n{body}")
    return files


def reads(program: Program, server: Server, files: list[Path], count: int) -> Case:
    return lambda: measure(program, server, files[0].parent, Job(files[:count]))


def floor(server: Server, files: list[Path], count: int) -> Case:
    """Records the requests that mote makes for this many reads, and has the floor send them."""
    work = files[0].parent
    recorded = measure(mote(), server, work, Job(files[:count], keeps_bodies=True)).job
    bodies = work.parent / f"bodies for {count} reads"
    bodies.write_bytes(b"".join(struct.pack("N", len(body)) + body for body in recorded.bodies))

    program = COPIES / ("tls-floor" if server.url.startswith("https") else "floor")
    command: list[str | Path] = [program, str(server.server_port), bodies]
    return reads(lambda _, __: (command, {}), server, files, count)


def measure_turns(top: Path, runs: int) -> Report:
    plain, secure = Server(), tls_server(top.parent)
    files = make_files(top / "work")
    small = mote(program=SMALL)
    got = medians(
        {
            "floor, 50 reads": floor(plain, files, 50),
            "mote-small, 50 reads": reads(small, plain, files, 50),
            "floor, TLS": floor(secure, files, 0),
            "mote-small, TLS": reads(small, secure, files, 0),
            "mote, 300 reads": reads(mote(), plain, files, 300),
        },
        runs,
    )

    def over_floor(job: str) -> float:
        return got[f"mote-small, {job}"].cpu_ms / got[f"floor, {job}"].cpu_ms

    long_job = got["mote, 300 reads"]
    return Report(
        got,
        [
            ("CPU for 50 reads with mote-small, over the floor", over_floor("50 reads"), 5),
            ("The same for one TLS turn", over_floor("TLS"), 1.5),
            ("Peak RSS at 300 reads, MB", long_job.rss_mb, 8),
            ("Connections for 300 reads", long_job.job.connections, 1),
            ("First request, bytes", long_job.job.sizes[0], 3500),
        ],
    )


def measure_skills(top: Path, runs: int) -> Report:
    server = Server()

    def one_turn(count: int) -> Figures:
        return measure(mote(), server, top / str(count), Job([]))

    counts = [1000, 10_000]
    for count in counts:
        make_skills(top / str(count), count)
    got = medians({f"{count:,} skills": partial(one_turn, count) for count in counts}, runs)

    growth = got["10,000 skills"].cpu_ms / got["1,000 skills"].cpu_ms
    return Report(got, [("CPU with 10,000 skills, over 1,000", growth, 13)])
