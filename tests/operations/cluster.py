"""What the tests of this folder share: a NATS with the shipped permissions, and a reader of metrics."""

import asyncio
import json
import re
import shutil
import ssl
import subprocess
from contextlib import asynccontextmanager
from pathlib import Path

import aiohttp
import nats
import trustme
from prometheus_client.parser import text_string_to_metric_families

from evalfacts.local.programs import find_nats
from evalfacts.settings import SERVICES
from tests.support.waiting import until

DEPLOY = Path(__file__).parents[2] / "deploy"
PASSWORDS = {user: f"sesame4{user}" for user in (*SERVICES, "subscriber")}


class GuardedNats:
    def __init__(self, folder):
        self.authority, self.log = folder / "ca.pem", folder / "nats.log"
        self.port = 0

    def url(self, user):
        return f"tls://{user}:{PASSWORDS[user]}@127.0.0.1:{self.port}"

    async def connect(self, user, **options):
        tls = ssl.create_default_context(cafile=self.authority)
        return await nats.connect(self.url(user), tls=tls, allow_reconnect=False, **options)


def add_pool(folder, pool):
    """By the command that the manual gives."""
    [command] = re.findall(
        "^sed .* permissions.conf$", (DEPLOY.parent / "docs/services.md").read_text(), re.M
    )
    subprocess.run(command.replace("support", pool), shell=True, cwd=folder, check=True)


@asynccontextmanager
async def guarded_nats(folder, pool):
    server, authority = GuardedNats(folder), trustme.CA()
    authority.cert_pem.write_to_path(server.authority)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "nats.pem")
    shutil.copy(DEPLOY / "nats/permissions.conf", folder)
    add_pool(folder, pool)
    (folder / "nats.conf").write_text(
        "listen: 127.0.0.1:-1\njetstream {store_dir: store}\nports_file_dir: ports\nlog_file: nats.log\n"
        "tls {cert_file: nats.pem, key_file: nats.pem}\ninclude permissions.conf\n"
    )
    (folder / "ports").mkdir()
    environment = {f"NATS_{user.upper()}_PASSWORD": password for user, password in PASSWORDS.items()}
    process = await asyncio.create_subprocess_exec(
        find_nats(), "--config", "nats.conf", cwd=folder, env=environment, stdin=subprocess.DEVNULL
    )
    try:
        ports = await until(lambda: "".join(path.read_text() for path in folder.glob("ports/*")), 20)
        server.port = int(json.loads(ports)["nats"][0].rpartition(":")[2])
        yield server
    finally:
        process.kill()
        await process.wait()


async def scrape(address):
    """Each sample's value, by its name without the prefix and its labels' values."""
    async with aiohttp.ClientSession() as client, client.get(f"http://{address}/metrics") as reply:
        families = text_string_to_metric_families(await reply.text())
    return {
        (sample.name.removeprefix("evalfacts_"), *sample.labels.values()): sample.value
        for family in families
        for sample in family.samples
    }
